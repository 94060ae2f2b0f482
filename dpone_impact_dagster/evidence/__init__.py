"""The store of plans, decisions, snapshots and results, which Dagster and the command share."""
