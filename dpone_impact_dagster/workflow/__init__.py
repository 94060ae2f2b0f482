"""The project, and the steps that both the command and Dagster call."""
