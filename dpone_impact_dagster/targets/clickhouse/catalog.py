"""Reading ClickHouse's system tables."""

import re
from collections.abc import Sequence

from dpone_impact_dagster.dialects import is_nullable_type
from dpone_impact_dagster.dialects.printed import NAME, QUOTED, split_outside, unquoted
from dpone_impact_dagster.model.ids import fingerprint, short
from dpone_impact_dagster.model.snapshots import (
    COMPLETE,
    Dependent,
    Relation,
    Routine,
    Snapshot,
    TableRead,
)
from dpone_impact_dagster.model.tables import EVERY_TABLE, Column, TableName, TableShape
from dpone_impact_dagster.targets.catalog import (
    columns_from,
    dependent_id,
    in_order,
    size,
    tables_from,
)
from dpone_impact_dagster.targets.target import LEDGER_SCHEMA, TableState, Target

USERS_OWN = (
    f"database NOT IN ('', 'system', 'information_schema', 'INFORMATION_SCHEMA', '{LEDGER_SCHEMA}')"
)

_NO_UUID = "00000000-0000-0000-0000-000000000000"
_NODE_TYPES = {"View": "view", "MaterializedView": "materialized_view", "Dictionary": "dictionary"}
_PROXIES = {"Distributed": "distributed_table", "Merge": "merge_table", "Buffer": "buffer_table"}


def where(target: Target, table: TableName) -> str:
    literal = target.dialect.literal
    name = "" if table.name == EVERY_TABLE else f" AND table = {literal(table.name)}"
    return f"database = {literal(table.schema)}{name}"


def read_shape(target: Target, table: TableName) -> TableShape | None:
    here = where(target, table)
    found = target.query(
        "SELECT engine, engine_full, sorting_key, primary_key, partition_key"
        f" FROM system.tables WHERE {here}"
    )
    if not found or table.name == EVERY_TABLE:
        return None
    engine, layout, order_by, primary_key, partition_by = found[0]
    columns = target.query(f"SELECT name, type FROM system.columns WHERE {here} ORDER BY position")
    layout, *settings = split_outside(layout, " SETTINGS ") or [""]
    _, *ttl = split_outside(layout, " TTL ") or [""]
    pairs = [item.partition(" = ") for text in settings for item in split_outside(text, ",")]
    return TableShape(
        columns=tuple(Column(name, type_, is_nullable_type(type_)) for name, type_ in columns),
        engine=engine,
        order_by=tuple(split_outside(order_by, ",")),
        primary_key=tuple(split_outside(primary_key, ",")),
        partition_by=partition_by or None,
        ttl=ttl[0] if ttl else None,
        settings={name: value.strip("'") for name, _, value in pairs},
    )


def computed_columns(target: Target, table: TableName) -> list[str]:
    rows = target.query(
        f"SELECT name FROM system.columns WHERE {where(target, table)}"
        " AND default_kind IN ('MATERIALIZED', 'ALIAS', 'EPHEMERAL')"
    )
    return [name for (name,) in rows]


def read_state(target: Target, table: TableName) -> TableState | None:
    here = where(target, table)
    if table.name == EVERY_TABLE:
        name = target.dialect.literal(table.schema)
        found = target.query(f"SELECT toString(uuid) FROM system.databases WHERE name = {name}")
        return TableState(identity=found[0][0], definition="database") if found else None
    found = target.query(
        "SELECT toString(uuid), create_table_query, engine, notEmpty(dependencies_table)"
        f" FROM system.tables WHERE {here}"
    )
    if not found:
        return None
    identity, definition, engine, feeds_views = found[0]
    contents, parts, mutations = None, [], []
    if engine.endswith("MergeTree"):
        # Merges change part names, but neither the highest block number nor, mostly, the rows.
        parts = target.query(
            "SELECT partition_id, max(greatest(max_block_number, data_version)), sum(rows)"
            f" FROM system.parts WHERE {here} AND active AND rows > 0 GROUP BY 1 ORDER BY 1"
        )
        contents = short(fingerprint(parts)) if parts else ""
        mutations = target.query(f"SELECT mutation_id, command FROM system.mutations WHERE {here}")
    return TableState(
        identity="" if identity == _NO_UUID else identity,
        definition=short(fingerprint(definition)),
        contents=contents,
        blocks={partition: block for partition, block, _ in parts},
        mutations=dict(mutations),
        feeds_views=bool(feeds_views),
    )


def unfinished_mutations(
    target: Target, tables: Sequence[TableName]
) -> list[tuple[TableName, str, str]]:
    if not tables:
        return []
    rows = target.query(
        "SELECT database, table, mutation_id, latest_fail_reason FROM system.mutations"
        f" WHERE NOT is_done AND ({_any_of(target, tables)})"
    )
    return [(TableName(name, database), id_, failure) for database, name, id_, failure in rows]


def replicated(target: Target, tables: Sequence[TableName]) -> list[str]:
    if not tables:
        return []
    databases = ", ".join(target.dialect.literal(table.schema) for table in tables)
    spreads = "match(engine, '^(Replicated|Shared)')"
    rows = target.query(
        "SELECT concat(database, '.', name), engine FROM system.tables"
        f" WHERE {spreads} AND ({_any_of(target, tables)}) UNION ALL"
        f" SELECT name, engine FROM system.databases WHERE {spreads} AND name IN ({databases})"
    )
    return sorted(f"{name} is {engine}" for name, engine in rows)


