"""The files that hold a migration: dpone packs and SQL scripts."""
