"""Who reads which columns, from `pg_stat_statements`. No query's text is kept."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from dpone_impact_dagster.lineage.logged import LoggedReads
from dpone_impact_dagster.model.snapshots import QueryLogReader, TableRead
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.targets.errors import SqlError
from dpone_impact_dagster.targets.target import Target

_SCHEMA = """
    SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'pg_stat_statements'
"""
_STATEMENTS = r"""
    SELECT pg_get_userbyid(userid), query, calls FROM {schema}.pg_stat_statements
    WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND query ~* '\mselect\M' AND query !~* '^\s*(create|alter|explain|do)\M'
"""
_MAY_READ = "SELECT pg_has_role('pg_read_all_stats', 'USAGE')"


def logged_readers(target: Target, tables: Sequence[TableRead]) -> tuple[QueryLogReader, ...]:
    """Raises `SqlError` where the log cannot be read, which is not the same as an empty one."""
    if not (installed := target.query(_SCHEMA)):
        raise SqlError("the extension pg_stat_statements is not installed in this database")
    if not target.query(_MAY_READ)[0][0]:
        raise SqlError("other roles' queries are hidden from a role without pg_read_all_stats")
    reads = LoggedReads(tables, "postgres")
    calls: Counter[tuple[str, TableName]] = Counter()
    columns: dict[tuple[str, TableName], set[str]] = defaultdict(set)
    for user, sql, times in target.query(_STATEMENTS.format(schema=installed[0][0])):
        for read in reads.of(sql):
            calls[user, read.table] += times
            columns[user, read.table].update(read.columns)
    return tuple(
        QueryLogReader(
            user=user, read=TableRead(table, tuple(sorted(columns[user, table]))), queries=count
        )
        for (user, table), count in sorted(calls.items())
    )
