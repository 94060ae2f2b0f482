"""Building downstream models and views in a scratch copy, before and after a migration."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from dpone_impact_dagster.model.blast_radius import Derivation
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.targets import SqlError, Target

_DRAFT = "dpone_impact_draft"


class Consumers:
    def __init__(self, scratch: Target, derivations: Sequence[Derivation]) -> None:
        self._scratch = scratch
        self._by_id = {derivation.id: derivation for derivation in derivations}
        self._parents = _parents(derivations)
        self._sound: list[Derivation] = []
        self.built: list[str] = []
        self.failed: dict[str, str] = {}
        self.warnings: list[Finding] = []

    def build_before(self) -> None:
        """What is already in the copy stays as it is: a view there can rightly refuse a change."""
        try:
            order = list(TopologicalSorter(self._parents).static_order())
        except CycleError:
            order = list(self._by_id)
        for derivation in map(self._by_id.__getitem__, order):
            try:
                self._build(derivation, keep=self._scratch.shape(derivation.table) is not None)
                self._sound.append(derivation)
            except SqlError as error:
                self.warnings.append(
                    Code.REHEARSAL_CONSUMER_SKIPPED.finding(derivation.id, error=error)
                )

    def build_after(self, migrated: Collection[TableName]) -> None:
        for derivation in self._sound:
            broken = [parent for parent in self._parents[derivation.id] if parent in self.failed]
            try:
                if broken:
                    raise SqlError(f"it reads {broken[0]}, which failed")
                if any(map(derivation.table.may_be, migrated)):
                    # The migration gave it a new definition, or took it away.
                    name = self._scratch.dialect.quote_table(derivation.table)
                    self._scratch.execute(f"SELECT * FROM {name}")
                else:
                    self._build(derivation, keep=False)
                self.built.append(derivation.id)
            except SqlError as error:
                self.failed[derivation.id] = str(error)

    def _build(self, derivation: Derivation, *, keep: bool) -> None:
        scratch, dialect = self._scratch, self._scratch.dialect
        select = derivation.sql.strip().removesuffix(";")
        if keep:
            scratch.execute(select)
            return
        table = scratch.locate(derivation.table)
        draft = TableName(_DRAFT, table.schema, table.database)
        scratch.create_schema(table)
        # Under another name first, since an incremental model reads itself.
        scratch.execute(
            f"CREATE TABLE {dialect.quote_table(draft)}{dialect.table_options()} AS {select}"
        )
        for kind in ("TABLE", "VIEW", "MATERIALIZED VIEW"):
            with suppress(SqlError):
                scratch.execute(dialect.drop_with_dependents(kind, table))
                break
        scratch.execute(dialect.rename_table(draft, table.name))


def _parents(derivations: Sequence[Derivation]) -> dict[str, list[str]]:
    by_name: dict[str, list[Derivation]] = {}
    for derivation in derivations:
        by_name.setdefault(derivation.table.name.casefold(), []).append(derivation)
    return {
        child.id: [
            parent.id
            for read in child.reads
            for parent in by_name.get(read.name.casefold(), ())
            if parent is not child and parent.table.may_be(read)
        ]
        for child in derivations
    }
