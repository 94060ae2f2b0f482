"""The impact plan, in the shape of its JSON: dpone's keys, and ours beside them."""

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster.impact.policy import Mode
from dpone_impact_dagster.model.blast_radius import (
    Bystander,
    Consumer,
    Coverage,
    Edge,
    Effect,
    Node,
)
from dpone_impact_dagster.model.changes import Risk
from dpone_impact_dagster.model.findings import BLOCKING_LOCKS, Finding
from dpone_impact_dagster.model.ids import fingerprint
from dpone_impact_dagster.model.locks import LockAdvice

Severity = Literal["low", "medium", "high", "critical"]
SEVERITIES: tuple[Severity, ...] = ("low", "medium", "high", "critical")
# How the code of a source that could not be read ends.
_UNREAD = ("missing", "unreadable", "invalid_json", "not_object", "failed", "outdated")


class PlanTarget(Struct, frozen=True):
    sink_type: str
    table: str


class Dataset(Struct, frozen=True):
    namespace: str
    schema: str
    table: str
    dataset: str


class Subject(Struct, frozen=True, kw_only=True):
    """One change. A consumer's `causes` are positions in the plan's subjects."""

    path: str
    change_type: str
    summary: str
    dataset: Dataset
    column: str | None
    severity: Severity
    risk_tags: tuple[Risk, ...]
    phase: str | None
    statement: int | None
    recommendation: str


class PlannedStatement(Struct, frozen=True, kw_only=True):
    number: int
    phase: str
    role: Literal["sql", "validation", "rollback"]
    sql: str


class DependencyGraph(Struct, frozen=True, kw_only=True):
    """What lies downstream of the changed tables. Its blockers are for want of evidence."""

    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]
    warnings: tuple[str, ...]
    blockers: tuple[str, ...]


class Summary(Struct, frozen=True, kw_only=True):
    max_severity: Severity
    changed_subjects: int
    impacted_consumers: int
    required_approvals: int


class Findings(Struct, frozen=True):
    """The sentences behind the codes in `blockers` and `warnings`."""

    blockers: tuple[Finding, ...] = ()
    warnings: tuple[Finding, ...] = ()


