"""The `dpone-impact` command."""

from dpone_impact_dagster.cli.app import main

__all__ = ["main"]
