"""Reading, linting and drafting files of the Open Data Contract Standard."""
