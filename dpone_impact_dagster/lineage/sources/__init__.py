"""One file per kind of evidence. Each turns its files into nodes."""
