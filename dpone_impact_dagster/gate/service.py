"""`Gate`: every use case, for the command and for Dagster alike. A front end only translates."""

from collections.abc import Callable, Sequence
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from dpone_impact_dagster import lineage
from dpone_impact_dagster.changes import touched_tables
from dpone_impact_dagster.evidence.drift import open_drift
from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import RecordKind
from dpone_impact_dagster.evidence.status import MigrationStatus, State, status_of
from dpone_impact_dagster.gate.approvals import Approvals
from dpone_impact_dagster.gate.attempts import Applies
from dpone_impact_dagster.gate.briefings import Briefings
from dpone_impact_dagster.gate.decisions import Decisions, Seen
from dpone_impact_dagster.gate.executors.base import Executor, Request
from dpone_impact_dagster.gate.kinds import ProposalKind
from dpone_impact_dagster.gate.migrations import Migrations
from dpone_impact_dagster.gate.notices import Notices
from dpone_impact_dagster.gate.objections import QueuedObjections
from dpone_impact_dagster.gate.orchestrator import Orchestrator
from dpone_impact_dagster.gate.ordering import Queue
from dpone_impact_dagster.gate.plan_files import HandedPlan
from dpone_impact_dagster.gate.plans import Planner
from dpone_impact_dagster.gate.proposal import NO_HINTS, Hints, Proposal
from dpone_impact_dagster.gate.proposals import Proposals
from dpone_impact_dagster.gate.pull_reviews import ReviewCount
from dpone_impact_dagster.gate.records import Records
from dpone_impact_dagster.gate.releases import Releases
from dpone_impact_dagster.gate.reviews import Reviews, unless_read_only
from dpone_impact_dagster.gate.rollbacks import Rollbacks
from dpone_impact_dagster.gate.rules import Rules, needs_rehearsal
from dpone_impact_dagster.gate.sources import EvidenceSources
from dpone_impact_dagster.gate.stamps import Stamps
from dpone_impact_dagster.gate.statuses import Statuses
from dpone_impact_dagster.gate.terms import Terms, draft_approval, person_named
from dpone_impact_dagster.gate.verdicts import Judge, Review
from dpone_impact_dagster.impact.decisions import Approval, Response, ResponseKind
from dpone_impact_dagster.impact.verdict import Verdict
from dpone_impact_dagster.model.drift import Drift
from dpone_impact_dagster.model.errors import ImpactError, Refusal
from dpone_impact_dagster.model.execution import Outcome, Progress, Rehearsal
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.reviews import PullReviews
from dpone_impact_dagster.model.times import utc_now
from dpone_impact_dagster.project.generators import generate, generators
from dpone_impact_dagster.project.project import FileKind, Project

if TYPE_CHECKING:
    from dpone_impact_dagster.dbt.fix.patch import Patch
    from dpone_impact_dagster.gate.board import Board
    from dpone_impact_dagster.gate.contracts.versions import ContractVersions
    from dpone_impact_dagster.gate.dbt_changes import DbtChanges
    from dpone_impact_dagster.gate.drift import DriftWatch
    from dpone_impact_dagster.report.audit import AuditRow


