"""What the gate asks of Dagster. The command has no orchestrator, and gets these answers."""

from collections.abc import Mapping

from msgspec import Struct

from dpone_impact_dagster.evidence.records import Record
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.snapshots import Snapshot


class Runs(Struct, frozen=True):
    """The runs that were requested for one cause."""

    failed: int = 0
    cancelled: int = 0
    # Queued, running or successful.
    others: int = 0


class Orchestrator:
    # The run at work.
    run_id: str | None = None
    # Who vouches for the name of the person who launched it.
    proof: str | None = None

    def materialized(self, migration: str) -> Mapping[str, float]:
        """The digest of each approval that the `approval` asset shows, with since when."""
        return {}

    def backs(self, record: Record) -> bool:
        """Whether a stored approval counts."""
        return True

    def queued_objections(self) -> dict[str, str] | None:
        """Migrations with an unfinished reject or revoke run, to its id. None if it cannot tell."""
        return None

    def has_ended(self, run_id: str) -> bool | None:
        return None

    def runs(self, release_key: str) -> Runs:
        return Runs()

    def assets(self) -> Snapshot | None:
        """The team's own assets, for `sources.dagster`."""
        return None

    def pages(self, plan: Plan) -> dict[str, str]:
        """The paths of its pages for a plan, by their fields in a `Record`."""
        return {}
