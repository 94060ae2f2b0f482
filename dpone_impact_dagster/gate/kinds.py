"""What a kind of proposal supplies. SQL is in `migrations.py`, and contracts in `contracts/`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from msgspec import Struct

from dpone_impact_dagster.changes.background import Background
from dpone_impact_dagster.evidence.status import MigrationStatus
from dpone_impact_dagster.gate.executors.base import Executor
from dpone_impact_dagster.gate.proposal import Hints, Proposal
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.verdict import Circumstances
from dpone_impact_dagster.model.execution import Stage
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.project.project import MigrationFile
from dpone_impact_dagster.targets import Target


class Case(Struct, frozen=True, kw_only=True):
    """What a rule is asked about."""

    proposal: Proposal
    plan: Plan
    status: MigrationStatus
    # During an apply: the stage of any migration, by the target's own ledger.
    ledger_stage: Callable[[Migration], Stage] | None = None


class ProposalKind(ABC):
    @abstractmethod
    def read(self, file: MigrationFile, hints: Hints) -> Proposal: ...

    @abstractmethod
    def executor(self, proposal: Proposal) -> Executor: ...

    def background(self, proposal: Proposal) -> Background:
        """What is known of its database, for judging SQL that goes with it."""
        return Background()

    def forerunners(self, proposal: Proposal) -> Sequence[Migration]:
        """The earlier migrations that may have backfilled a column which it drops."""
        return ()

    def as_found(self, proposal: Proposal, database: Target, *, keep: bool) -> Proposal:
        """With the risks that only the live catalog shows. `keep` lets later plans see them."""
        return proposal

    def announce(self, proposal: Proposal, plan: Plan) -> None:  # noqa: B027
        """Tell those who must hear of one of its own, besides the consumers' owners."""

    # The rest is asked about the proposals of every kind, in a project that has this one.

    def circumstances(self, case: Case) -> Circumstances:
        return Circumstances()

    def watched(self, proposal: Proposal) -> object:
        """A value that differs whenever `circumstances` may."""
        return None

    def published(self, proposal: Proposal) -> None:  # noqa: B027
        """Called once a plan is in the store."""
