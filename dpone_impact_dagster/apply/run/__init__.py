"""Running steps, rolling them back, and what a person tells the ledger."""
