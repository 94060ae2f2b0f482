"""Running a contract's checks in the warehouse, and acting on a breach."""
