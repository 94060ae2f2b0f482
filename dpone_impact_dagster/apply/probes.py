"""Questions put to the live data before a step may touch it. They only read."""

from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from dpone_impact_dagster.apply import casts
from dpone_impact_dagster.apply.casts import Conversion, same_values
from dpone_impact_dagster.apply.comparison import Comparison, collapses
from dpone_impact_dagster.apply.copies import Carried, Output
from dpone_impact_dagster.apply.foresight import Origin
from dpone_impact_dagster.apply.steps import words_in
from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.dialects import is_nullable_type
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.tables import Column, TableName, TableShape
from dpone_impact_dagster.model.wording import counted, listed
from dpone_impact_dagster.targets import SqlError, Target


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
            return None if added.default or not target.transactional else {added.name}
    return None


class Prober:
    """Each probe yields its refusals. What passed, or was accepted as a loss, is kept here."""

    def __init__(self, target: Target, accept_loss: Collection[str]) -> None:
        self._target, self._quote = target, target.dialect.quote
        self._accepted = {column.casefold() for column in accept_loss}
        self.passed: list[str] = []
        self.warnings: list[Finding] = []

    def accepts(self, table: TableName, column: str) -> bool:
        return _label(table, column).casefold() in self._accepted

    def action(self, action: act.Action, table: TableName, origin: Origin) -> Iterator[Finding]:
        columns, rows = self._read(origin)
        match action:
            case act.ChangeType(column=name) if name in columns:
                yield from self._retyped(action, table, columns[name], rows)
            case act.SetNotNull(column=name) if name in columns and columns[name].nullable:
                yield from self._nulls(table, name, self._quote(columns[name].name), rows)
            case act.AddConstraint(columns=names) if columns.keys() >= set(names):
                key = [self._quote(columns[name].name) for name in names]
                if action.kind == "primary key":
                    for name, value in zip(names, key, strict=True):
                        yield from self._nulls(table, name, value, rows)
                yield from self._duplicates(table, names[0], key, rows)
            case act.CreateIndex() if columns:
                yield from self._indexed(action, table, list(columns), rows)
            case act.AddColumn(column=added) if columns and added.name not in columns:
                yield from self._nulls(table, added.name, "NULL", rows)

    def copy(self, table: TableName, comparison: Comparison) -> Iterator[Finding]:
        """What copying `table`, row for row, into the shape of its replacement would lose."""
        old, new = comparison.old, comparison.new
        rows = comparison.source_rows()
        olds, news = self._by_name(old.columns), self._by_name(new.columns)
        changing = [c for c in comparison.copy.columns if c.source and comparison.converts(c)]
        intact = {c.source for c in comparison.copy.columns if c not in changing}
        for carried in comparison.copy.columns:
            if not carried.source:
                continue
            was, becomes = olds[self._fold(carried.source)], news.get(self._fold(carried.column))
            if becomes and was.nullable and not becomes.nullable:
                # ClickHouse stores a default for a NULL, unless a cast meets it first.
                cast = carried.expression.upper().startswith("CAST")
                yield from self._nulls(table, was.name, self._quote(was.name), rows, fails=cast)
            if carried in changing and carried.source not in intact:
                yield from self._cast(table, was.name, self._carrying(carried, was, becomes, rows))
        # Counting would use up the numbers that the copy is to get.
        if not any("nextval" in c.expression.lower() for c in comparison.copy.columns):
            projected = f"{comparison.projected(final=collapses(old))} WHERE true"
            key = new.primary_key if not new.engine else _folding_key(old, new)
            yield from self._new_key(table, key, new, projected)

    def output(
        self, table: TableName, output: Output, old: TableShape, new: TableShape
    ) -> Iterator[Finding]:
        """What the new columns would lose of the values that any query hands them."""
        olds, news = self._by_name(old.columns), self._by_name(new.columns)
        intact, changing = set(), []
        for carried in output.carried:
            was = olds.get(self._fold(carried.source or carried.column))
            becomes, value = news.get(self._fold(carried.column)), self._quote(carried.column)
            if was is None:
                continue
            if becomes and was.nullable and not becomes.nullable:
                yield from self._nulls(table, was.name, value, output.rows)
            retyped = becomes and not same_values(was.type, becomes.type, self._target.dialect)
            if retyped or carried.expression != value:
                changing.append((carried, was, becomes))
            else:
                intact.add(was)
        for carried, was, becomes in changing:
            if was not in intact:
                yield from self._handed(table, carried, was, becomes, output.raw_rows)

    def folding(
        self, table: TableName, output: Output, old: TableShape, new: TableShape
    ) -> Iterator[Finding]:
        """The rows of any query that a replacing engine would fold into one."""
        return self._new_key(table, _folding_key(old, new), new, output.rows)

    def hidden(self, table: TableName) -> Iterator[Finding]:
        if self._target.hides_rows(table):
            yield Finding(
                f"probe.rows_hidden:{table}",
                f"Row security may hide rows of {table} from this user, so they can be neither "
                "probed nor copied. Apply as a role with BYPASSRLS, or lift it for the migration "
                "with NO FORCE ROW LEVEL SECURITY.",
            )

    def left_behind(
        self, table: TableName, old: str, new: str, *, reworked: bool
    ) -> Iterator[Finding]:
        """What `old` holds and its copy `new` lacks: values that did not fit, and later ones.

        If the migration has `reworked` the copy since, an empty value there may be meant.
        """
        shape = self._target.shape(table)
        columns = self._by_name(shape.columns if shape else ())
        if old == new or not {old, new} <= columns.keys():
            return
        was, becomes = columns[old], columns[new]
        before, after = self._quote(was.name), self._quote(becomes.name)
        name = self._target.dialect.quote_table(self._target.locate(table))
        if not same_values(was.type, becomes.type, self._target.dialect):
            cast = self._carrying(Carried(new, before, old), was, becomes, f"{name} WHERE true")
            if refusals := list(self._cast(table, old, cast)):
                yield from refusals
                return
        if reworked:
            return

        def empty(column: str) -> str:
            if self._target.dialect.engine == "clickhouse":
                return f"ifNull({column} = defaultValueOfArgumentType({column}), {column} IS NULL)"
            return f"({column} IS NULL)"

        # '0' is not an empty String, and yet its copy is an empty Int64.
        converted = f"CAST({before} AS {becomes.type})"
        filled = f"NOT {empty(before)} AND NOT {empty(converted)}"
        if rows := self._count(f"{name} WHERE {empty(after)} AND {filled}"):
            yield from self._loss(
                "values_left_behind",
                table,
                old,
                f"Dropping {_label(table, old)} would lose the value of {counted(rows, 'row')} "
                f"written since it was copied to {new}.",
                "Move the writers to the new column and copy those values",
            )

    def _read(self, origin: Origin) -> tuple[dict[str, Column], str]:
        """The columns and rows that a step will find."""
        shape = self._target.shape(origin.table)
        columns = self._by_name(shape.columns if shape else ())
        rows = self._target.dialect.quote_table(self._target.locate(origin.table))
        if origin.renames:
            for rename in origin.renames:
                if rename.column in columns:
                    columns[rename.to] = columns.pop(rename.column)
            items = (f"live.{self._quote(c.name)} AS {self._quote(n)}" for n, c in columns.items())
            rows = f"(SELECT {', '.join(items)} FROM {rows} AS live) renamed"
            columns = {name: replace(column, name=name) for name, column in columns.items()}
        return columns, f"{rows} WHERE true"

    def _fold(self, column: str) -> str:
        return self._target.dialect.fold_column(column, quoted=True)

    def _by_name(self, columns: Sequence[Column]) -> dict[str, Column]:
        return {self._fold(column.name): column for column in columns}

    def _new_key(
        self, table: TableName, key: Sequence[str], new: TableShape, rows: str
    ) -> Iterator[Finding]:
        if key:
            words = words_in(" ".join(key), self._target.dialect)
            named = next((c.name for c in new.columns if c.name.casefold() in words), key[0])
            yield from self._duplicates(table, named, key, rows)

    def _handed(
        self, table: TableName, carried: Carried, was: Column, becomes: Column | None, rows: str
    ) -> Iterator[Finding]:
        try:
            type_ = casts.type_of(self._target, self._quote(carried.column), rows)
        except SqlError as error:
            self._skip(_label(table, was.name), error)
            return
        if type_:
            cast = self._carrying(carried, Column(carried.column, type_), becomes, rows)
            yield from self._cast(table, was.name, cast)

    def _carrying(
        self, carried: Carried, was: Column, becomes: Column | None, rows: str
    ) -> Conversion:
        result = f"CAST({carried.expression} AS {becomes.type})" if becomes else carried.expression
        new = becomes.type if becomes else carried.expression
        return Conversion(
            rows=rows, value=self._quote(was.name), old=was.type, result=result, new=new
        )

    def _retyped(
        self, change: act.ChangeType, table: TableName, was: Column, rows: str
    ) -> Iterator[Finding]:
        value, dialect = self._quote(was.name), self._target.dialect
        if dialect.engine == "clickhouse" and was.nullable and not is_nullable_type(change.type):
            yield from self._nulls(table, was.name, value, rows)
        if not change.using and (
            same_values(was.type, change.type, dialect)
            or casts.only_lengthens(was.type, change.type, dialect)
        ):
            return
        if "nextval" in words_in(change.using or "", dialect):
            return
        # Inside the step's transaction, so that no row comes between the probe and the change.
        self._target.hold_writers(table)
        yield from self.hidden(table)
        result = f"CAST(({change.using or value}) AS {change.type})"
        cast = Conversion(rows=rows, value=value, old=was.type, result=result, new=change.type)
        yield from self._cast(table, was.name, cast, deliberate=change.computes)

    def _indexed(
        self, index: act.CreateIndex, table: TableName, columns: Sequence[str], rows: str
    ) -> Iterator[Finding]:
        state = self._target.observe(table)
        if index.name and state and state.indexes.get(index.name) is False:
            yield Finding(
                f"probe.invalid_index:{table}",
                f"The index {index.name} on {table} is left over from a failed build and is not "
                "valid, yet IF NOT EXISTS would accept it. Drop it, and apply again.",
            )
        if index.unique and index.keys:
            words = words_in(" ".join(index.keys), self._target.dialect)
            named = next((c for c in columns if c.casefold() in words), index.keys[0])
            rows += f" AND ({index.where})" if index.where else ""
            yield from self._duplicates(table, named, index.keys, rows)

    def _cast(
        self, table: TableName, column: str, cast: Conversion, *, deliberate: bool = False
    ) -> Iterator[Finding]:
        label = _label(table, column)
        try:
            found = casts.damage(self._target, cast, deliberate=deliberate)
        except SqlError as error:
            self._skip(label, error)
            return
        if found is None:
            self.passed.append(f"Every value of {label} survives the change to {cast.new}.")
            return
        values = counted(found.values, "value") if found.values else "some values"
        change = f"Changing {label} from {cast.old} to {cast.new}"
        if found.kind == "rejected":
            message = f"{change} would fail on {values}. Correct them, or choose another type."
            yield Finding(f"probe.values_rejected:{label}", message)
        else:
            problem = f"{change} would alter {values}."
            yield from self._loss("values_changed", table, column, problem, "Choose a wider type")

    def _nulls(
        self, table: TableName, column: str, value: str, rows: str, *, fails: bool = False
    ) -> Iterator[Finding]:
        label = _label(table, column)
        try:
            nulls = self._count(f"{rows} AND {value} IS NULL")
        except SqlError as error:
            self._skip(label, error)
            return
        if not nulls:
            self.passed.append(f"{label} holds no NULL.")
            return
        problem = f"{label} is to be NOT NULL, but would be NULL in {counted(nulls, 'row')}."
        remedy = "Give them a value first"
        if fails:
            yield Finding(f"probe.nulls:{label}", f"{problem} {remedy}.")
        else:
            yield from self._loss("nulls", table, column, problem, remedy)

    def _duplicates(
        self, table: TableName, column: str, key: Sequence[str], rows: str
    ) -> Iterator[Finding]:
        label, spelt = _label(table, column), listed(key)
        # A unique key lets NULLs repeat. A replacing engine does not.
        filled = "".join(f" AND ({k}) IS NOT NULL" for k in key if self._target.transactional)
        try:
            [(surplus,)] = self._target.query(
                f"SELECT sum(alike - 1) FROM (SELECT count(*) AS alike FROM {rows}{filled}"
                f" GROUP BY {', '.join(key)} HAVING count(*) > 1) repeated"
            )
        except SqlError as error:
            self._skip(label, error)
            return
        if not surplus:
            self.passed.append(f"No two rows of {table} share ({spelt}).")
            return
        problem = f"{table} has {counted(int(surplus), 'duplicate')} under the new key ({spelt})."
        remedy = "Remove them, or widen the key"
        yield from self._loss("duplicates", table, column, problem, remedy)

    def _loss(
        self, kind: str, table: TableName, column: str, problem: str, remedy: str
    ) -> Iterator[Finding]:
        label = _label(table, column)
        if self.accepts(table, column):
            message = f"{problem} The approval accepts that loss."
            self.warnings.append(Finding(f"probe.loss_accepted:{label}", message))
            return
        # With a constraint the engine would refuse the rows, so there is no loss to accept.
        if kind.startswith("values") or not self._target.transactional:
            remedy += f", or approve with `--accept-loss {label}`"
        yield Finding(f"probe.{kind}:{label}", f"{problem} {remedy}.")

    def _skip(self, label: str, error: SqlError) -> None:
        if not casts.is_about_data(error):
            raise error
        self.warnings.append(Finding(f"probe.skipped:{label}", f"{label} was not probed: {error}"))

    def _count(self, rows: str) -> int:
        return int(self._target.query(f"SELECT count(*) FROM {rows}")[0][0])


def _folding_key(old: TableShape, new: TableShape) -> tuple[str, ...]:
    """The key under which the new engine folds rows that the old one kept apart."""
    unchanged = collapses(old) and old.order_by == new.order_by
    return new.order_by if collapses(new) and not unchanged else ()


def _label(table: TableName, column: str) -> str:
    return f"{TableName(table.name, table.schema)}.{column}"