def _any_of(target: Target, tables: Sequence[TableName]) -> str:
    return " OR ".join(f"({where(target, table)})" for table in tables)


def read_snapshot(target: Target) -> Snapshot:
    typed = columns_from(
        (database, table, name, type_, is_nullable_type(type_))
        for database, table, name, type_ in target.query(
            f"SELECT database, table, name, type FROM system.columns WHERE {USERS_OWN}"
            " AND NOT startsWith(table, '.') ORDER BY position"
        )
    )
    tables = tables_from(typed)
    columns = {read.table: read.columns for read in tables}
    rows = target.query(
        "SELECT database, name, engine, engine_full, as_select, create_table_query"
        f" FROM system.tables WHERE {USERS_OWN} AND NOT startsWith(name, '.')"
        " ORDER BY database, name"
    )
    relations, dependents = [], []
    for database, name, engine, layout, select, definition in rows:
        table, has_ttl = TableName(name, database), " TTL " in re.sub(QUOTED, "", definition)
        relations.append(
            Relation(table=table, kind=engine, columns=typed.get(table, ()), has_ttl=has_ttl)
        )
        if engine in _NODE_TYPES:
            dependents.append(_dependent(table, engine, select, definition, columns.get(table, ())))
        elif engine in _PROXIES:
            dependents.append(_proxy(target, table, engine, layout, columns))
    # Other engines would ask a remote server, or report a buffer that is always moving.
    sizes = target.query(
        "SELECT database, name, total_rows, total_bytes FROM system.tables"
        f" WHERE {USERS_OWN} AND endsWith(engine, 'MergeTree') ORDER BY database, name"
    )
    return Snapshot(
        schema_version=COMPLETE,
        engine="clickhouse",
        tables=tables,
        dependents=in_order(dependents),
        relations=tuple(relations),
        sizes=tuple(
            size(TableName(name, database), *amounts) for database, name, *amounts in sizes
        ),
        routines=tuple(
            Routine(name=TableName(name), body=definition.partition(" AS ")[2])
            for name, definition in target.query(
                "SELECT name, create_query FROM system.functions"
                " WHERE create_query != '' ORDER BY name"
            )
        ),
    )


def _proxy(
    target: Target,
    table: TableName,
    engine: str,
    layout: str,
    columns: dict[TableName, tuple[str, ...]],
) -> Dependent:
    """A table with no rows of its own: each column is its namesake in the tables behind it."""
    call = split_outside(layout, " SETTINGS ")[0]
    arguments = split_outside(call[call.find("(") + 1 : call.rfind(")")], ",")
    if engine == "Merge":
        behind = [one for one in _merged(target, table, *arguments[-2:]) if one != table]
    else:
        database, name = map(unquoted, arguments[1:3] if engine == "Distributed" else arguments[:2])
        # With no database, a Distributed table takes each shard's default one.
        behind = [TableName(name, database)] if name else []
    return Dependent(
        id=dependent_id(table),
        node_type=_PROXIES[engine],
        table=table,
        column_lineage={
            column: tuple(TableRead(one, (column,)) for one in behind)
            for column in columns.get(table, ())
        },
    )


def _merged(target: Target, table: TableName, *arguments: str) -> list[TableName]:
    """The server matches the patterns of a Merge table, since its syntax is not Python's."""
    literal = target.dialect.literal
    *database, pattern = arguments
    if database and (regexp := re.fullmatch(r"REGEXP\((.*)\)", database[0], re.DOTALL)):
        place = f"match(database, {literal(unquoted(regexp[1]))})"
    else:
        place = f"database = {literal(''.join(map(unquoted, database)) or table.schema)}"
    rows = target.query(
        f"SELECT name, database FROM system.tables WHERE {USERS_OWN} AND {place}"
        f" AND match(name, {literal(unquoted(pattern))}) ORDER BY database, name"
    )
    return [TableName(*row) for row in rows]


def _dependent(
    table: TableName, engine: str, select: str | None, definition: str, columns: tuple[str, ...]
) -> Dependent:
    writes, reads = None, []
    if engine == "MaterializedView":
        head = split_outside(definition, " AS ")[0]
        if match := re.search(rf"^(?:{QUOTED}|[^'`(])*? TO ({NAME})\.({NAME})", head):
            writes = TableName(unquoted(match[2]), unquoted(match[1]))
    elif engine == "Dictionary":
        source = definition.partition(" SOURCE(CLICKHOUSE(")[2]
        options = {
            key: unquoted(value)
            for key, value in re.findall(rf"(\w+) ({QUOTED}|\w+)", source.split(")) L")[0])
        }
        select = options.get("QUERY")
        if "TABLE" in options:
            parent = TableName(options["TABLE"], options.get("DB") or table.schema)
            # An expression or a filter can name any column.
            plain = "WHERE" not in options and " EXPRESSION " not in definition
            reads = [TableRead(parent, columns if plain else ())]
    return Dependent(
        id=dependent_id(table),
        node_type=_NODE_TYPES[engine],
        table=table,
        writes=writes,
        sql=select or None,
        reads=tuple(reads),
    )
