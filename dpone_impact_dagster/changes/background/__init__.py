"""What is known of the database before a migration, from earlier files and from snapshots."""

from dpone_impact_dagster.changes.background.background import Background
from dpone_impact_dagster.changes.background.inventory import Inventory
from dpone_impact_dagster.changes.background.snapshots import inventory_of

__all__ = ["Background", "Inventory", "inventory_of"]
