"""Assets, jobs, sensors and the component. The only package that imports Dagster."""
