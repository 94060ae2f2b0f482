"""Noticing a pooler that hands one backend to several clients.

Behind one, two appliers can hold the same advisory lock, and a SET stays for the next client.
"""

from collections.abc import Callable
from contextlib import closing

import psycopg

from dpone_impact_dagster.targets.target import Row

Session = psycopg.Connection[Row]
_ROUNDS = 10


def backend_of(session: Session) -> int:
    [(pid,)] = session.execute("SELECT pg_catalog.pg_backend_pid()").fetchall()
    return int(pid)


def shares_backends(session: Session, connect: Callable[[], Session]) -> bool:
    """It only reads, and leaves nothing on any backend."""
    ours = backend_of(session)
    if ours == session.info.backend_pid:  # a pooler makes that number up
        return False
    # In session mode the backend stays ours alone. Otherwise a pool that reuses the latest backend
    # gives ours to the other client, and one that takes turns gives us another.
    with closing(connect()) as other:
        for _ in range(_ROUNDS):
            with other.transaction():
                if backend_of(other) == ours:
                    return True
            if {backend_of(session), backend_of(session)} != {ours}:
                return True
    return False
