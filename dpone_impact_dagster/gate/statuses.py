"""Where the project's migrations stand, and what the gate has been saying."""

from datetime import datetime, timedelta

from msgspec import Struct

from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import DECISIONS, RESULTS
from dpone_impact_dagster.gate.ordering import is_finished
from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.impact.policy import same_person
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.execution import Stage
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.times import spoken
from dpone_impact_dagster.project.project import MigrationFile


class Position(Struct, frozen=True):
    migration: str
    stage: Stage
    note: str


class Observed(Struct, frozen=True, kw_only=True):
    """Over some days: each migration that the gate blocked or would have, with the reasons."""

    since: datetime
    migrations_seen: int
    blocked: dict[str, tuple[str, ...]]
    # Each consumer that has no owner, with the migrations that impact it.
    unowned_consumers: dict[str, tuple[str, ...]]


def standings(bench: Workbench) -> list[Position]:
    found = []
    for name, file in bench.project.migrations().items():
        finished = is_finished(bench, file)
        results = [e for e in bench.history.entries(name, RESULTS) if e.kind != Stage.PENDING]
        stage = Stage(results[-1].kind) if results else Stage.PENDING
        notes = [finding.message for finding in unreviewed_emergencies(bench.history, name)]
        if file.is_script and finished and _was_edited(bench, file):
            notes.append("Its file has been edited since. Restore it.")
        elif not finished and (note := _last_word(bench.history, name)):
            notes.append(note)
        found.append(
            Position(name, stage if stage.finished == finished else Stage.PENDING, " ".join(notes))
        )
    return found


def _last_word(history: History, migration: str) -> str:
    """The last verdict's first blocker, unless somebody has decided since."""
    record = history.latest(migration, ("observed", *DECISIONS))
    if record and record.approval:
        return f"approved by {record.approval.approved_by}"
    if record and record.response:
        return f"{record.kind} by {record.response.by}"
    blockers = record.observation.blockers if record and record.observation else ()
    return blockers[0].message if blockers else ""


def _was_edited(bench: Workbench, file: MigrationFile) -> bool:
    try:
        pack_id = bench.proposal(file).pack_id
    except InputError:
        return False
    return not bench.history.stage(file.name, pack_id).finished


def unreviewed_emergencies(history: History, migration: str) -> list[Finding]:
    """An emergency stays flagged until somebody else acknowledges the migration afterwards."""
    approvals = [record.approval for record in history.records(migration, ("approved",))]
    reviews = [record.response for record in history.records(migration, ("acknowledged",))]
    return [
        Finding(
            "schema_impact.emergency_unreviewed",
            f"The emergency approval by {a.approved_by} on {spoken(a.approved_at)} ({a.reason}) "
            "has not been reviewed. Somebody else does so with `dpone-impact acknowledge`.",
        )
        for a in approvals
        if a and a.emergency
        if not any(
            r and r.at > a.approved_at and not same_person(r.by, a.approved_by) for r in reviews
        )
    ]


def observed(bench: Workbench, days: int) -> Observed:
    if not bench.project.declared:
        raise InputError("This needs a project, and there is no impact.yaml here or above.")
    since = bench.now() - timedelta(days=days)
    blocked: dict[str, tuple[str, ...]] = {}
    unowned: dict[str, tuple[str, ...]] = {}
    seen = 0
    for name in sorted(bench.history.migrations):
        entries = [
            entry for entry in bench.history.entries(name, ("observed",)) if entry.at >= since
        ]
        recent = [r.observation for r in map(bench.project.store.record, entries) if r.observation]
        seen += bool(recent)
        if reasons := dict.fromkeys(f.code for observation in recent for f in observation.blockers):
            blocked[name] = tuple(reasons)
        for consumer in recent[-1].unowned_consumers if recent else ():
            unowned[consumer] = (*unowned.get(consumer, ()), name)
    return Observed(
        since=since,
        migrations_seen=seen,
        blocked=blocked,
        unowned_consumers=dict(sorted(unowned.items())),
    )
