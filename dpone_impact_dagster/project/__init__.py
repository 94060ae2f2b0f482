"""`impact.yaml` and all that it names: folders, manifests, targets and commands."""
