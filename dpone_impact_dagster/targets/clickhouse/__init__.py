from dpone_impact_dagster.targets.clickhouse.session import ClickHouseTarget

__all__ = ["ClickHouseTarget"]
