"""Questions put to the live data before a step may touch it. They only read."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from dpone_impact_dagster.apply.probes.foresight import Origin
from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.locks.rewrites import retype_rewrites
from dpone_impact_dagster.changes.parsing.copies import Carried
from dpone_impact_dagster.changes.steps import Step, words_in
from dpone_impact_dagster.dialects import Dialect, is_nullable_type
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.tables import Column, TableName
from dpone_impact_dagster.model.wording import counted, listed
from dpone_impact_dagster.targets import SqlError, Target
from dpone_impact_dagster.targets.casts import Cast


def probed_columns(action: act.Action, target: Target) -> Collection[str] | None:
    """The columns whose values decide the action's probe; None if it has no probe."""
    match action:
        case act.ChangeType():
            return {action.column, *words_in(action.using or "", target.dialect)}
        case act.SetNotNull():
            return {action.column}
        case act.AddConstraint(kind="primary key" | "unique"):
            return action.columns or None
        case act.CreateIndex() if action.unique or action.if_not_exists:
            return words_in(" ".join((*action.keys, action.where or "")), target.dialect)
        case act.AddColumn(column=added) if added.not_null and not added.generated:
            return None if added.default or target.dialect.null_in_type else {added.name}
    return None


class Prober:
    """Each probe yields its refusals. What passed, or was accepted as a loss, is kept here."""

    def __init__(self, target: Target, accept_loss: Collection[str], steps: Sequence[Step]) -> None:
        self._statements = [step.sql for step in steps]
        self._target, self._quote = target, target.dialect.quote
        self._accepted = {column.casefold() for column in accept_loss}
        self.passed: list[str] = []
        self.warnings: list[Finding] = []

    def accepts(self, table: TableName, column: str) -> bool:
        return label(table, column).casefold() in self._accepted

    def action(self, action: act.Action, table: TableName, origin: Origin) -> Iterator[Finding]:
        columns, rows = self._read(origin)
        match action:
            case act.ChangeType(column=name) if name in columns:
                yield from self._retyped(action, table, columns[name], rows)
            case act.SetNotNull(column=name) if name in columns and columns[name].nullable:
                # A validated check spares the engine its scan, so ours would be the only one.
                if origin.renames or not self._target.rules_out_nulls(origin.table, name):
                    yield from self.nulls(table, name, self._quote(columns[name].name), rows)
            case act.AddConstraint(columns=names) if columns.keys() >= set(names):
                key = [self._quote(columns[name].name) for name in names]
                if action.kind == "primary key":
                    for name, value in zip(names, key, strict=True):
                        yield from self.nulls(table, name, value, rows)
                yield from self.duplicates(table, names[0], key, rows)
            case act.CreateIndex() if columns:
                yield from self._indexed(action, table, list(columns), rows)
            case act.AddColumn(column=added) if columns and added.name not in columns:
                yield from self.nulls(table, added.name, "NULL", rows)

    def hidden(self, table: TableName) -> Iterator[Finding]:
        if self._target.hides_rows(table):
            yield Code.PROBE_ROWS_HIDDEN.finding(table)

    def rows_of(self, table: TableName) -> str:
        """SQL for all the rows that the migration will change, on whichever server they are."""
        return self._target.on_every_shard(table, self._statements)

    def one_shard_only(self, table: TableName) -> Iterator[Finding]:
        """For a copy, which fills and is compared on one server, while the swap reaches all."""
        if cluster := self._target.sharded_cluster(table, self._statements):
            yield Code.PROBE_SHARDED.finding(table, cluster=cluster)

    def cast(
        self, table: TableName, column: str, cast: Cast, *, deliberate: bool = False
    ) -> Iterator[Finding]:
        name = label(table, column)
        try:
            found = self._target.casts.damage(cast, deliberate=deliberate)
        except SqlError as error:
            self.skip(table, column, error)
            return
        if found is None:
            self.passed.append(f"Every value of {name} survives the change to {cast.new}.")
            return
        values = counted(found.values, "value") if found.values else "some values"
        words = {"old": cast.old, "new": cast.new, "values": values}
        if found.kind == "rejected":
            yield Code.PROBE_VALUES_REJECTED.finding(name, **words)
        else:
            yield from self.loss(Code.PROBE_VALUES_CHANGED, table, column, **words)

    def nulls(
        self, table: TableName, column: str, value: str, rows: str, *, fails: bool = False
    ) -> Iterator[Finding]:
        name = label(table, column)
        try:
            nulls = self._count(f"{rows} AND {value} IS NULL")
        except SqlError as error:
            self.skip(table, column, error)
            return
        if not nulls:
            self.passed.append(f"{name} holds no NULL.")
            return
        found = counted(nulls, "row")
        if fails:
            yield Code.PROBE_NULLS.finding(name, rows=found, or_accept="")
        else:
            yield from self.loss(Code.PROBE_NULLS, table, column, rows=found)

    def duplicates(
        self, table: TableName, column: str, key: Sequence[str], rows: str
    ) -> Iterator[Finding]:
        spelt = listed(key)
        # A unique key lets NULLs repeat. A replacing engine does not.
        filled = "".join(f" AND ({k}) IS NOT NULL" for k in key if self._target.transactional)
        try:
            [(surplus,)] = self._target.query(
                f"SELECT sum(alike - 1) FROM (SELECT count(*) AS alike FROM {rows}{filled}"
                f" GROUP BY {', '.join(key)} HAVING count(*) > 1) repeated"
            )
        except SqlError as error:
            self.skip(table, column, error)
            return
        if not surplus:
            self.passed.append(f"No two rows of {table} share ({spelt}).")
            return
        duplicates = counted(int(surplus), "duplicate")
        yield from self.loss(
            Code.PROBE_DUPLICATES, table, column, table=table, duplicates=duplicates, key=spelt
        )

    def column_for(self, key: Sequence[str], columns: Iterable[str]) -> str:
        """The column that stands for a key in a finding's code."""
        words = words_in(" ".join(key), self._target.dialect)
        return next((column for column in columns if column.casefold() in words), key[0])

    def skip(self, table: TableName, column: str, error: SqlError) -> None:
        if not error.is_about_the_query:
            raise error
        name = label(table, column)
        self.warnings.append(Code.PROBE_SKIPPED.finding(name, error=error))

    def _read(self, origin: Origin) -> tuple[dict[str, Column], str]:
        """The columns and rows that a step will find."""
        columns = self._target.dialect.columns_of(self._target.shape(origin.table))
        rows = self.rows_of(origin.table)
        if origin.renames:
            for rename in origin.renames:
                if rename.column in columns:
                    columns[rename.to] = columns.pop(rename.column)
            items = (f"live.{self._quote(c.name)} AS {self._quote(n)}" for n, c in columns.items())
            rows = f"(SELECT {', '.join(items)} FROM {rows} AS live) renamed"
            columns = {name: replace(column, name=name) for name, column in columns.items()}
        return columns, f"{rows} WHERE true"

    def _retyped(
        self, change: act.ChangeType, table: TableName, was: Column, rows: str
    ) -> Iterator[Finding]:
        value, dialect = self._quote(was.name), self._target.dialect
        if dialect.null_in_type and was.nullable and not is_nullable_type(change.type):
            yield from self.nulls(table, was.name, value, rows)
        # Counting would use up the numbers that the column is to get.
        if _keeps_values(change, was, dialect) or "nextval" in words_in(
            change.using or "", dialect
        ):
            return
        # Inside the step's transaction, so that no row comes between the probe and the change.
        self._target.hold_writers(table)
        yield from self.hidden(table)
        result = f"CAST(({change.using or value}) AS {change.type})"
        cast = Cast(rows=rows, value=value, old=was.type, result=result, new=change.type)
        yield from self.cast(table, was.name, cast, deliberate=change.computes)

    def _indexed(
        self, index: act.CreateIndex, table: TableName, columns: Sequence[str], rows: str
    ) -> Iterator[Finding]:
        state = self._target.observe(table)
        if index.name and state and state.indexes.get(index.name) is False:
            yield Code.PROBE_INVALID_INDEX.finding(table, index=index.name)
        if index.unique and index.keys:
            named = self.column_for(index.keys, columns)
            rows += f" AND ({index.where})" if index.where else ""
            yield from self.duplicates(table, named, index.keys, rows)

    def loss(
        self, code: Code, table: TableName, column: str, /, **words: object
    ) -> Iterator[Finding]:
        name = label(table, column)
        if self.accepts(table, column):
            problem = code.finding(name, or_accept="", **words).message
            self.warnings.append(Code.PROBE_LOSS_ACCEPTED.finding(name, problem=problem))
            return
        # With a constraint the engine would refuse the rows, so there is no loss to accept.
        enforced = self._target.transactional and code in (Code.PROBE_NULLS, Code.PROBE_DUPLICATES)
        or_accept = "" if enforced else f", or approve with `--accept-loss {name}`"
        yield code.finding(name, or_accept=or_accept, **words)

    def _count(self, rows: str) -> int:
        return int(self._target.query(f"SELECT count(*) FROM {rows}")[0][0])


def _keeps_values(change: act.ChangeType, was: Column, dialect: Dialect) -> bool:
    old, new = was.type, change.type
    if dialect.engine == "postgres":  # the lock advice promises no scan where there is no rewrite
        return retype_rewrites(change.column, old, new, change.using, dialect) is False
    return not change.using and (dialect.same_values(old, new) or dialect.only_lengthens(old, new))


def conversion(carried: Carried, value: str, old: str, new: Column | None, rows: str) -> Cast:
    """`new` is None where the expression itself decides the type."""
    result = f"CAST({carried.expression} AS {new.type})" if new else carried.expression
    spelt = new.type if new else carried.expression
    return Cast(rows=rows, value=value, old=old, result=result, new=spelt)


def label(table: TableName, column: str) -> str:
    return f"{TableName(table.name, table.schema)}.{column}"
