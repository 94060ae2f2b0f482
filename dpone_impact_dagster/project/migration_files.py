"""A file that holds a proposal, of any kind."""

import re
from pathlib import Path
from typing import Literal

from msgspec import Struct

from dpone_impact_dagster.changes import (
    natural_key,
)
from dpone_impact_dagster.changes.formats.files import SortKey
from dpone_impact_dagster.changes.formats.revisions import Revision
from dpone_impact_dagster.evidence.contracts import (
    CONTRACT_SUFFIX,
)

# The name of every change to the dbt project, as a pack has one name for each change to its table.
DBT_MODELS = "dbt.models"
FileKind = Literal["migration", "contract", "dbt"]


class MigrationFile(Struct, frozen=True):
    name: str
    path: Path
    # The target that its folder names, if it does.
    target: str | None = None
    # Other files of the project that have its name. None of them can be told apart, or applied.
    namesakes: tuple[Path, ...] = ()
    # The name that it sorts as, where its tool has an order of its own.
    sorts_as: str | None = None
    # Where it is Alembic's or Django's, and not SQL.
    revision: Revision | None = None

    @property
    def order(self) -> SortKey:
        return natural_key(self.sorts_as or self.name)

    @property
    def is_script(self) -> bool:
        return self.path.suffix.lower() == ".sql"

    @property
    def kind(self) -> FileKind:
        if self.name.rpartition("+")[2] == DBT_MODELS and not self.is_script:
            return "dbt"
        is_contract = self.name.endswith(CONTRACT_SUFFIX) and not self.is_script
        return "contract" if is_contract else "migration"


def contract_file(path: Path, target: str | None = None) -> MigrationFile:
    name = re.sub(r"(?i)\.odcs$", "", path.stem) + CONTRACT_SUFFIX
    return MigrationFile(name, path, target)
