"""Whether a table with triggers or rules still takes writes once the migration has run."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.wording import clause, listed
from dpone_impact_dagster.targets import Target

if TYPE_CHECKING:
    from dpone_impact_dagster.targets.postgres.trial_writes import FailedWrite


class Writers:
    """Make it before the migration runs on the copy: what fails already is not its doing."""

    def __init__(self, scratch: Target, steps: Sequence[Step]) -> None:
        self._scratch = scratch
        self._names = {table.name for step in steps for table in step.tables}
        self._failed_before = set(self._failures())

    def newly_failing(self) -> Iterable[Finding]:
        return [
            Code.REHEARSAL_WRITE_FAILED.finding(
                one.table, verb=one.verb, fired=listed(one.fired), error=clause(one.error)
            )
            for key, one in self._failures().items()
            if key not in self._failed_before
        ]

    def _failures(self) -> dict[tuple[int, str], "FailedWrite"]:
        if self._scratch.dialect.engine != "postgres":
            return {}
        # Its package imports the driver.
        from dpone_impact_dagster.targets.postgres.trial_writes import failed_writes

        return failed_writes(self._scratch, self._names)
