"""PostgreSQL. Its driver is an extra, so importing this package must not import `session`."""
