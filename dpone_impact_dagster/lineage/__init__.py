"""Who reads a table, column by column, from every kind of evidence."""

from dpone_impact_dagster.lineage.graph import Graph
from dpone_impact_dagster.lineage.loading import evidence_files, load_graph
from dpone_impact_dagster.lineage.sources.plugins import SourcePlugin
from dpone_impact_dagster.lineage.trace.derivations import derivations
from dpone_impact_dagster.lineage.trace.radius import blast_radius, readers

__all__ = [
    "Graph",
    "SourcePlugin",
    "blast_radius",
    "derivations",
    "evidence_files",
    "load_graph",
    "readers",
]
