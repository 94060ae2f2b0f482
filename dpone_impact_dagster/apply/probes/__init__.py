"""Questions put to the live data before a step may touch it."""
