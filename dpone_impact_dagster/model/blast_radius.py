"""Who a migration reaches, and how sure we are."""

from enum import StrEnum

from msgspec import Struct

from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.tables import TableName


class Effect(StrEnum):
    BREAKS = "breaks"
    CHANGES = "changes"
    UNKNOWN = "unknown"


class Consumer(Struct, frozen=True, kw_only=True):
    id: str
    node_type: str
    effect: Effect
    owner: str | None
    # The columns of `via` through which the change arrives; empty when it is the whole table.
    columns: tuple[str, ...]
    # The parent: a consumer's id, or the changed table's name. Following it gives the path.
    via: str
    reason: str
    # Positions, in the migration's changes, of those that reach this consumer.
    causes: tuple[int, ...] = ()
    # Those of them that break it, or may.
    grave_causes: tuple[int, ...] = ()
    # Each cause with each parent through which it arrives. Empty when that is only ever `via`.
    routes: tuple[tuple[int, str], ...] = ()
    # Where a broken dbt model names what it loses.
    file: str | None = None
    line: int | None = None

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.file else ""


class Bystander(Struct, frozen=True, kw_only=True):
    """A stale consumer, a writer, a query-log reader, or a model that absorbs a rename."""

    id: str
    node_type: str
    owner: str | None
    via: str
    reason: str


class Node(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    node_type: str
    owner: str | None = None
    # What people call a dashboard, and where they open it.
    label: str | None = None
    url: str | None = None


class Edge(Struct, frozen=True, kw_only=True):
    source_id: str
    target_id: str
    relationship: str = "reads"
    columns: tuple[str, ...] = ()


class Coverage(Struct, frozen=True, kw_only=True):
    """How the consumers that the trace looked at were followed."""

    by_column: int = 0
    by_table: int = 0
    untraced: int = 0
    # Why some were not followed by column, and what would improve it, with how many each concerns.
    reasons: dict[str, int] = {}


class BlastRadius(Struct, frozen=True, kw_only=True):
    """Every sequence is sorted, and nothing but a finding's message holds a path or a time."""

    consumers: tuple[Consumer, ...] = ()
    # They already read a new name, and give what they gave, so nothing below them is reached.
    absorbers: tuple[Bystander, ...] = ()
    stale: tuple[Bystander, ...] = ()
    writers: tuple[Bystander, ...] = ()
    query_log_readers: tuple[Bystander, ...] = ()
    # All that lies downstream of the changed tables, affected or not. It counts in the plan's id.
    nodes: tuple[Node, ...] = ()
    edges: tuple[Edge, ...] = ()
    coverage: Coverage = Coverage()
    # Missing or unreadable evidence, and ambiguous names: `unknown_dependency` judges these.
    gaps: tuple[Finding, ...] = ()
    # Never blocking, such as a source that knows nothing of a changed table.
    notices: tuple[Finding, ...] = ()
    # No source knows a single consumer of any table.
    graph_is_empty: bool = False


class Derivation(Struct, frozen=True, kw_only=True):
    """A downstream model or view and the SELECT that builds it, for rehearsal."""

    id: str
    table: TableName
    sql: str
    reads: tuple[TableName, ...]
    # Where a dbt change edits it: the SELECT as it was, which is empty for a new model.
    sql_before: str | None = None
    # The dashboards that show it, and that the change reaches through nothing but derivations.
    shown_in: tuple[str, ...] = ()
    # False for one that the change does not reach, and that is built only to feed others.
    is_reported: bool = True
    # The engine adapts its definition to a rename, so `sql` is not what runs afterwards.
    is_bound: bool = False
