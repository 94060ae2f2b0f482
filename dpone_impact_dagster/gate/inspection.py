"""A request to check a contract's tables."""

from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.wording import suggestion
from dpone_impact_dagster.project.config import ProjectTarget

if TYPE_CHECKING:
    from dpone_impact_dagster.contracts.contract import Contract, Table


class Inspection(Struct, frozen=True, kw_only=True):
    """The checks of one contract in one target. Only `execute` carries out breach actions."""

    contract: "Contract"
    target: ProjectTarget
    # Only this table of the contract.
    table: str | None = None
    # A load that is checked in the place of the published table.
    staging: str | None = None
    execute: bool = False
    rebaseline: bool = False
    manifest: Path | None = None

    def tables(self) -> "tuple[Table, ...]":
        tables, source = self.contract.tables, self.contract.source
        if not tables:
            raise InputError(f"{source} describes no table under 'schema'.")
        if self.table is None:
            if self.staging and len(tables) > 1:
                raise InputError(f"{source} has several tables. Say which one is staged.")
            return tables
        if table := self.contract.table(self.table):
            return (table,)
        hint = suggestion(self.table, [table.name for table in tables])
        raise InputError(f"{source} has no table {self.table!r}. {hint}")
