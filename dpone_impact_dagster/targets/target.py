"""What the applier needs from a database."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.model.errors import ImpactError, Refusal
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.snapshots import QueryLogReader, Snapshot, TableRead
from dpone_impact_dagster.model.tables import EVERY_TABLE, TableName, TableShape
from dpone_impact_dagster.targets.casts import CastChecks
from dpone_impact_dagster.targets.connection import Connection
from dpone_impact_dagster.targets.errors import SqlError

if TYPE_CHECKING:
    from dpone_impact_dagster.targets.witness import Witness

Row = tuple[Any, ...]

LEDGER_SCHEMA = "dpone_impact"


class TableState(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the catalog says of a table. Two of these show whether a statement ran in between."""

    # Stays with the data through a rename.
    identity: str = ""
    definition: str = ""
    # Differs once rows were written; None where the engine cannot tell.
    contents: str | None = None
    # Partition to the number of its latest write. Merges and TTL never raise it.
    blocks: dict[str, int] = {}
    # Id to command, for changes that the engine carries out in the background.
    mutations: dict[str, str] = {}
    # Name to whether it is valid.
    indexes: dict[str, bool] = {}
    # Rows written to it flow on into other tables.
    feeds_views: bool = False


class Move(NamedTuple):
    """Rows on their way into a side table. All but `side` is SQL."""

    source: str
    side: TableName
    columns: str
    # `columns`, and what else the side table has.
    values: str
    condition: str
    # What tells these rows from the others in the side table.
    batch: str


