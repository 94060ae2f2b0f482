"""What a reviewer needs beside the plan: who proposed it, how far it has run, how to decide."""

from datetime import datetime

from msgspec import Struct

from dpone_impact_dagster.model.comparisons import described
from dpone_impact_dagster.model.execution import Rehearsal, Stage
from dpone_impact_dagster.model.times import spoken
from dpone_impact_dagster.model.wording import counted, listed

_STAGE_WORDS = {
    Stage.PENDING: "Has not run",
    Stage.PARTIAL: "Half run",
    Stage.APPLIED: "Applied",
    Stage.MARKED: "Marked as applied",
    Stage.ROLLED_BACK: "Rolled back",
    Stage.ABANDONED: "Abandoned",
}

_MOST_COMPARISONS = 12


class Authorship(Struct, frozen=True, kw_only=True):
    """From the file's last commit, and the comment that it begins with."""

    by: str = ""
    commit: str = ""
    subject: str = ""
    comment: str = ""

    def sentence(self) -> str:
        why = self.comment or self.subject
        if not self.by:
            return f"Why: {why}" if why else ""
        commit = f"{self.commit}, {self.subject}" if self.comment else self.commit
        return f"Proposed by {self.by} (commit {commit}): {why}"


class Choices(Struct, frozen=True, kw_only=True):
    """How to decide: commands, and Dagster's pages where they are known."""

    save: str = ""
    approve: str = ""
    reject: str = ""
    review_link: str = ""
    approve_link: str = ""
    reject_link: str = ""
    finished: bool = False

    def lines(self) -> list[str]:
        if self.finished:
            return ["Nothing to approve: a migration of this name has been applied or retired."]
        labelled = {
            "Save this plan": self.save,
            "Approve it": self.approve,
            "Or in Dagster": self.approve_link,
            "Object to it": self.reject,
        }
        return [f"{label}: {step}" for label, step in labelled.items() if step]


class Briefing(Struct, frozen=True, kw_only=True):
    now: datetime | None = None
    stage: Stage = Stage.PENDING
    # When it reached that stage, and on whose word.
    since: datetime | None = None
    decided_by: tuple[str, ...] = ()
    authorship: Authorship = Authorship()
    rehearsal: Rehearsal | None = None
    choices: Choices = Choices()

    def progress(self) -> str:
        when = f" on {spoken(self.since)}" if self.since else ""
        who = ""
        if self.decided_by:
            is_approved = self.stage in (Stage.APPLIED, Stage.PARTIAL)
            who = f"{', approved' if is_approved else ''} by {listed(self.decided_by)}"
        return _STAGE_WORDS[self.stage] + when + who


NO_BRIEFING = Briefing()


def rehearsal_lines(rehearsal: Rehearsal | None) -> list[str]:
    """What a rehearsal found, in numbers."""
    if rehearsal is None:
        return []
    failed, built = rehearsal.consumers_failed, rehearsal.consumers_built
    found = ["The migration itself failed." if rehearsal.blockers else "The migration ran."]
    if failed:
        found.append(f"{counted(len(failed), 'consumer')} failed afterwards: {listed(failed)}.")
    if built:
        found.append(f"{counted(len(built), 'consumer')} built.")
    if probes := rehearsal.probes_passed:
        found.append(f"{counted(len(probes), 'probe')} of the live data passed.")
    if compared := described(rehearsal.comparisons):
        found.append(f"Compared on {rehearsal.sample}:")
    if len(compared) > _MOST_COMPARISONS:
        compared[_MOST_COMPARISONS:] = [f"and {len(compared) - _MOST_COMPARISONS:,} more"]
    return [" ".join(found), *compared]
