"""What the contracts say of a migration: whether it departs from one, and the four steps."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from dpone_impact_dagster.conform.spec import serving
from dpone_impact_dagster.contracts import ProcessReview, diff_contracts, review_process
from dpone_impact_dagster.contracts.contract import Contract, Table
from dpone_impact_dagster.contracts.evolution.adherence import (
    ADDITIONS,
    field_named,
    fits,
    has_type,
    table_at,
)
from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.evidence.records import RESPONSES
from dpone_impact_dagster.gate.contracts.registry import Chain, Step, book_of, home_of_step
from dpone_impact_dagster.gate.plans import plan_of
from dpone_impact_dagster.gate.proposals import Hints, Proposal
from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.verdict import Deprecation
from dpone_impact_dagster.model.changes import Change
from dpone_impact_dagster.model.documents import read_bytes
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.execution import Stage
from dpone_impact_dagster.model.findings import Finding

NOTICE = "deprecation"
# These can change what values mean while every name and type stays.
_REWRITES = ("overwrite_column", "compute_column", "replace_column", "overwrite_rows")
_OPAQUE = ("unknown_statement", "replace_table", "replace_view")


class Obligations(Struct, kw_only=True):
    """Each blocker comes with the phase that it stands before, or None for all of them."""

    blockers: list[tuple[str | None, Finding]] = []
    holds: list[Finding] = []
    warnings: list[Finding] = []
    deprecations: list[Deprecation] = []

    def within(self, phases: tuple[str, ...], through: str | None) -> tuple[Finding, ...]:
        reached = phases[: phases.index(through) + 1] if through in phases else phases
        return tuple(dict.fromkeys(f for phase, f in self.blockers if phase in (None, *reached)))


def obligations(
    bench: Workbench, proposal: Proposal, plan: Plan, phases_done: tuple[str, ...]
) -> Obligations:
    found, step = Obligations(), proposal.contract
    if bench.stage(proposal).finished or (step and step.is_past):
        return found
    if step is None:
        changes = [change for change in proposal.changes if change.phase not in phases_done]
        _check_sql(bench, proposal, plan, changes, found)
        return found
    _add_process(process_of(bench, proposal, plan), proposal, None, found)
    for chain in book_of(bench, proposal.path).chains:
        names = [waiting.file.name for waiting in chain.waiting]
        for name in names[: names.index(proposal.name)] if proposal.name in names else ():
            message = f"The earlier version in {name} is unfinished. Apply or abandon it first."
            found.holds.append(Finding(f"migration.waits_for:{name}", message))
    return found


def process_of(
    bench: Workbench, proposal: Proposal, plan: Plan, carried_out_by: str = ""
) -> ProcessReview:
    """An answer to the SQL that carries a version out counts for that SQL too."""
    step, policy = proposal.contract, proposal.policy
    if not (step and step.old):
        return ProcessReview(breaking=False)
    notified: dict[str, datetime] = {}
    for record in bench.history.about(step.pack_id, ("notified",)):
        if (sent := record.delivery) and sent.event == NOTICE and not sent.error:
            notified.setdefault(sent.owner, record.at)
    packs = {step.pack_id, carried_out_by or step.pack_id}
    records = [record for pack in packs for record in bench.history.about(pack, RESPONSES)]
    answers = [r.response for r in sorted(records, key=lambda r: r.at) if r.response]
    last_words = {answer.by.strip().casefold(): answer.kind for answer in answers}
    agreeing = [person for person, kind in last_words.items() if kind == "acknowledged"]
    named = [consumer.owner for consumer in plan.impacted_consumers]
    named += [entry.owner for entry in plan.stale_consumers + plan.impacted_writers]
    owners = list(filter(None, named))
    registered = [*owners, *step.old.consumers, *step.contract.consumers]
    return review_process(
        step.old,
        step.new,
        consumers=owners,
        notified=notified,
        acknowledged=[o for o in registered if any(policy.speaks_for(p, o) for p in agreeing)],
        now=bench.now(),
        both_available=bool(step.new and _both_served(bench, step.old, step.new)),
        allow_longer_text=policy.allow_longer_text,
    )


def standing_of_contracts(bench: Workbench, proposal: Proposal) -> list[object]:
    """Differs whenever the contracts may say something else of this migration."""
    book, history = book_of(bench), bench.history
    names = proposal.names or None
    waiting = [
        step
        for chain in book.chains
        if names is None
        or names & {t.name.rpartition(".")[2].casefold() for t in chain.current.tables}
        for step in chain.waiting
    ]
    heard = [
        e.digest for s in waiting for e in history.entries(s.file.name, ("notified", *RESPONSES))
    ]
    served = [s.new and s.old and _both_served(bench, s.old, s.new) for s in waiting]
    today = str(bench.now().date()) if waiting else ""
    return [[step.pack_id for step in waiting], sorted(book.unreadable), heard, served, today]


def _add_process(
    review: ProcessReview, proposal: Proposal, phase: str | None, found: Obligations
) -> None:
    for blocker in review.blockers:
        message = blocker.message
        if blocker.code == "contract.notice_missing":
            message += f" Run `dpone-impact contract notify {proposal.name}`."
        elif blocker.code == "contract.window_open" and review.unanswered:
            message += f" Each can run `dpone-impact acknowledge {proposal.name}`."
        if phase:
            message += f" This holds the phase {phase}; "
            message += "`approve --through-phase` frees earlier ones."
        found.blockers.append((phase, Finding(blocker.code, message)))
    deprecation = Deprecation(
        migration=proposal.name,
        window_ends=review.window_ends,
        days_left=review.days_left,
        registered=review.registered,
        not_notified=review.to_notify,
        unanswered=review.unanswered,
    )
    if review.breaking and deprecation not in found.deprecations:
        found.deprecations.append(deprecation)


def _check_sql(
    bench: Workbench, proposal: Proposal, plan: Plan, changes: list[Change], found: Obligations
) -> None:
    book, engine = book_of(bench), proposal.migration.engine
    for file, error in book.unreadable.values():
        text = read_bytes(file.path).replace(b"\0", b"").decode(errors="replace").casefold()
        if any(change.table and change.table.name.casefold() in text for change in changes):
            message = f"A contract that may cover this migration's tables cannot be read: {error}"
            found.blockers.append((None, Finding("contract.unreadable", message)))
    chains = [chain for chain in book.chains if _is_at(bench, chain, proposal)]
    followed: dict[str, tuple[Step, str | None]] = {}

    def table_in(contract: Contract | None, change: Change) -> Table | None:
        environment = bench.project.environment
        return table_at(contract, change.table, engine, environment) if change.table else None

    for change in changes:
        covering = [(c, table) for c in chains if (table := table_in(c.current, change))]
        if change.kind in ADDITIONS:
            # Any contract of the table may describe it, such as that of a conformed table.
            versions = [v for c in chains for v in (c.current, *(s.new for s in c.waiting))]
            if any(fits(table_in(version, change), change, engine) for version in versions):
                continue
        for chain, table in covering:
            if change.kind in _OPAQUE:
                message = (
                    f"{change.summary}, so it was not checked against {_title(chain.current)}."
                )
                found.warnings.append(Finding("contract.not_checked", message))
            steps = list(_touching(chain, table, change, engine))
            if not fits(table, change, engine):
                matching = [
                    _matches(table_in(s.new, change), change, engine) for s in chain.waiting
                ]
                if not any(matching):
                    found.blockers.append((None, _departure(change, chain.current)))
                elif _breaks(table, change, engine):
                    steps += chain.waiting[: matching.index(True) + 1]
            for step in steps:
                first = change.phase in plan.phases[:1]
                followed.setdefault(step.pack_id, (step, None if first else change.phase))
    for step, phase in followed.values():
        version = bench.proposal(step.file, Hints(engine=engine))
        review = process_of(bench, version, plan_of(bench, version), proposal.pack_id)
        _add_process(review, version, phase, found)


def _matches(table: Table | None, change: Change, engine: str) -> bool:
    if table and change.kind == "rename_column" and field_named(table, change.after) is None:
        return False
    return fits(table, change, engine)


def _breaks(table: Table, change: Change, engine: str) -> bool:
    """Only admitting NULL is no breaking change."""
    field = field_named(table, change.column)
    loosens = change.kind == "change_type" and field and has_type(field, change, engine)
    return change.kind != "drop_not_null" and not loosens


def _touching(chain: Chain, table: Table, change: Change, engine: str) -> Iterator[Step]:
    """The waiting versions that give a new meaning to what the change rewrites."""
    if change.kind not in (*_REWRITES, "change_type", "cutover", "rebuild_table"):
        return
    if change.kind == "change_type" and not _breaks(table, change, engine):
        return
    for step in chain.waiting:
        differences = diff_contracts(step.old, step.new) if step.old else ()
        if any(
            d.verdict == "breaking"
            and d.rule.startswith("change_")
            and d.table == table.name
            and (not change.column or change.column.casefold() == (d.column or "").casefold())
            for d in differences
        ):
            yield step


def _departure(change: Change, contract: Contract) -> Finding:
    return Finding(
        "contract.departure",
        f"{change.summary.rstrip('.')}, which departs from {_title(contract)}, and no newer "
        "version matches. Put the change in a new version of the contract first.",
    )


def _title(contract: Contract) -> str:
    return f"the contract {contract.name or contract.id} {contract.version}"


def _is_at(bench: Workbench, chain: Chain, proposal: Proposal) -> bool:
    """A contract whose target cannot be told may be for any."""
    try:
        home = home_of_step(bench, chain.file, chain.current)
    except InputError:
        return True
    return home.name == proposal.target_name or home.name not in bench.project.targets


def _both_served(bench: Workbench, old: Contract, new: Contract) -> bool:
    """Whether SQL that `conform` wrote for these two versions has run, as far as its backfill."""
    for name, file in bench.project.migrations().items():
        ran = bench.history.entries(name, (Stage.APPLIED, Stage.MARKED, Stage.PARTIAL))
        if not (ran and file.is_script and b"Serves " in read_bytes(file.path)):
            continue
        try:
            migration = bench.proposal(file).migration
        except InputError:
            continue
        last = bench.history.latest_outcome(name, migration.pack_id)
        stage = bench.history.stage(name, migration.pack_id)
        expanded = stage == Stage.PARTIAL and last and "expand" in last.phases_done
        marks = [dialect_for(migration.engine).literal(serving(c))[1:-1] for c in (old, new)]
        statements = (step.sql for phase in migration.phases for step in phase.operations)
        if (expanded or stage.is_applied) and any(
            all(mark in sql for mark in marks) for sql in statements
        ):
            return True
    return False
