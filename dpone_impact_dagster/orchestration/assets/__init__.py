"""The assets and asset checks."""
