"""From what the statements do to the changes that consumers meet."""
