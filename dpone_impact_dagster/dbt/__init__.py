"""What differs between two dbt manifests, and patches for a project."""
