"""Bringing a baseline up to date with the migrations that have run since it was taken."""

from collections.abc import Iterable

from msgspec.structs import replace

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes import parse_statement
from dpone_impact_dagster.changes.steps import words_in
from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.dialects.types import Kind
from dpone_impact_dagster.drift.catalogs import Tables
from dpone_impact_dagster.model.drift import KnownColumn, KnownTable
from dpone_impact_dagster.model.tables import EVERY_TABLE, TableName


class _Declared(KnownColumn, frozen=True):
    """Its type is spelt as in a statement, which may not be how the catalog spells it."""


def explained(known: Tables, statements: Iterable[str], now: Tables, dialect: Dialect) -> Tables:
    """What the statements leave of `known`. Where they do not say, `now` is taken at its word."""
    replay = _Replay(known, now, dialect)
    for sql in statements:
        for action in parse_statement(sql, dialect):
            replay.follow(action, sql)
    return replay.result()


class _Replay:
    def __init__(self, known: Tables, now: Tables, dialect: Dialect) -> None:
        self._tables, self._now, self._dialect = dict(known), now, dialect
        self._touched: set[TableName] = set()
        self._unsure: set[TableName] = set()
        self._cascaded = False

    def follow(self, action: act.Action, sql: str) -> None:
        self._cascaded |= getattr(action, "cascade", False)
        # A block may have skipped any of its statements.
        if isinstance(action, act.Unknown) or sql[:2].upper() == "DO":
            # Quotes are taken off, so that the names in a function's body or dynamic SQL count.
            words = words_in(sql.translate({ord("'"): " ", ord("$"): " "}), self._dialect)
            self._unsure |= {t for t in (*self._tables, *self._now) if t.name.casefold() in words}
        elif isinstance(action, act.CreateTable):
            self._create(action)
        elif isinstance(action, act.TableAction):
            meant = self._meant(action.table)
            if len(meant) > 1 and not isinstance(action, act.Insert | act.Update | act.Delete):
                self._unsure.update(meant)
            elif meant:
                self._change(self._tables[meant[0]], action)
            if isinstance(action, act.RenameTable) and len(meant) != 1:
                self._unsure.update(name for name in self._now if name.may_be(action.to))

    def result(self) -> Tables:
        tables = {
            name: self._settled(known)
            for name, known in self._tables.items()
            if name not in self._unsure
            and not (known.is_view and self._cascaded and name not in self._now)
        }
        return tables | {name: self._now[name] for name in self._unsure & self._now.keys()}

    def _meant(self, name: TableName) -> list[TableName]:
        return [known for known in self._tables if known.may_be(name)]

    def _create(self, action: act.CreateTable) -> None:
        if action.temporary or action.table.name == EVERY_TABLE:
            return
        places = [name for name in {*self._tables, *self._now} if name.may_be(action.table)]
        if not action.replace:
            places = [p for p in places if p not in self._tables or self._tables[p].is_new]
        columns = tuple(_Declared(column.name, column.type) for column in action.columns)
        if len(places) == 1 and columns and not any(map(_is_nested, action.columns)):
            self._tables[places[0]] = KnownTable(places[0], columns, action.kind != "table")
            self._touched.add(places[0])
        else:
            self._unsure.update(places)

    def _change(self, known: KnownTable, action: act.TableAction) -> None:
        name = known.table
        columns = {column.name.casefold(): column for column in known.columns}
        match action:
            case act.DropTable():
                del self._tables[name]
                return
            case act.RenameTable(to=to):
                self._move(known, TableName(to.name, to.schema or name.schema))
                return
            case act.ExchangeTables(other=other):
                self._unsure.update((name, *self._meant(other)))
            case act.AddColumn(column=added) if _is_nested(added):
                self._unsure.add(name)
            case act.AddColumn(column=added):
                if (there := columns.get(added.name.casefold())) is None or there.is_new:
                    columns[added.name.casefold()] = _Declared(added.name, added.type)
            case act.DropColumn(column=dropped):
                # ClickHouse keeps a nested column as one for each of its parts.
                gone = dropped.casefold()
                columns = {k: c for k, c in columns.items() if gone not in (k, k.partition(".")[0])}
                if action.cascade:  # It takes the generated columns that need it.
                    self._unsure.add(name)
            case act.RenameColumn(column=old, to=new) if old.casefold() in columns:
                columns[new.casefold()] = replace(columns.pop(old.casefold()), name=new)
            case act.ChangeType(column=column, type=type_) if column.casefold() in columns:
                columns[column.casefold()] = _Declared(column, type_)
            case act.Alteration(rule="detach_table" | "detach_partition" | "attach_partition"):
                self._unsure.update(self._meant(action.other) if action.other else [name])
            case act.Insert() | act.Update() | act.Delete() | act.Truncate():
                return
        self._tables[name] = replace(known, columns=tuple(columns.values()))
        self._touched.add(name)

    def _move(self, known: KnownTable, to: TableName) -> None:
        to = next((name for name in self._now if name.may_be(to)), to)
        del self._tables[known.table]
        self._tables[to] = replace(known, table=to)
        for marked in (self._touched, self._unsure):
            if known.table in marked:
                marked.add(to)

    def _settled(self, known: KnownTable) -> KnownTable:
        now = self._now.get(known.table)
        if now and known.is_view and self._touched and self._dialect.engine == "duckdb":
            # There a view's columns follow those of its tables.
            return replace(now, is_new=known.is_new)
        if known.table not in self._touched:
            return known
        present = {column.name.casefold(): column for column in (now.columns if now else ())}
        columns = (self._as_stored(c, present.get(c.name.casefold())) for c in known.columns)
        return replace(known, columns=tuple(columns))

    def _as_stored(self, column: KnownColumn, found: KnownColumn | None) -> KnownColumn:
        if not isinstance(column, _Declared):
            return replace(column, name=found.name, nullable=found.nullable) if found else column
        if found is None:
            return KnownColumn(column.name, column.type)
        kinds = {self._dialect.stored_type(one.type).kind for one in (column, found)}
        is_as_declared = len(kinds) == 1 or Kind.OTHER in kinds or not column.type
        return found if is_as_declared else replace(found, type=column.type)


def _is_nested(column: act.ColumnDefinition) -> bool:
    return column.type.startswith("Nested")
