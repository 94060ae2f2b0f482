"""Where a breaking version stands with its registered consumers, and giving them notice."""

from collections.abc import Collection
from datetime import datetime

from msgspec.structs import replace

from dpone_impact_dagster.conform.recognition import serves
from dpone_impact_dagster.contracts.evolution.process import ProcessReview, review_process
from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import RESPONSES, Delivery, RecordKind
from dpone_impact_dagster.gate.contracts.registry import ContractProposal, Revision
from dpone_impact_dagster.gate.proposals import Proposals
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.policy import same_person
from dpone_impact_dagster.impact.verdict import Circumstances, Deprecation
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.wording import suggestion
from dpone_impact_dagster.notify.delivery import record_delivery, send
from dpone_impact_dagster.project.project import Project
from dpone_impact_dagster.report.messages import affected, listing_message

_NOTICE = "deprecation"


class Deprecations:
    def __init__(self, project: Project, history: History, proposals: Proposals) -> None:
        self._project, self._history, self._proposals = project, history, proposals

    def review(
        self, version: ContractProposal, plan: Plan, carried_out_by: str = ""
    ) -> ProcessReview:
        """An answer to the SQL that carries a version out counts for that SQL too."""
        revision, policy, history = version.revision, version.policy, self._history
        if not revision.old:
            return ProcessReview(breaking=False)
        notified: dict[str, datetime] = {}
        for record in history.about(revision.pack_id, [RecordKind.NOTIFIED]):
            if (sent := record.delivery) and sent.event == _NOTICE and not sent.error:
                notified.setdefault(sent.owner, record.at)
        packs = {revision.pack_id, carried_out_by or revision.pack_id}
        records = [record for pack in packs for record in history.about(pack, RESPONSES)]
        answers = [r.response for r in sorted(records, key=lambda r: r.at) if r.response]
        last_words = {answer.by.strip().casefold(): answer.kind for answer in answers}
        agreeing = [person for person, kind in last_words.items() if kind == "acknowledged"]
        named = [consumer.owner for consumer in plan.impacted_consumers]
        named += [entry.owner for entry in plan.stale_consumers + plan.impacted_writers]
        owners = list(filter(None, named))
        registered = [*owners, *revision.old.consumers, *revision.contract.consumers]
        return review_process(
            revision.old,
            revision.new,
            consumers=owners,
            notified=notified,
            acknowledged=[o for o in registered if any(policy.speaks_for(p, o) for p in agreeing)],
            now=history.now(),
            both_available=self.both_served(revision),
            allow_longer_text=policy.allow_longer_text,
        )

    def both_served(self, revision: Revision) -> bool:
        """Whether SQL that `conform` wrote for the two versions has run, as far as its backfill."""
        if not (revision.old and revision.new):
            return False
        ran = (RecordKind.APPLIED, RecordKind.MARKED, RecordKind.PARTIAL)
        for file in self._project.migrations().values():
            if not (file.is_script and self._history.entries(file.name, ran)):
                continue
            try:
                proposal = self._proposals.read(file)
            except InputError:
                continue
            status = self._proposals.status(proposal)
            is_filled = status.stage.is_applied or "expand" in status.phases_done
            if is_filled and serves(proposal.migration, (revision.old, revision.new)):
                return True
        return False

    def give_notice(
        self, version: ContractProposal, plan: Plan, told: Collection[str] = ()
    ) -> list[Delivery]:
        """Tell each consumer once, which starts their window. `told` have heard by other means."""
        review, revision = self.review(version, plan), version.revision
        if review.window_ends is None:
            return []
        for name in told:
            if not any(same_person(name, owner) for owner in review.registered):
                hint = suggestion(name, review.registered)
                raise InputError(f"{name} is not a registered consumer of this change. {hint}")
        fate = (
            f"{revision.new.version} is a breaking change" if revision.new else "is to be deleted"
        )
        title = f"The contract {revision.contract.name or revision.contract.id} {fate}"
        closing = (
            f"The deprecation window ends on {review.window_ends:%Y-%m-%d}. When you are ready, "
            f"run `dpone-impact acknowledge {version.name} --by NAME`, or acknowledge_job in "
            "Dagster."
        )
        deliveries = []
        for owner in review.to_notify:
            place, channel = f"owners.{owner}.channel", version.policy.team(owner).channel
            if any(same_person(name, owner) for name in told):
                error = None
            elif channel:
                items = [s.summary for s in plan.subjects if s.risk_tags] + affected(plan, owner)
                text = listing_message(title, "What changes, and what it reaches:", items, closing)
                error = send(place, channel, text, "warning")
            else:
                # Nothing was attempted, so there is nothing to record.
                deliveries.append(
                    Delivery(owner=owner, event=_NOTICE, error=f"{place} is not set.")
                )
                continue
            deliveries.append(Delivery(owner=owner, event=_NOTICE, error=error))
            record_delivery(self._history, plan, deliveries[-1])
        return deliveries


def owed(review: ProcessReview, name: str, phase: str | None = None) -> Circumstances:
    """The steps that a version has yet to take, as what holds it or the SQL that carries it out."""
    blockers = []
    for blocker in review.blockers:
        if blocker.has(Code.CONTRACT_NOTICE_MISSING):
            blocker = blocker.worded(after=f"Run `dpone-impact contract notify {name}`.")
        elif blocker.has(Code.CONTRACT_WINDOW_OPEN) and review.unanswered:
            blocker = blocker.worded(
                after=f"Each can run `dpone-impact acknowledge {name} --by NAME`."
            )
        blockers.append(blocker)
    deprecation = Deprecation(
        migration=name,
        window_ends=review.window_ends,
        days_left=review.days_left,
        registered=review.registered,
        not_notified=review.to_notify,
        unanswered=review.unanswered,
    )
    found = Circumstances(deprecations=(deprecation,) if review.breaking else ())
    if phase is None:
        return replace(found, blockers=tuple(blockers))
    hint = f"This holds the phase {phase}; `approve --through-phase` frees earlier ones."
    return replace(found, phase_blockers=tuple((phase, b.worded(after=hint)) for b in blockers))
