"""Learning what became of a statement that the server did not confirm."""

import math
from collections.abc import Callable
from contextlib import suppress

from dpone_impact_dagster.targets.clickhouse.lock import STATEMENT_ID
from dpone_impact_dagster.targets.errors import SqlError
from dpone_impact_dagster.targets.target import Row, poll

Query = Callable[[str], list[Row]]

# Twice the default flush_interval_milliseconds of the query log.
LOG_FLUSH_SECONDS = 15.0
_QUEUE = "system.distributed_ddl_queue"
_UNFINISHED = "ifNull(toString(status), '') NOT IN ('Finished', 'Removing')"


def finished_on_cluster(query: Query, query_id: str, seconds: float) -> bool:
    """Wait for an ON CLUSTER statement. True only if the queue shows success on every host."""
    tally = (
        f"SELECT count(), countIf({_UNFINISHED}), countIf(ifNull(exception_code, 0) != 0)"
        f" FROM {_QUEUE} WHERE settings['log_comment'] = '{query_id}'"
    )
    with suppress(SqlError):
        poll(lambda: not query(tally)[0][1], seconds or math.inf)
        [(hosts, unfinished, failed)] = query(tally)
        return bool(hosts) and not unfinished and not failed
    return False


def has_queued_statements(query: Query) -> bool:
    """False also where there is no queue to read, so this proves nothing."""
    ours = f"startsWith(settings['log_comment'], '{STATEMENT_ID}')"
    with suppress(SqlError):
        return bool(query(f"SELECT 1 FROM {_QUEUE} WHERE {ours} AND {_UNFINISHED} LIMIT 1"))
    return False


def finished_on_server(query: Query, query_id: str, seconds: float) -> bool:
    """Wait for a statement whose answer a proxy gave up on. True only if its success is logged."""
    running = f"SELECT 1 FROM system.processes WHERE query_id = '{query_id}'"
    ended = (
        "SELECT toString(type) FROM system.query_log WHERE event_date >= yesterday()"
        f" AND query_id = '{query_id}' AND type != 'QueryStart'"
    )
    with suppress(SqlError):
        if poll(lambda: not query(running), seconds or math.inf):
            poll(lambda: bool(query(ended)), LOG_FLUSH_SECONDS)
            return query(ended) == [("QueryFinish",)]
    return False
