"""See who a warehouse migration will hurt, hold it for approval, then apply it once."""
