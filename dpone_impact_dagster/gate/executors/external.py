"""`apply: external`: after the gate, the team's own tool does the work.

No ledger is in reach, so the evidence store alone keeps the command from running twice.
"""

from pathlib import Path

from msgspec.structs import replace

from dpone_impact_dagster import apply
from dpone_impact_dagster.evidence.status import open_starts
from dpone_impact_dagster.gate.executors.base import Authorize, AuthorizeRollback, Request
from dpone_impact_dagster.gate.executors.handover import (
    judged_file,
    may_run_rollback,
    undoes_itself,
)
from dpone_impact_dagster.gate.executors.ledger import LedgerExecutor
from dpone_impact_dagster.model.errors import InputError, Refusal
from dpone_impact_dagster.model.execution import Authorization, CommitJudge, Outcome, Stage
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.project.commands import filled_command, run_command


class ExternalExecutor(LedgerExecutor):
    """Where the target has a connection too, it is still rehearsed there."""

    _has_started = False

    def apply(self, request: Request, authorize: Authorize) -> Outcome:
        if self.stage.finished:
            return self.outcome("already_applied")
        if not request.execute:
            return apply.preview(self.migration, phase=request.phase).under(authorize())
        if request.phase:
            raise InputError("An external apply runs whole, so it takes no --phase.")
        name, path = self.migration.name, self.proposal.file.path
        # Filled in now, so that a variable which is not set stops it before it starts.
        command = self._command(path)
        if may_run_rollback(self.proposal.target.command, self.migration, path):
            raise Refusal(Code.EXTERNAL_READS_ROLLBACK.finding(path=path))
        if open_starts(self.history, name):
            return self._unknown()
        authorization, self._has_started = authorize(), True
        # Each applier records its start and then looks, so of two at once, one sees the other.
        self.history.reload()
        if self.stage.finished:
            return self.outcome("already_applied")
        if len(open_starts(self.history, name)) != 1:
            return self._unknown()
        if authorization.through_phase:
            raise Refusal(
                Code.EXTERNAL_RUNS_WHOLE.finding(through_phase=authorization.through_phase)
            )
        outcome = self._run(authorization) if command else self.outcome("awaiting_external")
        if not command and undoes_itself(self.migration, path):
            outcome = outcome.noting(Code.EXTERNAL_READS_ROLLBACK.finding(path=path))
        return outcome.under(authorization)

    def roll_back(
        self, by: str, authorize: AuthorizeRollback, judge: CommitJudge, *, execute: bool
    ) -> Outcome:
        raise Refusal(Code.EXTERNAL_ROLLBACK.finding(migration=self.migration.name))

    def settle(self, step: int | None, ran: bool, by: str) -> Outcome:
        if ran:
            return self.outcome("marked_applied", Stage.MARKED).decided_by(
                by, "Its external apply ran."
            )
        return self.outcome("awaiting_external").decided_by(by)

    def keep(self, outcome: Outcome) -> None:
        # Another applier's start stays open until that applier, or a person, answers it.
        if outcome.status == "outcome_unknown":
            return
        if outcome.blockers and not self._has_started:
            self.history.reload()
            if open_starts(self.history, self.migration.name):
                return
        super().keep(outcome)

    def _command(self, path: Path) -> list[str]:
        target, values = self.proposal.target, {"path": str(path), "name": self.migration.name}
        place = f"{self.project.file}: targets.{target.name}.command"
        return filled_command(target.command, values, place)

    def _run(self, authorization: Authorization) -> Outcome:
        migration, path = self.migration, self.proposal.file.path
        now = self.project.read_migration(self.proposal.file, migration.engine)
        if (now.phases, now.rollback, now.pack) != (
            migration.phases,
            migration.rollback,
            migration.pack,
        ):
            raise Refusal(Code.EDITED_SINCE_JUDGED.finding(path=path))
        ids = {
            "DPONE_IMPACT_PACK_ID": migration.pack_id,
            "DPONE_IMPACT_PLAN_ID": authorization.impact_plan_id,
        }
        with judged_file(migration, path) as handed:
            problem = run_command(self._command(handed), self.project.root, ids)
        if problem:
            return self.outcome("failed", blockers=[Code.EXTERNAL_FAILED.finding(problem=problem)])
        return replace(self.outcome("applied", Stage.APPLIED), phases_done=migration.phase_names)

    def _unknown(self) -> Outcome:
        unknown = Code.EXTERNAL_OUTCOME_UNKNOWN.finding(migration=self.migration.name)
        return self.outcome("outcome_unknown", blockers=[unknown])
