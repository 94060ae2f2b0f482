"""The seven quality dimensions, as SQL for the engine that holds the table."""