class Gate:
    """One look at one environment of a project. Make a new one for each command, run or tick."""

    def __init__(
        self,
        project: Project,
        orchestrator: Orchestrator | None = None,
        clock: Callable[[], datetime] = utc_now,
    ) -> None:
        self.project = project
        orchestrator = orchestrator or Orchestrator()
        self._objections = objections = QueuedObjections(project.store, orchestrator)
        self.history = history = History(
            project.store, clock, orchestrator.run_id, orchestrator.proof
        )
        self.proposals = proposals = Proposals(project, history, self._kind_named)
        self.sources = sources = EvidenceSources(project, orchestrator)
        self.records = Records(project, history, proposals)
        self._migrations = Migrations(project, history)
        self._queue = Queue(project, history, proposals)
        self._planner = planner = Planner(project, history, orchestrator, proposals, sources)
        self._approvals = approvals = Approvals(project, history, orchestrator)
        self._decisions = Decisions(history, proposals, approvals)
        self.briefings = Briefings(project, history, orchestrator, proposals)
        self._notices = notices = Notices(history, proposals, self.briefings)
        rules = Rules(project, history, self._queue, objections)
        self._judge = judge = Judge(project, history, proposals, approvals, rules)
        self._reviews = reviews = Reviews(project, history, planner, judge, approvals, notices)
        self.statuses = Statuses(project, history, orchestrator, proposals, rules)
        self.releases = releases = Releases(history, orchestrator, proposals, approvals, judge)
        self._applies = Applies(
            history, objections, proposals, sources, planner, judge, reviews, releases, notices
        )
        self.rollbacks = Rollbacks(project, history, proposals, planner, notices, reviews)
        self.stamps = Stamps(
            project, history, proposals, sources, approvals, self.statuses, self.releases
        )

    # Most commands need none of the next four, so each is imported when it is first used.

    @cached_property
    def board(self) -> "Board":
        from dpone_impact_dagster.gate.board import Board

        return Board(
            self.project, self.history, self.proposals, self.statuses, self._judge, self.releases
        )

    @cached_property
    def contracts(self) -> "ContractVersions":
        from dpone_impact_dagster.gate.contracts.versions import ContractVersions

        return ContractVersions(
            self.project, self.history, self.proposals, self._planner, self.sources
        )

    @cached_property
    def dbt(self) -> "DbtChanges":
        from dpone_impact_dagster.gate.dbt_changes import DbtChanges

        return DbtChanges(self.project, self.history, self.sources)

    @cached_property
    def drift(self) -> "DriftWatch":
        from dpone_impact_dagster.gate.drift import DriftWatch

        return DriftWatch(self.project, self.history, self.proposals, self.sources)

    def open_drift(self) -> list[Drift]:
        """What the last look at each target found. It reads only the store."""
        return open_drift(self.project.store, self.project.targets)

    def proposal(self, given: str | Path, hints: Hints = NO_HINTS) -> Proposal:
        """By its path or, inside a project, by its name."""
        return self.proposals.read(self.project.locate(given), hints)

    def plan(self, proposal: Proposal, *, keep: bool = False) -> Review:
        """A review whose plan also lists what no approval can lift. `keep` is for no project."""
        review = self._reviews.review(proposal, publish=keep, observe=not proposal.policy.enforced)
        return replace(review, plan=review.plan.blocked_by(review.verdict.obstacles))

    def review(
        self,
        proposal: Proposal,
        approval_files: Sequence[Path] = (),
        handed: HandedPlan | None = None,
    ) -> Review:
        """Plan afresh and judge the approvals. A project's store keeps both."""
        return self._reviews.review(proposal, approval_files, handed, observe=True)

    def announce(self, review: Review) -> Verdict:
        """Tell the owners, and return the verdict with all else that a reader of it should know."""
        proposal, plan, verdict = review.proposal, review.plan, review.verdict
        untold = self._notices.planned(proposal, plan)
        notes = [
            note
            for note in self.statuses.of(proposal).notes
            if note not in verdict.holds + verdict.blockers
        ]
        release = self.releases.decide(proposal, plan, verdict)
        waits_for = (release,) if isinstance(release, Finding) else ()
        return replace(
            verdict, holds=verdict.holds + waits_for, warnings=(*verdict.warnings, *notes, *untold)
        )

    def status(self) -> list[MigrationStatus]:
        """Of every migration. Where an apply has not reported back, the ledger is asked."""
        found = []
        for status in self.statuses.all():
            if status.state == State.STARTED:
                status, _ = self.progress(self.proposal(status.migration))
            found.append(status)
        return found

    def audit(self, first: date | None = None, last: date | None = None) -> "list[AuditRow]":
        from dpone_impact_dagster.gate.audit import audit_trail

        return audit_trail(self.project, self.history, first, last)

    def send_again(self) -> None:
        """Try once more each message that did not arrive, and whose pause is over."""
        self._notices.send_again(self.project.migrations())

    def approve(
        self,
        proposal: Proposal,
        terms: Terms,
        seen: Seen,
        save: Callable[[Approval], Path] | None = None,
    ) -> tuple[Approval, Review]:
        """Approve the plan that was seen, and no other. `save` writes it to a file too."""
        by = person_named(terms.by)
        plan = self._planner.plan(proposal)
        self._decisions.require_seen(proposal, plan, seen)
        approval = draft_approval(proposal, plan, terms, self._decisions.next_moment(proposal, by))
        files = list(filter(Path.is_file, [save(approval)] if save else []))
        # A pipeline that is run again approves again, so this is no refusal.
        if not (unrecorded := self._decisions.too_late(proposal, "approve")):
            unrecorded = unless_read_only(lambda: self._reviews.keep(proposal, plan, [approval]))
            if unrecorded and not save:
                raise ImpactError(unrecorded, transient=True)
        verdict = self._judge.verdict(proposal, plan, approval_files=files)
        return approval, Review(
            proposal=proposal, plan=plan, verdict=verdict, unrecorded=unrecorded
        )

    def count_reviews(self, proposal: Proposal, pull: PullReviews) -> list[Finding]:
        """Record GitHub's reviews as decisions, and say why any of them does not count."""
        if self._decisions.too_late(proposal, "approve"):
            return []
        return ReviewCount(self.project, self.history, self._planner, proposal, pull).record()

    def adopt(self, review: Review) -> list[Approval]:
        """Keep, for Dagster to show, the approvals given elsewhere or granted by the policy."""
        approvals = self.releases.adoptable(review.proposal, review.plan, review.verdict)
        self._reviews.keep(review.proposal, review.plan, approvals)
        return approvals

    def respond(
        self,
        proposal: Proposal,
        kind: ResponseKind,
        by: str,
        reason: str = "",
        pack_id: str | None = None,
    ) -> tuple[Response, list[Finding]]:
        """Reject, revoke or acknowledge. `pack_id` is that of the SQL which the person saw."""
        by = person_named(by)
        if pack_id not in (None, proposal.pack_id):
            raise Refusal(Code.RESPONSE_TO_OTHER_SQL.finding(migration=proposal.name))
        if kind == "acknowledged":
            self._decisions.require_notice(
                proposal, by, lambda: self.details(proposal, None).verdict
            )
        return self._decisions.respond(proposal, kind, by, reason)

    def apply(self, proposal: Proposal, request: Request) -> tuple[Outcome, Review | None]:
        """The result, and the review that it rests on if the gate was asked."""
        return self._applies.run(proposal, request)

    def rehearse(self, proposal: Proposal, sample_rows: int = 0) -> Rehearsal:
        """Run it in a scratch copy after its pending predecessors, with its downstream models."""
        migration = proposal.migration
        if migration.blockers or not (migration.phases or proposal.dbt):
            return Rehearsal(pack_id=migration.pack_id, blockers=migration.blockers)
        script = proposal.alongside or proposal
        waiting = self._queue.predecessors(script) if migration.phases else ()
        earlier = [other.migration for other, _ in waiting if other]
        graph = self.sources.graph_of(proposal)
        derive = proposal.dbt.derivations if proposal.dbt else lineage.derivations
        downstream = derive(graph, sorted(touched_tables(migration)))
        rehearsal = self._migrations.executor(script).rehearse(earlier, downstream, sample_rows)
        rehearsal = replace(rehearsal, pack_id=proposal.pack_id)
        self.history.add(RecordKind.REHEARSED, proposal.name, proposal.pack_id, rehearsal=rehearsal)
        return rehearsal

    def fix(self, proposal: Proposal) -> "Patch":
        """The patch that mends the dbt project. Nothing is written until the caller says so."""
        # Jinja and sqlglot's optimizer take longer to import than a small plan takes.
        from dpone_impact_dagster.gate.fixes import patch_for

        return patch_for(proposal, self.sources)

    def needs_rehearsal(self, proposal: Proposal) -> bool:
        return needs_rehearsal(self.history, proposal)

    def progress(self, proposal: Proposal) -> tuple[MigrationStatus, Progress]:
        """The status with the ledger's word, where that can be had, and else with why not."""
        status = self.statuses.of(proposal)
        executor = self.proposals.kind_of(proposal).executor(proposal)
        try:
            progress = executor.progress()
        except ImpactError as error:
            if not self.project.declared:
                raise
            unread = error.finding.worded("This is the store's copy; the ledger was not read.")
            return status.being(status.state, unread), Executor.progress(executor)
        return status.by_ledger(progress), progress

    def details(
        self, proposal: Proposal, progress: Progress | None, approval_files: Sequence[Path] = ()
    ) -> Review:
        """A review that leaves no record."""
        plan = self._planner.plan(proposal, progress)
        verdict = self._judge.verdict(
            proposal, plan, approval_files=approval_files, progress=progress
        )
        return Review(proposal=proposal, plan=plan, verdict=verdict)

    def generate(self, name: str) -> None:
        """Have the project's command write this pack, unless the one that is there has started."""
        generator = generators(self.project).get(name)
        start = self.history.latest(name, [RecordKind.STARTED])
        if generator and not (start and status_of(self.history, name, start.pack_id).is_under_way):
            generate(self.project, generator)

    def share_objections(self) -> None:
        """Note Dagster's queued objections in the store, where the command sees them."""
        self._objections.share()

    def _kind_named(self, kind: FileKind) -> ProposalKind:
        if kind == "dbt":
            return self.dbt
        return self.contracts if kind == "contract" else self._migrations
