"""What carries out an allowed proposal: our ledger, another tool, or the store alone."""
