"""What differs between two versions of a contract, and what a breaking one owes."""
