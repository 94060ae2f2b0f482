"""What a query's columns and rows are made of, whatever its text. Importing it imports sqlglot."""
