from dpone_impact_dagster.targets.postgres.session import PostgresTarget

__all__ = ["PostgresTarget"]
