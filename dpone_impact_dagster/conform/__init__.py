"""Serving consumers across a breaking change, as SQL that follows from the contracts."""

from dpone_impact_dagster.conform.layout import Layout

__all__ = ["Layout"]
