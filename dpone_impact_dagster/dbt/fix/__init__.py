"""The patch that makes a dbt project absorb a migration's renames. `mending.mend` writes it."""
