"""Mending a query where it names the table."""

from collections.abc import Iterator

from sqlglot import exp

from dpone_impact_dagster.dbt.fix.edits import Edit, Unsafe
from dpone_impact_dagster.dbt.fix.renames import mentions, spelt
from dpone_impact_dagster.dbt.fix.statement import Statement, span

# What only a stored table has.
_OF_A_TABLE = ("prewhere", "final", "rowid", "ctid", "xmin", "tableoid", "_part", "_partition_id")


def under_old_names(statement: Statement) -> Iterator[Edit]:
    """The last resort: read the table through a subquery that gives each column its old name."""
    for table in statement.tables:
        if not ((renames := statement.renames_of(table)) and renames.columns):
            continue
        _require_plain(table, statement)
        start, end = span(table.parts[0])[0], span(table.this)[1]
        if statement.stars_can_rename:
            items = statement.renaming_star(renames.columns)
        else:
            items = statement.column_list(statement.columns_of(table), renames.columns, "", start)
        yield Edit(
            start, start, f"({statement.keyword('select')} {items} {statement.keyword('from')} "
        )
        yield Edit(end, end, ")" + ("" if table.alias else _own_alias(table, statement)))


def under_old_alias(statement: Statement, spelt_out: set[int]) -> Iterator[Edit]:
    """For a renamed table. `spelt_out` has the ends of the names that no `source` call writes."""
    for table in statement.tables:
        if not ((renames := statement.renames_of(table)) and renames.new_table):
            continue
        start, end = span(table.this)
        users = [
            column
            for column in statement.tree.find_all(exp.Column)
            if (column.table or column.name) == table.name
        ]
        if any(column.db for column in users):
            raise Unsafe("it names a column with its table's schema")
        if end in spelt_out:
            yield Edit(start, end, spelt(renames.new_table, statement.dialect))
        if users and not table.alias:
            yield Edit(end, end, _own_alias(table, statement))


def _own_alias(table: exp.Table, statement: Statement) -> str:
    stored = statement.dialect.fold(table.this.meta["written"], quoted=table.this.quoted)
    return f" {statement.keyword('as')} {spelt(stored, statement.dialect)}"


def _require_plain(table: exp.Table, statement: Statement) -> None:
    extras = {key for key, on in table.args.items() if on} - {"this", "db", "catalog", "alias"}
    names = " ".join(column.name for column in statement.tree.find_all(exp.Column))
    if extras or statement.tree.find(exp.Final, exp.PreWhere) or mentions(names, *_OF_A_TABLE):
        raise Unsafe("it reads the table in a way that a subquery cannot stand in for")
    if any(column.db for column in statement.tree.find_all(exp.Column)):
        raise Unsafe("it names a column with its table's schema")
    select = table.parent_select
    if statement.dialect.engine == "postgres" and select and _leans_on_a_key(select):
        raise Unsafe("its GROUP BY relies on the table's primary key")


def _leans_on_a_key(select: exp.Select) -> bool:
    """PostgreSQL lets a query that groups by a table's key select that table's other columns."""
    if not (group := select.args.get("group")):
        return False
    items, grouped = select.expressions, set()
    for key in group.expressions:
        is_position = key.is_int and 0 < int(key.name) <= len(items)
        meant = (
            [items[int(key.name) - 1]] if is_position else [i for i in items if i.alias == key.name]
        )
        grouped |= {column.name for one in (key, *meant) for column in one.find_all(exp.Column)}
    return any(item.is_star for item in items) or any(
        column.name not in grouped and not column.find_ancestor(exp.AggFunc, exp.Filter)
        for item in items
        for column in item.find_all(exp.Column)
    )
