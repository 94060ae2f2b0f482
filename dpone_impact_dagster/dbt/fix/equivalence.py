"""Proof that a mended query, after the migration, means what the old one meant before it.

sqlglot resolves every name and star of each against its own schema. Each column is then known only
by its source and its position, which a rename leaves alone, and the two must be the same text.
"""

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, find_all_in_scope, traverse_scope

from dpone_impact_dagster.dbt.fix.edits import Unsafe
from dpone_impact_dagster.dbt.fix.statement import Statement, sources_of, visible_from
from dpone_impact_dagster.lineage.sql.relations import UNLISTED

_THE_REST = "dpone_impact_unlisted"


def require_the_same(old: Statement, mended: Statement) -> None:
    """It takes both statements apart."""
    if len(old.tables) != len(mended.tables):
        raise Unsafe("the edit would change what it reads")
    before, after, renamed = [], [], set[str]()
    for table in old.tables:
        columns, renames = _columns(old, table), old.renames_of(table)
        new = renames.columns if renames else {}
        before.append(columns)
        after.append([new.get(column, column).lower() for column in columns])
        renamed |= {*new, *map(str.lower, new.values())}
    try:
        is_same = _meaning(old, before, renamed) == _meaning(mended, after, renamed)
    except SqlglotError:
        raise Unsafe("its names cannot all be resolved") from None
    if not is_same:
        raise Unsafe("editing the names in place would change what it means")


def _columns(statement: Statement, table: exp.Table) -> list[str]:
    """Where nothing lists them, a table has at least the columns that the query takes from it."""
    columns = [column.lower() for column in statement.columns_of(table)]
    if UNLISTED in columns:
        is_alone = len({one.sql() for one in statement.tables}) == 1
        renames = statement.renames_of(table)
        to_come = {new.lower() for new in renames.columns.values()} if renames else set()
        columns += [
            column.name
            for column in statement.tree.find_all(exp.Column)
            if (is_alone or column.table == table.alias_or_name) and column.name not in to_come
        ]
    return list(dict.fromkeys(_THE_REST if name in (UNLISTED, "") else name for name in columns))


def _meaning(
    statement: Statement, columns: list[list[str]], renamed: set[str]
) -> tuple[list[str], str]:
    schema = {}
    for number, (table, names) in enumerate(zip(statement.tables, columns, strict=True)):
        if isinstance(table.this, exp.Identifier):
            schema[f"t{number}"] = names
            if not table.alias:
                table.set("alias", exp.TableAlias(this=exp.to_identifier(table.name)))
            for part, value in (("catalog", None), ("db", None), ("this", f"t{number}")):
                table.set(part, value and exp.to_identifier(value))
    for name in statement.tree.find_all(exp.Identifier):
        name.set("quoted", False)
    for node in statement.tree.find_all(exp.Coalesce):
        node.meta["authored"] = True
    tree = qualify(
        statement.tree,
        schema={table: dict.fromkeys(names, "unknown") for table, names in schema.items()},
        dialect="clickhouse" if statement.dialect.engine == "clickhouse" else "duckdb",
        validate_qualify_columns=False,
        quote_identifiers=False,
    )
    # sqlglot spells a USING column as a COALESCE, which in an inner or left join is its first.
    for node in list(tree.find_all(exp.Coalesce)):
        if not node.meta.get("authored") and isinstance(node.this, exp.Column):
            node.replace(node.this)
    scopes = traverse_scope(tree)
    outputs = [name for root in scopes[-1:] for name in _outputs(root)]
    positions = [
        (column, _position(column, scope, schema))
        for scope in scopes
        for column in find_all_in_scope(scope.expression, exp.Column)
    ]
    for column, position in positions:
        if position is not None:
            column.set("this", exp.to_identifier(f"#{position}"))
        elif column.name in renamed or column.is_star:
            raise Unsafe(f"what {column.name} stands for is unclear; run `dbt docs generate`")
    for scope in scopes:
        if isinstance(select := scope.expression, exp.Select):
            select.set("expressions", [item.unalias() for item in select.expressions])
    return outputs, tree.sql(comments=False)


def _position(column: exp.Column, scope: Scope, schema: dict[str, list[str]]) -> int | None:
    names: list[str] = []
    if not column.table:
        is_late = column.find_ancestor(exp.Order, exp.Distinct, exp.Select) is not scope.expression
        names = _outputs(scope) if is_late else []
    for outer in visible_from(scope):
        if column.table and (source := sources_of(outer).get(column.table)):
            names = _outputs(source) if isinstance(source, Scope) else schema.get(source.name, [])
            break
    return names.index(column.name) if names.count(column.name) == 1 else None


def _outputs(scope: Scope) -> list[str]:
    query = scope.expression
    return list(
        scope.outer_columns or (query.named_selects if isinstance(query, exp.Query) else ())
    )
