"""Building downstream models and views in a scratch copy, before and after a migration."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from dpone_impact_dagster.apply.rehearsal.baselines import Baselines
from dpone_impact_dagster.model.blast_radius import Derivation
from dpone_impact_dagster.model.comparisons import Comparison
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.targets import SqlError, Target

_DRAFT = "dpone_impact_draft"


class Consumers:
    """`migrated` are the tables that the migration itself touches, which stay as they are."""

    def __init__(
        self,
        scratch: Target,
        derivations: Sequence[Derivation],
        migrated: Collection[TableName],
        *,
        compare: bool,
    ) -> None:
        self._scratch, self._migrated = scratch, migrated
        self._parents = _parents(derivations)
        self._ordered = _parents_first(derivations, self._parents)
        self._baselines = Baselines(scratch, self._parents) if compare else None
        # Those that do not build beforehand. A model that is already mended is among them.
        self._unsound: dict[str, str] = {}
        self.built: list[str] = []
        self.failed: dict[str, str] = {}
        self.comparisons: list[Comparison] = []

    @property
    def warnings(self) -> list[Finding]:
        return [
            Code.REHEARSAL_CONSUMER_SKIPPED.finding(consumer, error=error)
            for consumer, error in self._unsound.items()
            if consumer not in self.built
        ]

    def build_before(self) -> None:
        """A view that is in the copy stays as it is: it can rightly refuse a change."""
        kept = [derivation for derivation in self._ordered if self._build_before(derivation)]
        if baselines := self._baselines:
            baselines.let_the_clock_move(self._ordered)
            for derivation in self._ordered:
                self._build_before(derivation)
            for derivation in kept:
                baselines.check_stand_in(derivation)

    def build_after(self) -> None:
        built = []
        for derivation in self._ordered:
            broken = [parent for parent in self._parents[derivation.id] if parent in self.failed]
            try:
                if broken:
                    raise SqlError(f"it reads {broken[0]}, which failed")
                if self._is_migrated(derivation):
                    # The migration gave it a new definition, or took it away.
                    self._scratch.execute(self._all_of(derivation.table))
                elif derivation.is_bound and self._scratch.shape(derivation.table):
                    self._read_again(derivation.table)
                else:
                    self._replace(derivation.table, self._draft(derivation, derivation.sql))
                built.append(derivation)
            except SqlError as error:
                if derivation.id not in self._unsound:
                    self.failed[derivation.id] = str(error)
                elif self._baselines:
                    self._baselines.spoil(derivation.id, "it does not build")
        built = [derivation for derivation in built if derivation.is_reported]
        self.built = [derivation.id for derivation in built]
        if self._baselines:
            self.comparisons = self._baselines.compare(built, self._ordered)

    def _read_again(self, view: TableName) -> None:
        if self._kind(view) is None:
            name = self._scratch.dialect.quote_table(view)
            self._scratch.execute(f"REFRESH MATERIALIZED VIEW {name}")
        self._scratch.execute(self._all_of(view))

    def _build_before(self, derivation: Derivation) -> bool:
        """Whether the copy keeps what it had under that name."""
        baselines, table = self._baselines, derivation.table
        if not (sql := derivation.sql if derivation.sql_before is None else derivation.sql_before):
            return False
        exists = self._scratch.shape(table) is not None
        kind = self._kind(table) if exists else None
        keep = exists and not (
            baselines and kind == "BASE TABLE" and not self._is_migrated(derivation)
        )
        try:
            if not keep:
                self._fill(table, self._draft(derivation, sql), exists=exists)
            if baselines:
                is_as_stored = not keep or self._is_migrated(derivation)
                baselines.take(derivation.id, self._all_of(table) if is_as_stored else _select(sql))
            elif keep:
                self._scratch.execute(_select(sql))
        except SqlError as error:
            self._unsound[derivation.id] = str(error)
            if baselines:
                self._fall_back(derivation, baselines, is_view=kind == "VIEW")
        return keep

    def _fall_back(self, derivation: Derivation, baselines: Baselines, *, is_view: bool) -> None:
        """The database's own view still has the SQL that a mended model had."""
        with suppress(SqlError):
            if is_view:
                return baselines.take(derivation.id, self._all_of(derivation.table))
        return baselines.spoil(derivation.id, "its SQL builds only after the migration")

    def _draft(self, derivation: Derivation, sql: str) -> TableName:
        """Under another name first, since an incremental model reads itself."""
        scratch, dialect = self._scratch, self._scratch.dialect
        table = scratch.locate(derivation.table)
        draft = TableName(_DRAFT, table.schema, table.database)
        scratch.create_schema(table)
        if self._baselines and any(map(table.may_be, derivation.reads)):
            # Each build must start from the same rows.
            scratch.execute(f"TRUNCATE TABLE {dialect.quote_table(table)}")
        scratch.execute(dialect.drop_with_dependents("TABLE", draft))
        name = dialect.quote_table(draft)
        scratch.execute(f"CREATE TABLE {name}{dialect.table_options()} AS {_select(sql)}")
        return draft

    def _fill(self, table: TableName, draft: TableName, *, exists: bool) -> None:
        scratch, dialect = self._scratch, self._scratch.dialect
        name = dialect.quote_table(scratch.locate(table))
        try:
            if exists:
                scratch.execute(f"DROP TABLE {name}")
        except SqlError:
            # Views depend on it, and they must stay.
            shape = scratch.shape(draft)
            columns = ", ".join(dialect.quote(one.name) for one in (shape.columns if shape else ()))
            scratch.execute(f"DELETE FROM {name}")
            scratch.execute(f"INSERT INTO {name} ({columns}) {self._all_of(draft)}")
            scratch.execute(dialect.drop_with_dependents("TABLE", draft))
        else:
            scratch.execute(dialect.rename_table(draft, table.name))

    def _replace(self, table: TableName, draft: TableName) -> None:
        scratch, dialect = self._scratch, self._scratch.dialect
        for kind in ("TABLE", "VIEW", "MATERIALIZED VIEW"):
            with suppress(SqlError):
                scratch.execute(dialect.drop_with_dependents(kind, scratch.locate(table)))
                break
        scratch.execute(dialect.rename_table(draft, table.name))

    def _kind(self, table: TableName) -> str | None:
        """None for what stores the result of a query, as a materialized view does."""
        literal, table = self._scratch.dialect.literal, self._scratch.locate(table)
        kinds = self._scratch.query(
            "SELECT table_type FROM information_schema.tables"
            f" WHERE lower(table_schema) = lower({literal(table.schema)})"
            f" AND lower(table_name) = lower({literal(table.name)})"
        )
        shape = self._scratch.shape(table)
        is_stored = bool(shape and shape.engine == "MaterializedView")
        return str(kinds[0][0]) if len(kinds) == 1 and not is_stored else None

    def _is_migrated(self, derivation: Derivation) -> bool:
        return any(map(derivation.table.may_be, self._migrated))

    def _all_of(self, table: TableName) -> str:
        return f"SELECT * FROM {self._scratch.dialect.quote_table(table)}"


def _select(sql: str) -> str:
    return sql.strip().removesuffix(";")


def _parents_first(
    derivations: Sequence[Derivation], parents: dict[str, list[str]]
) -> list[Derivation]:
    by_id = {derivation.id: derivation for derivation in derivations}
    try:
        return [by_id[key] for key in TopologicalSorter(parents).static_order()]
    except CycleError:
        return list(by_id.values())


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