class Plan(Struct, frozen=True, kw_only=True):
    schema_version: Literal["dpone.schema_impact_plan.v1"] = "dpone.schema_impact_plan.v1"
    format_version: Literal[1] = 1
    command: Literal["impact_plan"] = "impact_plan"
    status: Literal["planned", "blocked"]
    migration: str
    environment: str
    pack_id: str
    impact_plan_id: str
    target: PlanTarget
    mode: Mode
    options: dict[str, Any]
    summary: Summary
    required_approvals: tuple[Risk, ...]
    required_owners: tuple[str, ...]
    subjects: tuple[Subject, ...]
    impacted_consumers: tuple[Consumer, ...]
    stale_consumers: tuple[Bystander, ...]
    impacted_writers: tuple[Bystander, ...]
    query_log_readers: tuple[Bystander, ...]
    coverage: Coverage
    blockers: tuple[str, ...]
    warnings: tuple[str, ...]
    findings: Findings
    recommendations: tuple[str, ...]
    phases: tuple[str, ...]
    statements: tuple[PlannedStatement, ...]
    # How a shadow pack fills its columns. dpone's `pack_id` leaves it out, so this id covers it.
    projection: dict[str, str]
    dependency_graph: DependencyGraph
    # The numbers of the statements that commit one by one. `pack_id` leaves that out too.
    autocommit: tuple[int, ...] = ()
    # The kind, table and column of each change that the engine showed and the SQL does not.
    witnessed: tuple[tuple[str, str, str], ...] = ()
    # The manifest that it was planned with, relative to the file that holds the plan.
    manifest: str | None = None
    locks: tuple[LockAdvice, ...] = ()
    # The models that already read a new name, and shield what lies below them.
    absorbed_by: tuple[Bystander, ...] = ()
    # Once it has started and its consumers have moved on: those that its id stands for.
    consumers_at_start: tuple[Consumer, ...] | None = None

    @property
    def consumers_in_id(self) -> tuple[Consumer, ...]:
        at_start = self.consumers_at_start
        return self.impacted_consumers if at_start is None else at_start

    def content_id(self) -> str:
        """What `impact_plan_id` must be. A change to this voids every approval that exists."""
        graph = self.dependency_graph
        return fingerprint(
            {
                "pack_id": self.pack_id,
                "sql": [(s.phase, s.role, s.sql) for s in self.statements],
                "projection": self.projection,
                **({"autocommit": self.autocommit} if self.autocommit else {}),
                **({"witnessed": self.witnessed} if self.witnessed else {}),
                "environment": self.environment,
                "policy": self.options,
                "required": (self.required_approvals, self.required_owners),
                "nodes": sorted(node.id for node in graph.nodes),
                "edges": sorted((e.source_id, e.target_id, sorted(e.columns)) for e in graph.edges),
                "consumers": [(c.id, c.effect, c.owner) for c in self.consumers_in_id],
            }
        )

    @property
    def damage(self) -> tuple[Finding, ...]:
        """The migration's own blockers, which no mode and no approval lifts."""
        lacking = self.dependency_graph.blockers
        own = (finding for finding in self.findings.blockers if finding.code not in lacking)
        return tuple(finding for finding in own if not finding.has(*BLOCKING_LOCKS))

    @property
    def unread_sources(self) -> list[str]:
        """The settings whose evidence is missing, unreadable or out of date."""
        codes = (*self.dependency_graph.blockers, *self.dependency_graph.warnings)
        parts = (code.removeprefix("schema_impact.").rpartition(".") for code in codes)
        return sorted({f"sources.{source}" for source, _, end in parts if end in _UNREAD})

    @property
    def is_enforced(self) -> bool:
        return self.mode == "gate" and bool(self.options["enabled"])

    @property
    def is_safe(self) -> bool:
        """No risk of any kind, and nobody who will or may break."""
        return not (
            self.blockers
            or any(subject.risk_tags for subject in self.subjects)
            or any(consumer.effect != Effect.CHANGES for consumer in self.impacted_consumers)
        )

    def blocked_by(self, more: tuple[Finding, ...]) -> "Plan":
        """With these among its blockers, which are no part of its id."""
        blockers = tuple(dict.fromkeys(self.findings.blockers + more))
        return replace(
            self,
            status="blocked" if more else self.status,
            blockers=codes(blockers),
            findings=replace(self.findings, blockers=blockers),
        )

    def consumers_by_owner(self) -> dict[str | None, list[Consumer]]:
        """Owners by name, with the consumers that have none last."""
        groups: dict[str | None, list[Consumer]] = {}
        for consumer in sorted(self.impacted_consumers, key=lambda c: (not c.owner, c.owner or "")):
            groups.setdefault(consumer.owner, []).append(consumer)
        return groups

    def risks_in(self, phase: str) -> tuple[Risk, ...]:
        """The required risks of one phase. A change that has no phase counts in all of them."""
        found = {r for s in self.subjects if s.phase in (phase, None) for r in s.risk_tags}
        return tuple(risk for risk in self.required_approvals if risk in found)

    def owners_in(self, phase: str) -> tuple[str, ...]:
        """The required owners whom one phase hurts. A phase that only adds hurts nobody."""
        if len(self.phases) < 2:
            return self.required_owners
        here = {at for at, s in enumerate(self.subjects) if s.phase in (phase, None)}
        risky = {
            at for at in here if set(self.subjects[at].risk_tags) & set(self.required_approvals)
        }

        def is_hurt(consumer: Consumer) -> bool:
            grave = (
                ()
                if consumer.effect == Effect.CHANGES
                else consumer.grave_causes or consumer.causes
            )
            return not consumer.causes or bool(risky & set(consumer.causes) or here & set(grave))

        ids = {consumer.id for consumer in self.impacted_consumers if is_hurt(consumer)}
        owners = {consumer.owner for consumer in self.consumers_in_id if consumer.id in ids}
        return tuple(owner for owner in self.required_owners if owner in owners)


def codes(findings: tuple[Finding, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(finding.code for finding in findings))
