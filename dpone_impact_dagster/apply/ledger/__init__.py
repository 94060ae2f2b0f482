"""What ran in a target: the table, its events, and the state that they add up to."""
