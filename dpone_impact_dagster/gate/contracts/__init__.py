"""Data contracts at the gate: their versions as proposals, and what they ask of SQL."""
