"""Apply: take the lock, plan again, judge again, and only then run."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from dpone_impact_dagster import apply
from dpone_impact_dagster.evidence.snapshots import save_snapshot
from dpone_impact_dagster.gate.decisions import keep_approval
from dpone_impact_dagster.gate.executors.external import apply_externally
from dpone_impact_dagster.gate.notices import announce
from dpone_impact_dagster.gate.outcomes import keep_outcome, outcome_of, refusal
from dpone_impact_dagster.gate.plans import database_snapshot, plan_of, publish, started_plan
from dpone_impact_dagster.gate.proposals import Proposal
from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.gate.verdicts import observe, verdict_on
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.verdict import Verdict, authorization
from dpone_impact_dagster.model.errors import ImpactError, InputError, Refusal
from dpone_impact_dagster.model.execution import Authorization, Outcome, Progress, Stage, StepReport
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.project.connections import opened
from dpone_impact_dagster.targets import Target


class _Held(Refusal):
    def __init__(self, why: Sequence[Finding]) -> None:
        super().__init__(why[0].message, code=why[0].code)
        self.why = why


@dataclass
class Attempt:
    """One try at applying. `plan` and `verdict` are set once the gate has been asked."""

    bench: Workbench
    proposal: Proposal
    execute: bool
    approval_files: Sequence[Path] = ()
    phase: str | None = None
    on_step: Callable[[StepReport], None] | None = None
    # A caller's own condition on the verdict; what it returns refuses the apply.
    insist: Callable[[Plan, Verdict], Sequence[Finding]] = lambda plan, verdict: ()
    plan: Plan | None = None
    verdict: Verdict | None = None

    def run(self) -> Outcome:
        apply.check_phase(self.proposal.migration, self.phase)
        try:
            outcome = self._outcome()
        except _Held as held:
            outcome = refusal(self.bench, self.proposal, self.plan, held.why)
        except InputError:
            raise
        except ImpactError as error:
            outcome = outcome_of(
                self.bench,
                self.proposal,
                status="blocked" if isinstance(error, Refusal) else "failed",
                blockers=(Finding(error.code, str(error)),),
                transient=error.transient,
            )
        if verdict := self.verdict:
            overruled = [
                Finding(f.code, f"The gate would have blocked it: {f.message}")
                for f in verdict.would_block
            ]
            warnings = (*overruled, *verdict.warnings, *outcome.warnings)
            outcome = replace(outcome, warnings=tuple(dict.fromkeys(warnings)))
        return self._kept(outcome) if self.execute else outcome

    def _outcome(self) -> Outcome:
        bench, proposal = self.bench, self.proposal
        migration, config = proposal.migration, proposal.target
        if migration.blockers:
            raise _Held(migration.blockers)
        elsewhere = config.apply == "external"
        stage = bench.stage(proposal)
        if stage == Stage.ABANDONED:
            message = f"{proposal.name} was abandoned. To try again, write a new migration."
            raise _Held([Finding("migration.abandoned", message)])
        if stage == Stage.MARKED or (stage.finished and elsewhere):
            return outcome_of(bench, proposal, status="already_applied")
        if proposal.contract:
            return self._take_effect(stage)
        if elsewhere and self.execute:
            if self.phase:
                raise InputError("An external apply runs whole, so it takes no --phase.")
            return apply_externally(bench, proposal, self._authorize)
        if elsewhere or (config.connection is None and not self.execute):
            leave = self._authorize()
            preview = apply.preview(migration, phase=self.phase)
            return replace(
                preview,
                impact_plan_id=leave.impact_plan_id,
                basis=leave.basis,
                approvers=leave.approvers,
            )
        if config.connection is None:
            # Say what the gate says before asking for a connection.
            self._judge()
        with opened(
            bench.project, proposal.target_name, config, read_only=not self.execute
        ) as target:
            outcome = apply.apply_migration(
                target,
                migration,
                lambda progress: self._authorize(target, progress),
                phase=self.phase,
                execute=self.execute,
                on_step=self.on_step,
            )
            return self._with_backfill_counts(target, outcome)

    def _take_effect(self, stage: Stage) -> Outcome:
        """A contract's version has no SQL. It is in force once its result is in the store."""
        bench, proposal = self.bench, self.proposal
        if stage.finished or (proposal.contract and proposal.contract.is_past):
            return outcome_of(bench, proposal, status="already_applied")
        leave = self._authorize()
        return outcome_of(
            bench,
            proposal,
            status="applied" if self.execute else "dry_run",
            stage=Stage.APPLIED if self.execute else stage,
            impact_plan_id=leave.impact_plan_id,
            basis=leave.basis,
            approvers=leave.approvers,
        )

    def _with_backfill_counts(self, target: Target, outcome: Outcome) -> Outcome:
        migration = self.proposal.migration
        if outcome.status != "applied" or migration.pack or "prepare" not in migration.phase_names:
            return outcome
        from dpone_impact_dagster.conform.increments import backfill_counts

        # The migration is applied whether or not this can be read.
        with suppress(ImpactError):
            return replace(
                outcome, warnings=(*outcome.warnings, *backfill_counts(target, migration))
            )
        return outcome

    def _judge(
        self, target: Target | None = None, progress: Progress | None = None
    ) -> tuple[Plan, Verdict]:
        bench, proposal = self.bench, self.proposal
        sources = proposal.policy.sources
        # Waiting for the lock may have taken long enough for a revocation to arrive.
        bench.forget()
        if target and self.execute and sources.database is True:
            save_snapshot(
                bench,
                target.snapshot(sources.query_log),
                True,
                database_snapshot(proposal.target_name),
            )
        self.plan = plan = plan_of(bench, proposal, started_plan(progress))
        self.verdict = verdict = verdict_on(
            bench,
            proposal,
            plan,
            approval_files=self.approval_files,
            phases_done=progress.phases_done if progress else None,
            ledger=(lambda earlier: apply.progress(target, earlier).stage) if target else None,
        )
        if why := verdict.blockers or (*verdict.holds, *self.insist(plan, verdict)):
            raise _Held(why)
        return plan, verdict

    def _authorize(
        self, target: Target | None = None, progress: Progress | None = None
    ) -> Authorization:
        bench, proposal = self.bench, self.proposal
        plan, verdict = self._judge(target, progress)
        if self.execute:
            publish(bench, proposal, plan)
            for approval in verdict.approvals:
                keep_approval(bench, proposal.name, approval)
            if verdict.status == "observed":
                observe(bench, plan, verdict)
            bench.record(
                "started", proposal.name, proposal.pack_id, impact_plan_id=plan.impact_plan_id
            )
        return authorization(plan, proposal.policy, verdict)

    def _kept(self, outcome: Outcome) -> Outcome:
        """The ledger has the truth, so a store that is down must not hide what happened."""
        # Another applier's start stays open until that applier, or a person, answers it.
        if outcome.status == "outcome_unknown" and self.proposal.target.apply == "external":
            return outcome
        try:
            keep_outcome(self.bench, outcome)
            self._announce(outcome)
        except ImpactError as error:
            lost = Finding(error.code, f"{error} Apply again later to copy the result there.")
            return replace(outcome, warnings=(*outcome.warnings, lost))
        return outcome

    def _announce(self, outcome: Outcome) -> None:
        if self.plan and outcome.status == "applied":
            announce(self.bench, self.proposal, self.plan, "applied")
        elif self.plan and outcome.status in ("failed", "outcome_unknown"):
            detail = " ".join(finding.message for finding in outcome.blockers)
            announce(self.bench, self.proposal, self.plan, "failed", detail)