class Target(ABC):
    """An open database. An engine implements the five abstract methods; the rest are optional.

    A default that cannot check something refuses, and never answers that all is well.
    """

    # Whether DDL can commit together with a ledger row.
    transactional = True
    # What follows the column list when the ledger is created.
    ledger_options = ""
    cast_checks = CastChecks
    # How many rows the last `execute` wrote, where the engine says.
    row_count: int | None = None
    _kept_catalog: Callable[[], Snapshot] | None = None

    def __init__(self, connection: Connection, *, read_only: bool = False) -> None:
        self.connection = connection
        self.read_only = read_only
        self.dialect = dialect_for(connection.type)

    @abstractmethod
    def query(self, sql: str) -> list[Row]:
        """Raises `SqlError`, as `execute` does."""

    @abstractmethod
    def execute(self, sql: str) -> None:
        """Send one statement, as written and at most once."""

    @abstractmethod
    def shape(self, table: TableName) -> TableShape | None: ...

    @abstractmethod
    def lock(self, holder: str) -> AbstractContextManager[None]:
        """Keep every other applier out, or raise a transient `Refusal`."""

    @abstractmethod
    def close(self) -> None: ...

    def unlock(self) -> str:
        return "Nothing to unlock: this engine frees the lock when its holder ends."

    def check_lock(self) -> None:  # noqa: B027
        """Raise if the lock can be taken from a living holder, and was."""

    def stream(self, sql: str) -> Iterator[Row]:
        """The rows of a query that may be too large to hold."""
        return iter(self.query(sql))

    @contextmanager
    def transaction(self, begin: str = "BEGIN") -> Iterator[None]:
        self.execute(begin)
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            with suppress(SqlError):
                self.execute("ROLLBACK")
            raise

    def witness(self) -> "Witness | None":
        """Start watching the open transaction, if the engine can tell what one has done."""
        return None

    def atomic_if_able(self) -> AbstractContextManager[None]:
        return self.transaction() if self.transactional else nullcontext()

    def runs_alone(self, sql: str) -> bool:
        """Whether the statement is known not to work inside a transaction."""
        return False

    def shorten_lock_waits(self) -> None:  # noqa: B027
        """Until `reset_session`, give up on a table in use after one short try."""

    def may_run_later(self, sql: str) -> bool:
        """Whether other servers take the statement from a queue, whatever this one answered."""
        return False

    def sharded_cluster(self, table: TableName, statements: Sequence[str]) -> str | None:
        """The cluster on whose several shards the statements change the table."""
        return None

    def on_every_shard(self, table: TableName, statements: Sequence[str]) -> str:
        """What to write after FROM to read all the rows that the statements will change."""
        return self.dialect.quote_table(self.locate(table))

    def reset_session(self) -> None:  # noqa: B027
        """Forget what a migration left in the session: its schema, settings, temporary tables."""

    def locate(self, table: TableName) -> TableName:
        """The full name that `table` has in this session now."""
        return table

    def home(self) -> TableName:
        """Where a new table goes when its name has no schema."""
        return self.locate(TableName(EVERY_TABLE))

    def create_schema(self, table: TableName) -> None:
        """Make sure that the schema of `table` is there."""
        self.record(self.dialect.create_schema(table))

    def ledger_table(self) -> TableName:
        return TableName("ledger", LEDGER_SCHEMA)

    def record(self, sql: str) -> None:
        """Write to the ledger, whatever role the migration has taken."""
        self.execute(sql)

    def check_reach(self, tables: Collection[TableName], statements: Sequence[str]) -> None:  # noqa: B027
        """Raise a `Refusal` if the statements reach further than the lock does."""

    def computed_columns(self, table: TableName) -> Collection[str]:
        """The columns that an INSERT without a column list leaves out."""
        return ()

    def primary_key(self, table: TableName) -> tuple[str, ...]:
        """The columns that the engine keeps unique, for the draft of a contract."""
        return ()

    def spreads_writes(self, table: TableName) -> bool:
        """Whether updating or deleting its rows can change those of another table."""
        return True

    def delete_cascades_to(self, table: TableName) -> str | None:
        """A table whose rows a delete from this one would change."""
        raise self._cannot_check("what a delete would cascade to", "delete_cascades_to")

    def move_rows(self, move: Move) -> None:
        rows = f"FROM {move.source} WHERE {move.condition}"
        self.execute(
            f"INSERT INTO {self.dialect.quote_table(move.side)} SELECT {move.values} {rows}"
        )
        self.execute(f"DELETE {rows}")

    @property
    def casts(self) -> CastChecks:
        return self.cast_checks(self.dialect, self.query, self.row_hash)

    def agree(self, one: str, other: str) -> bool:
        """Whether the engine can tell, without sending the rows, that two queries agree."""
        return False

    def drop_invalid_index(self, index: TableName) -> None:
        self.execute(f"DROP INDEX {self.dialect.quote_table(index)}")

    def hides_rows(self, table: TableName) -> bool:
        """Whether a policy may keep some of its rows from this session's queries."""
        return False

    def rules_out_nulls(self, table: TableName, column: str) -> bool:
        """Whether a validated constraint says that the column holds no NULL."""
        return False

    def observe(self, table: TableName) -> TableState | None:
        shape = self.shape(table)
        return None if shape is None else TableState(definition=repr(shape))

    def await_background_work(self, tables: Collection[TableName]) -> None:  # noqa: B027
        """Return once nothing that an applier started is still changing the tables."""

    def hold_writers(self, table: TableName) -> None:  # noqa: B027
        """Take the lock that a drop, a rename or a cast needs, until this transaction ends."""

    def row_hash(self, expressions: Sequence[str]) -> str:
        """SQL for a number that depends on every value and NULL."""
        raise self._cannot_check("that no value is lost", "row_hash")

    def quick_hash(self, expressions: Sequence[str]) -> str:
        """As `row_hash`, for values of the same types on both sides that are compared at once."""
        return self.row_hash(expressions)

    def activity(self) -> str | None:
        """How far the running statement is. Called from another thread."""
        return None

    def snapshot(self, query_log: bool = False) -> Snapshot:
        catalog = self._kept_catalog() if self._kept_catalog else self._read_catalog()
        if not query_log:
            return catalog
        try:
            return replace(catalog, query_log=self._logged_readers(catalog.tables))
        except SqlError as error:
            if error.transient:
                raise
            return replace(catalog, query_log_problem=str(error))

    @contextmanager
    def keeping_catalog(self) -> Iterator[None]:
        """Read the catalog at most once for all the snapshots within. Change nothing there."""
        self._kept_catalog = cache(self._read_catalog)
        try:
            yield
        finally:
            self._kept_catalog = None

    def _read_catalog(self) -> Snapshot:
        raise ImpactError(f"The {self.connection.type} target cannot read its catalog.")

    def _logged_readers(self, tables: Sequence[TableRead]) -> tuple[QueryLogReader, ...]:
        return ()

    def scratch(self, sql: Sequence[str], sample_rows: int) -> AbstractContextManager["Scratch"]:
        """A throwaway copy of at least the tables that `sql` names, cut off from this database."""
        raise ImpactError(f"The {self.connection.type} target cannot make a scratch copy.")

    def _cannot_check(self, what: str, method: str) -> Refusal:
        return Refusal(Code.CANNOT_CHECK.finding(self.connection.type, what=what, method=method))


class Scratch(Struct, frozen=True, kw_only=True):
    target: Target
    # Every row was copied, so results there are results here.
    complete: bool
    # What could not be copied, and why.
    gaps: tuple[str, ...] = ()


def poll(attempt: Callable[[], bool], seconds: float) -> bool:
    """Try until `attempt` succeeds or the time is up."""
    deadline, pause = time.monotonic() + seconds, 0.02
    while not attempt():
        if (left := deadline - time.monotonic()) <= 0:
            return False
        time.sleep(min(pause, left))
        pause = min(pause * 2, 1)
    return True


def lock_held(holder: str, next_step: str = "Try again when it has finished.") -> Refusal:
    return Refusal(Code.LOCK_HELD.finding(holder=holder, next_step=next_step), transient=True)
