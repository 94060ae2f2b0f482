"""PostgreSQL's tables, and all that hangs on them."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import compress
from typing import Any, Literal, get_args

from dpone_impact_dagster.model.snapshots import (
    COMPLETE,
    Binding,
    Dependent,
    ForeignKey,
    Grant,
    Index,
    KeyAction,
    NotNullCheck,
    Publication,
    Relation,
    Routine,
    Rule,
    Snapshot,
    TableRead,
    Trigger,
    Write,
)
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.targets.catalog import (
    columns_from,
    dependent_id,
    foreign_key,
    in_order,
    size,
    tables_from,
)
from dpone_impact_dagster.targets.postgres import catalog_queries as queries
from dpone_impact_dagster.targets.target import Target

_KINDS = {"r": "table", "p": "partitioned", "f": "foreign", "v": "view", "m": "materialized_view"}
_IDENTITIES: dict[str, Literal["default", "index", "full", "nothing"]] = {
    "d": "default",
    "i": "index",
    "f": "full",
    "n": "nothing",
}
_KEY_ACTIONS: dict[str, KeyAction] = {"c": "cascade", "n": "set null", "d": "set default"}
_ROUTINES: dict[str, Literal["procedure", "aggregate"]] = {"p": "procedure", "a": "aggregate"}
_VOLATILITIES: dict[str, Literal["immutable", "stable"]] = {"i": "immutable", "s": "stable"}
_TRIGGER_BITS: dict[Write, int] = {"insert": 4, "update": 16, "delete": 8, "truncate": 32}
_RULE_EVENTS: dict[str, Write] = {"2": "update", "3": "insert", "4": "delete"}
_PARSED_BODIES_SINCE = 140000


def read_snapshot(target: Target) -> Snapshot:
    with target.transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"):
        # With no search path, a view's SQL spells out the schema of every table.
        target.execute("SET LOCAL search_path = pg_catalog")
        # Compiling these queries would take longer than running them.
        target.execute("SET LOCAL jit = off")
        return _Catalog(target).snapshot()


class _Catalog:
    def __init__(self, target: Target) -> None:
        self._query = target.query
        [(self._database, self._version)] = target.query(
            "SELECT current_database(), current_setting('server_version_num')::int"
        )
        self._tables: dict[int, TableName] = {}
        self._roles: dict[TableName, str] = {}
        for oid, schema, name, _, role in target.query(queries.RELATIONS):
            self._tables[oid] = self._named(schema, name)
            self._roles[self._tables[oid]] = role
        self._columns = columns_from(target.query(queries.COLUMNS), self._database)

    def snapshot(self) -> Snapshot:
        keys = tuple(self._foreign_keys())
        referring = (foreign_key(key, self._roles[key.table]) for key in keys)
        return Snapshot(
            schema_version=COMPLETE,
            engine="postgres",
            tables=tables_from(self._columns),
            dependents=in_order([*self._views(), *referring]),
            relations=tuple(self._relations()),
            sizes=tuple(size(*row) for row in self._by_table(queries.SIZES)),
            indexes=tuple(self._indexes()),
            foreign_keys=keys,
            not_null_checks=tuple(
                NotNullCheck(name=name, table=table, column=column, valid=valid)
                for table, name, column, valid in self._by_table(queries.NOT_NULL_CHECKS)
            ),
            checked_domains=tuple(name for (name,) in self._query(queries.CHECKED_DOMAINS)),
            routines=tuple(self._routines()),
            triggers=tuple(self._triggers()),
            event_triggers=tuple(self._named(*row) for row in self._query(queries.EVENT_TRIGGERS)),
            rules=tuple(
                Rule(name=name, table=table, event=_RULE_EVENTS[event], definition=definition)
                for table, name, event, definition in self._by_table(queries.RULES)
            ),
            publications=tuple(self._publications()),
            grants=tuple(
                Grant(table=table, role=role, privileges=tuple(privileges))
                for table, role, privileges in self._by_table(queries.GRANTS)
            ),
            bindings=tuple(self._bindings()),
        )

    def _named(self, schema: str, name: str) -> TableName:
        return TableName(name, schema, self._database)

    def _by_table(self, sql: str) -> list[tuple[Any, ...]]:
        """The rows with a table's name for the oid that they start with, in its order."""
        rows = ((self._tables[oid], *rest) for oid, *rest in self._query(sql))
        return sorted(rows, key=lambda row: row[0])

    def _views(self) -> Iterator[Dependent]:
        for table, kind, sql in self._by_table(queries.VIEWS):
            yield Dependent(
                id=dependent_id(table),
                node_type=_KINDS[kind],
                owner=self._roles[table],
                table=table,
                sql=sql.strip().removesuffix(";"),
            )

    def _relations(self) -> Iterator[Relation]:
        calls = defaultdict(list)
        for table, schema, name in self._by_table(queries.CALLS):
            calls[table].append(self._named(schema, name))
        for table, kind, identity, parents in self._by_table(queries.TRAITS):
            yield Relation(
                table=table,
                kind=_KINDS[kind],
                columns=self._columns.get(table, ()),
                parents=tuple(self._tables[oid] for oid in parents if oid in self._tables),
                replica_identity=_IDENTITIES[identity] if kind in "rp" else "default",
                calls=tuple(calls[table]),
            )

    def _indexes(self) -> Iterator[Index]:
        for table, name, columns, unique, primary, identity in self._by_table(queries.INDEXES):
            yield Index(
                name=name,
                table=table,
                columns=tuple(columns),
                unique=unique,
                primary=primary,
                replica_identity=identity,
            )

    def _foreign_keys(self) -> Iterator[ForeignKey]:
        for table, name, own, parent, theirs, delete, update in self._by_table(
            queries.FOREIGN_KEYS
        ):
            yield ForeignKey(
                name=name,
                table=table,
                columns=tuple(own),
                references=TableRead(self._tables[parent], tuple(theirs)),
                on_delete=_KEY_ACTIONS.get(delete, "refuse"),
                on_update=_KEY_ACTIONS.get(update, "refuse"),
            )

    def _routines(self) -> Iterator[Routine]:
        parsed = "pg_get_function_sqlbody(p.oid)" if self._version >= _PARSED_BODIES_SINCE else "''"
        for row in self._query(queries.ROUTINES.format(parsed_body=parsed)):
            schema, name, arguments, kind, language, body, volatility, parameters, extension = row
            yield Routine(
                name=self._named(schema, name),
                arguments=arguments,
                kind=_ROUTINES.get(kind, "function"),
                language=language,
                body=body or "",
                volatility=_VOLATILITIES.get(volatility, "volatile"),
                parameters=tuple(parameters),
                extension=extension or "",
            )

    def _triggers(self) -> Iterator[Trigger]:
        for row in self._by_table(queries.TRIGGERS):
            table, name, bits, schema, function, arguments, transition_tables, enabled = row
            yield Trigger(
                name=name,
                table=table,
                events=tuple(event for event, bit in _TRIGGER_BITS.items() if bits & bit),
                function=self._named(schema, function),
                # Each argument ends in a zero byte.
                arguments=tuple(arguments.decode(errors="replace").split("\0")[:-1]),
                transition_tables=tuple(transition_tables),
                enabled=enabled,
            )

    def _publications(self) -> Iterator[Publication]:
        sent = defaultdict(list)
        for name, oid, columns in self._query(queries.PUBLISHED):
            sent[name].append(TableRead(self._tables[oid], tuple(columns or ())))
        for name, *sends in self._query(queries.PUBLICATIONS):
            events = tuple(compress(get_args(Write), sends))
            yield Publication(name=name, events=events, tables=tuple(sent[name]))

    def _bindings(self) -> Iterator[Binding]:
        for table, kind, name, schema, home, columns in self._by_table(queries.BINDINGS):
            place = self._named(schema, home) if home else None
            # Before version 16, a view is recorded as needing itself.
            if not (kind.endswith("view") and place == table):
                yield Binding(kind=kind, name=name, home=place, table=table, columns=tuple(columns))
