"""Questions put to the live data before a step may touch it. They only read."""

from collections.abc import Collection, Iterator, Sequence

from dpone_impact_dagster.apply.casts import Conversion, damage, is_about_data, same_values
from dpone_impact_dagster.apply.comparison import Comparison, collapses
from dpone_impact_dagster.apply.copies import Carried
from dpone_impact_dagster.apply.steps import words_in
from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.dialects import is_nullable_type
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.tables import Column, TableName
from dpone_impact_dagster.model.wording import counted, listed
from dpone_impact_dagster.targets import SqlError, Target

_OF_ONE_COLUMN = (act.DropColumn, act.ChangeType, act.SetNotNull, act.Alteration)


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


def disturbs(action: act.Action, columns: Collection[str]) -> bool:
    """Whether an action on the same table could make the probe's finding untrue."""
    touched: Collection[str | None] = [None]
    if isinstance(action, act.Insert | act.CreateIndex | act.AddConstraint):
        return False
    if isinstance(action, act.AddColumn):
        touched = [action.column.name]
    elif isinstance(action, act.RenameColumn):
        touched = [action.column, action.to]
    elif isinstance(action, act.Update):
        touched = action.columns or [None]
    elif isinstance(action, act.Alteration) and action.rule.endswith(("default", "comment")):
        return False
    elif isinstance(action, _OF_ONE_COLUMN):
        touched = [action.column]
    folded = {column.casefold() for column in columns}
    return any(name is None or name.casefold() in folded for name in touched)


class Prober:
    """Each probe yields its refusals. What passed, or was accepted as a loss, is kept here."""

    def __init__(self, target: Target, accept_loss: Collection[str]) -> None:
        self._target, self._quote = target, target.dialect.quote
        self._accepted = {column.casefold() for column in accept_loss}
        self.passed: list[str] = []
        self.warnings: list[Finding] = []

    def accepts(self, table: TableName, column: str) -> bool:
        return _label(table, column).casefold() in self._accepted

    def action(self, action: act.Action, table: TableName) -> Iterator[Finding]:
        shape = self._target.shape(table)
        fold = self._target.dialect.fold_column
        columns = {fold(c.name, quoted=True): c for c in (shape.columns if shape else ())}
        rows = f"{self._target.dialect.quote_table(table)} WHERE true"
        match action:
            case act.ChangeType(column=name) if name in columns:
                yield from self._retyped(action, table, columns[name], rows)
            case act.SetNotNull(column=name) if name in columns and columns[name].nullable:
                yield from self._nulls(table, name, self._quote(name), rows)
            case act.AddConstraint(columns=names) if columns.keys() >= set(names):
                for name in names if action.kind == "primary key" else ():
                    yield from self._nulls(table, name, self._quote(name), rows)
                yield from self._duplicates(table, names[0], list(map(self._quote, names)), rows)
            case act.CreateIndex() if shape:
                yield from self._indexed(action, table, list(columns), rows)
            case act.AddColumn(column=added) if shape and added.name not in columns:
                yield from self._nulls(table, added.name, "NULL", rows)

    def copy(self, table: TableName, comparison: Comparison) -> Iterator[Finding]:
        """What copying `table` into the shape of its replacement would lose."""
        dialect, old, new = self._target.dialect, comparison.old, comparison.new
        rows = comparison.copy.relation(comparison.source, dialect)
        olds, news = ({column.name: column for column in shape.columns} for shape in (old, new))
        changing = [c for c in comparison.copy.columns if c.source and comparison.converts(c)]
        intact = {c.source for c in comparison.copy.columns if c not in changing}
        for carried in comparison.copy.columns:
            becomes = news.get(carried.column) or news.get(carried.column.lower())
            if not carried.source:
                continue
            was = olds[carried.source]
            if becomes and was.nullable and not becomes.nullable:
                yield from self._nulls(table, was.name, self._quote(was.name), rows)
            if carried in changing and carried.source not in intact:
                yield from self._cast(table, was.name, self._carrying(carried, was, becomes, rows))
        key = new.order_by if collapses(new) else () if new.engine else new.primary_key
        if key and not (collapses(old) and old.order_by == new.order_by):
            named = [c for c in news if c.casefold() in words_in(" ".join(key), dialect)]
            projected = f"{comparison.projected(final=collapses(old))} WHERE true"
            yield from self._duplicates(table, next(iter(named), key[0]), key, projected)

    def left_behind(self, table: TableName, old: str, new: str) -> Iterator[Finding]:
        """What `old` holds and its copy `new` lacks: later values, and those that did not fit."""
        shape = self._target.shape(table)
        columns = {column.name: column for column in (shape.columns if shape else ())}
        if old == new or not {old, new} <= columns.keys():
            return
        name = self._target.dialect.quote_table(table)
        if not same_values(columns[old].type, columns[new].type, self._target.dialect):
            copied = Carried(new, self._quote(old), old)
            cast = self._carrying(copied, columns[old], columns[new], f"{name} WHERE true")
            if refusals := list(self._cast(table, old, cast)):
                yield from refusals
                return

        def empty(column: str) -> str:
            if self._target.dialect.engine == "clickhouse":
                return f"ifNull({column} = defaultValueOfArgumentType({column}), {column} IS NULL)"
            return f"({column} IS NULL)"

        # '0' is not an empty String, and yet its copy is an empty Int64.
        converted = f"CAST({self._quote(old)} AS {columns[new].type})"
        filled = f"NOT {empty(self._quote(old))} AND NOT {empty(converted)}"

        if rows := self._count(f"{name} WHERE {empty(self._quote(new))} AND {filled}"):
            yield from self._loss(
                "values_left_behind",
                table,
                old,
                f"Dropping {_label(table, old)} would lose the value of {counted(rows, 'row')} "
                f"written since it was copied to {new}.",
                "Move the writers to the new column and copy those values",
            )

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
        value = self._quote(was.name)
        by_type = self._target.dialect.engine == "clickhouse"
        if by_type and was.nullable and not is_nullable_type(change.type):
            yield from self._nulls(table, was.name, value, rows)
        if change.using or not same_values(was.type, change.type, self._target.dialect):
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
            found = damage(self._target, cast, deliberate=deliberate)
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

    def _nulls(self, table: TableName, column: str, value: str, rows: str) -> Iterator[Finding]:
        label = _label(table, column)
        if not (nulls := self._count(f"{rows} AND {value} IS NULL")):
            self.passed.append(f"{label} holds no NULL.")
            return
        problem = f"{label} is to be NOT NULL, but would be NULL in {counted(nulls, 'row')}."
        yield from self._loss("nulls", table, column, problem, "Give them a value first")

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
        if not is_about_data(error):
            raise error
        self.warnings.append(Finding(f"probe.skipped:{label}", f"{label} was not probed: {error}"))

    def _count(self, rows: str) -> int:
        return int(self._target.query(f"SELECT count(*) FROM {rows}")[0][0])


def _label(table: TableName, column: str) -> str:
    return f"{TableName(table.name, table.schema)}.{column}"
