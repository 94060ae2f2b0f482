"""From a migration, its changes and their blast radius to an impact plan."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from dpone_impact_dagster.changes.actions import CreateTrigger
from dpone_impact_dagster.changes.steps import migration_steps
from dpone_impact_dagster.impact.plan import (
    SEVERITIES,
    Dataset,
    DependencyGraph,
    Findings,
    Plan,
    PlannedStatement,
    PlanTarget,
    Severity,
    Subject,
    Summary,
    codes,
)
from dpone_impact_dagster.impact.policy import Policy
from dpone_impact_dagster.model.blast_radius import BlastRadius, Bystander, Consumer, Effect
from dpone_impact_dagster.model.changes import Change, Risk
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.model.wording import counted, listed

Owned = TypeVar("Owned", Consumer, Bystander)


def build_plan(
    migration: Migration,
    changes: Sequence[Change],
    radius: BlastRadius,
    policy: Policy,
    environment: str,
) -> Plan:
    consumers = with_default_owner(radius.consumers, policy)
    hurting = {cause for consumer in consumers for cause in consumer.causes}
    subjects = tuple(_subject(c, migration.engine, i in hurting) for i, c in enumerate(changes))
    found = {risk for change in changes for risk in change.risks}
    required = tuple(risk for risk in Risk if risk in found & set(policy.approval.required_for))
    evidence = _judge_evidence(radius, policy)
    findings = Findings(
        blockers=migration.blockers + evidence.blockers,
        warnings=(
            *migration.warnings,
            *evidence.warnings,
            *_unowned(consumers, policy),
            *_absorbed(radius.absorbers),
        ),
    )
    refused = migration.blockers or (evidence.blockers and policy.enforced)
    plan = Plan(
        status="blocked" if refused else "planned",
        migration=migration.name,
        environment=environment,
        pack_id=migration.pack_id,
        impact_plan_id="",
        target=PlanTarget(migration.engine, _main_table(migration, changes)),
        mode=policy.mode,
        options=_options(policy),
        summary=Summary(
            max_severity=max((s.severity for s in subjects), key=SEVERITIES.index, default="low"),
            changed_subjects=len(subjects),
            impacted_consumers=len(consumers),
            required_approvals=len(required),
        ),
        required_approvals=required,
        required_owners=_required_owners(consumers, bool(required), policy),
        subjects=subjects,
        impacted_consumers=consumers,
        absorbed_by=radius.absorbers,
        stale_consumers=with_default_owner(radius.stale, policy),
        impacted_writers=with_default_owner(radius.writers, policy),
        query_log_readers=radius.query_log_readers,
        coverage=radius.coverage,
        blockers=codes(findings.blockers),
        warnings=codes(findings.warnings),
        findings=findings,
        recommendations=tuple(dict.fromkeys(c.recommendation for c in changes if c.recommendation)),
        phases=migration.phase_names,
        statements=tuple(_statements(migration)),
        witnessed=tuple(
            sorted({(c.kind, str(c.table), c.column or "") for c in changes if c.witnessed})
        ),
        autocommit=tuple(
            s.number for s in (*migration.statements, *migration.rollback) if s.autocommit
        ),
        projection=migration.pack.projection if migration.pack else {},
        dependency_graph=DependencyGraph(
            nodes=radius.nodes,
            edges=radius.edges,
            warnings=codes(evidence.warnings),
            blockers=codes(evidence.blockers),
        ),
    )
    return replace(plan, impact_plan_id=plan.content_id())


def _own_triggers(migration: Migration, consumers: Sequence[Consumer]) -> set[str]:
    """A trigger that its first steps made is part of what was approved, and no new consumer."""
    endings = tuple(
        f".{made.table.name}.{(made.detail or '').removeprefix('trigger ')}"
        for step in migration_steps(migration)
        for made in step.each(CreateTrigger)
    )
    return {c.id for c in consumers if c.node_type == "trigger" and c.id.endswith(endings)}


def plan_to_resume(started: Plan, fresh: Plan, migration: Migration) -> Plan:
    """A started migration keeps its plan, because its own first steps may have moved the graph.

    Only a new consumer or a new policy calls for the fresh one. What it shows is today's.
    """
    known = {consumer.id for consumer in started.consumers_in_id}
    known |= _own_triggers(migration, fresh.impacted_consumers)
    if (
        (started.pack_id, started.statements, started.projection)
        != (fresh.pack_id, fresh.statements, fresh.projection)
        or (started.environment, started.options) != (fresh.environment, fresh.options)
        or started.witnessed != fresh.witnessed
        or any(consumer.id not in known for consumer in fresh.impacted_consumers)
    ):
        return fresh
    graph = fresh.dependency_graph
    has_moved = fresh.impacted_consumers != started.consumers_in_id
    return replace(
        started,
        consumers_at_start=started.consumers_in_id if has_moved else None,
        impacted_consumers=fresh.impacted_consumers,
        absorbed_by=fresh.absorbed_by,
        stale_consumers=fresh.stale_consumers,
        impacted_writers=fresh.impacted_writers,
        query_log_readers=fresh.query_log_readers,
        coverage=fresh.coverage,
        subjects=fresh.subjects,
        summary=fresh.summary,
        status=fresh.status,
        blockers=fresh.blockers,
        warnings=fresh.warnings,
        findings=fresh.findings,
        dependency_graph=replace(
            started.dependency_graph, blockers=graph.blockers, warnings=graph.warnings
        ),
    )


def with_default_owner(entries: Iterable[Owned], policy: Policy) -> tuple[Owned, ...]:
    default = policy.default_owner
    return tuple(e if e.owner or not default else replace(e, owner=default) for e in entries)


def _subject(change: Change, engine: str, hurts: bool) -> Subject:
    table = change.table or TableName("")
    return Subject(
        path=f"columns.{change.column}" if change.column else "target_table",
        change_type=change.kind,
        summary=change.summary,
        dataset=Dataset(engine, table.schema, table.name, ".".join((engine, *table.parts[-2:]))),
        column=change.column,
        severity=_severity(change.risks, hurts),
        risk_tags=change.risks,
        phase=change.phase,
        statement=change.statement,
        recommendation=change.recommendation,
    )


def _severity(risks: Sequence[Risk], hurts: bool) -> Severity:
    if risks and hurts:
        return "critical" if Risk.DATA_DESTRUCTIVE in risks else "high"
    return "medium" if risks or hurts else "low"


def _main_table(migration: Migration, changes: Sequence[Change]) -> str:
    if migration.pack:
        return str(migration.pack.table)
    return next((str(change.table) for change in changes if change.table), "")


def _statements(migration: Migration) -> Iterator[PlannedStatement]:
    for phase in migration.phases:
        for step in phase.operations:
            yield PlannedStatement(number=step.number, phase=phase.name, role="sql", sql=step.sql)
        for step in phase.validations:
            yield PlannedStatement(
                number=step.number, phase=phase.name, role="validation", sql=step.sql
            )
    for step in migration.rollback:
        yield PlannedStatement(number=step.number, phase="rollback", role="rollback", sql=step.sql)


def _options(policy: Policy) -> dict[str, Any]:
    """The policy without paths, secrets or order. Our own keys appear only when they are set,
    so that a new key in a later release changes no id."""
    rules = policy.approval
    life = rules.longest_life
    ours = {
        "auto_approve_safe": rules.auto_approve_safe,
        "require_owners": rules.require_owners,
        "require_plan_id": rules.require_plan_id,
        "carry_over": rules.carry_over,
        "require_mended": rules.require_mended,
        "max_ttl_seconds": life and int(life.total_seconds()),
        "signatures_required": rules.allowed_signers is not None,
        "emergency_approvers": sorted(rules.emergency_approvers),
    }
    members = {name: sorted(team.members) for name, team in policy.teams.items() if team.members}
    return {
        "enabled": policy.enabled,
        "mode": policy.mode,
        "unknown_dependency": policy.unknown_dependency,
        "empty_graph": policy.empty_graph,
        "approval": {
            "required_for": sorted({risk.value for risk in rules.required_for}),
            **{key: value for key, value in ours.items() if value},
        },
        "owners": {"default": policy.default_owner, **members},
        **({"blocking_locks": "block"} if policy.blocking_locks == "block" else {}),
        **({"rehearse": True} if policy.rehearse else {}),
    }


def _required_owners(consumers: Sequence[Consumer], risky: bool, policy: Policy) -> tuple[str, ...]:
    harmful = risky or any(consumer.effect != Effect.CHANGES for consumer in consumers)
    if not (harmful and policy.approval.require_owners):
        return ()
    return tuple(sorted({consumer.owner for consumer in consumers if consumer.owner}))


def _unowned(consumers: Sequence[Consumer], policy: Policy) -> tuple[Finding, ...]:
    unowned = [consumer.id for consumer in consumers if not consumer.owner]
    if not (unowned and policy.approval.require_owners):
        return ()
    return (Code.CONSUMER_WITHOUT_OWNER.finding(unowned=listed(unowned)),)


def _absorbed(absorbers: Sequence[Bystander]) -> Iterator[Finding]:
    for table in sorted({absorber.via for absorber in absorbers}):
        models = [absorber.id for absorber in absorbers if absorber.via == table]
        which = "That model needs" if len(models) == 1 else "These need"
        yield Code.ABSORBED.finding(table=table, models=listed(models), which=which)


def _judge_evidence(radius: BlastRadius, policy: Policy) -> Findings:
    """Sort what is not known into blockers and warnings, as the policy says."""
    sorted_as: dict[str, list[Finding]] = {"block": [], "warn": [], "allow": []}
    sorted_as[policy.unknown_dependency] += radius.gaps
    if unknown := [c.id for c in radius.consumers if c.effect == Effect.UNKNOWN]:
        sorted_as[policy.unknown_dependency].append(
            Code.UNKNOWN_DEPENDENCY.finding(
                count=counted(len(unknown), "consumer"), consumers=listed(unknown)
            )
        )
    if radius.graph_is_empty:
        sorted_as[policy.empty_graph].append(Code.DEPENDENCY_GRAPH_EMPTY.finding())
    return Findings(tuple(sorted_as["block"]), (*sorted_as["warn"], *radius.notices))
