"""What every source of evidence is turned into."""

from collections.abc import Callable
from enum import Enum, auto
from typing import ClassVar

from msgspec import Struct

from dpone_impact_dagster.lineage.names import Name, result_of
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.snapshots import QueryLogReader, Snapshot

EVERY_COLUMN = "*"


class Reach(Enum):
    """What a reader does with the columns that its `uses` do not list."""

    NOTHING = auto()
    AS_ITS_SQL_SAYS = auto()
    NAMES_ALL = auto()
    COPIES_ALL = auto()
    # Depends on the table as a whole, as a dashboard or an asset does.
    WHOLE = auto()
    UNKNOWN = auto()


class Storage(Enum):
    """What a node's readers meet once it is broken."""

    # Its last result.
    TABLE = auto()
    # Its last result, unless CASCADE took it away.
    VIEW = auto()
    # The same failure: it is computed as it is read.
    LIVE = auto()
    # The same failure, but only through the columns that are broken.
    LIVE_COLUMNS = auto()


class Use(Struct, frozen=True, gc=False):
    """A named column. With no `output` it decides rows; with no `table`, in all that is written."""

    column: str
    verb: str = "reads"
    output: str = ""
    table: Name | None = None


class Read(Struct, frozen=True, gc=False):
    table: Name
    reach: Reach
    uses: tuple[Use, ...] = ()
    # It is part of the table, or a check on its shape, so neither its rows nor its end matter.
    columns_only: bool = False
    # The engine knows the columns by number, so a new name does no harm.
    follows_renames: bool = False


class Program(Struct, frozen=True, kw_only=True, gc=False):
    """What surrounds the statements of a function."""

    language: str = "sql"
    variables: tuple[str, ...] = ()
    # Variables that hold a row of a table, such as a trigger's NEW.
    records: tuple[tuple[str, Name], ...] = ()


class Hook(Struct, frozen=True, gc=False):
    """Statements that run before or after a model's query, and fail the model if they fail."""

    THIS: ClassVar[str] = "dbt__this"

    sql: str
    # What its references stand for. `THIS` is the model's own table.
    tables: tuple[tuple[str, Name], ...] = ()
    is_rendered: bool = True


class Query(Struct, frozen=True, kw_only=True, gc=False):
    """A SELECT, and what its owner demands of the result."""

    sql: str
    engine: str
    # The text before templating, which can read tables that the SQL does not show.
    template: str = ""
    # CTEs that are copies of other nodes.
    inlined: tuple[tuple[str, Name], ...] = ()
    # Output columns by which rows are merged into the table.
    keys: tuple[str, ...] = ()
    # Why the result may not lose a column, or gain one.
    no_loss: str = ""
    no_gain: str = ""
    # Columns of the table that the query is not expected to produce.
    bookkeeping: tuple[str, ...] = ()
    # The rows go into a table that keeps its columns when the query loses one.
    appends: bool = False
    # With this, `sql` is any number of statements, and has no result.
    program: Program | None = None
    hooks: tuple[Hook, ...] = ()

    @property
    def text(self) -> str:
        """All the SQL that runs."""
        return "\n".join((self.sql, *(hook.sql for hook in self.hooks))) if self.hooks else self.sql


class Node(Struct, frozen=True, kw_only=True, gc=False):
    id: str
    type: str
    owner: str | None = None
    label: str | None = None
    url: str | None = None
    reads: tuple[Read, ...] = ()
    writes: tuple[Name, ...] = ()
    query: Query | None = None
    storage: Storage = Storage.TABLE
    # Why it is not followed by column, and what would improve that.
    caveat: str = ""
    # The file that defines it, within its project's folder.
    file: str = ""
    project_folder: str = ""

    @property
    def is_bound_view(self) -> bool:
        """PostgreSQL keeps a view's columns by number, and nothing runs its text again."""
        is_view = self.type in ("view", "materialized_view") and bool(self.writes)
        return is_view and self.query is not None and self.query.engine == "postgres"

    @property
    def outputs(self) -> tuple[Name, ...]:
        return self.writes or (result_of(self.id),)


class Evidence(Struct, kw_only=True):
    """All that one source knows. `source` is its key in the settings."""

    source: str
    nodes: list[Node] = []
    # Each table that it knows, with a way to get its columns where it knows them all.
    tables: dict[Name, Callable[[], tuple[str, ...]] | None] = {}
    query_log: list[tuple[Name, QueryLogReader]] = []
    gaps: list[Finding] = []
    snapshot: Snapshot | None = None
    # The database role that each node belongs to, which need not be anyone's team.
    roles: dict[str, str] = {}

    def lacks(self, problem: str, message: str) -> None:
        self.gaps.append(Finding(f"schema_impact.{self.source}.{problem}", message))
