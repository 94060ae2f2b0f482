"""Assets, sensors and schedules. The only package that imports Dagster."""
