"""Serving consumers across a breaking change, as SQL that follows from the contracts."""

from dpone_impact_dagster.conform.backfill import Backfill
from dpone_impact_dagster.conform.catalog import catalog_contract
from dpone_impact_dagster.conform.expansion import expand_and_contract, expansion_of
from dpone_impact_dagster.conform.layout import Layout, lay_out
from dpone_impact_dagster.conform.spec import Spec, Strategy, Version, read_spec

__all__ = [
    "Backfill",
    "Layout",
    "Spec",
    "Strategy",
    "Version",
    "catalog_contract",
    "expand_and_contract",
    "expansion_of",
    "lay_out",
    "read_spec",
]
