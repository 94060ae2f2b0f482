"""Who reads which columns, from `system.query_log`. No query's text is kept."""

import re
from collections.abc import Sequence

from dpone_impact_dagster.dialects.printed import NAME, unquoted
from dpone_impact_dagster.model.snapshots import QueryLogReader, TableRead
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.targets.target import Target

QUERY_LOG_DAYS = 30


def logged_readers(target: Target, tables: Sequence[TableRead]) -> tuple[QueryLogReader, ...]:
    columns = {read.table: read.columns for read in tables}
    if not target.query("EXISTS TABLE system.query_log")[0][0]:
        return ()
    rows = target.query(
        "SELECT user, arrayJoin(tables) AS read, count(), groupUniqArrayArray(columns)"
        f" FROM system.query_log WHERE event_date >= today() - {QUERY_LOG_DAYS}"
        " AND type = 'QueryFinish' AND query_kind = 'Select'"
        " AND NOT startsWith(http_user_agent, 'dpone-impact') GROUP BY user, read ORDER BY ALL"
    )
    readers = []
    for user, name, queries, logged in rows:
        table = TableName(*reversed(_parts(name)[:2]))
        if table in columns:
            # A part of a column is logged under a longer name, such as `notes.size`.
            used = {".".join(_parts(c)[2:]) + "." for c in logged if c.startswith(name + ".")}
            read = [c for c in columns[table] if any(u.startswith(c + ".") for u in used)]
            readers.append(
                QueryLogReader(user=user, read=TableRead(table, tuple(read)), queries=queries)
            )
    return tuple(readers)


def _parts(dotted: str) -> list[str]:
    return [unquoted(part) for part in re.findall(NAME, dotted)]
