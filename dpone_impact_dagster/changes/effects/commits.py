"""Where a transaction may end though the script does not say so.

`SET LOCAL` and `ON COMMIT DROP` end with it, and a name can then mean another table.
"""

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.steps import Step

# Statements with these words may refuse to run within a transaction.
_ALONE = {"concurrently", "vacuum", "reindex", "cluster", "database", "tablespace", "discard"}
_IN_TRANSACTION = (act.Query, act.Insert, act.Update, act.Delete, act.AddColumn)


class Commits:
    def __init__(self, *, autocommit: bool) -> None:
        self._autocommit = autocommit
        self._previous: Step | None = None
        self._is_written = False
        # A new enum value or a deferred constraint makes some later statements ask for a commit.
        self._has_unfinished_work = False

    def may_come_before(self, step: Step) -> bool:
        previous, self._previous = self._previous, step
        was_written = self._is_written
        if step.verb in ("begin", "commit", "rollback"):
            self._is_written = step.verb == "begin"
        if previous is None:
            return False
        if previous.phase != step.phase:
            return True
        self._has_unfinished_work |= "deferred" in previous.words or any(
            change.rule == "add_enum_value" for change in previous.each(act.ObjectChange)
        )
        return not was_written and (
            self._autocommit
            or previous.autocommit
            or step.autocommit
            or self._has_unfinished_work
            or step.verb == "begin"
            or any(map(_stands_alone, (previous, step)))
        )


def _stands_alone(step: Step) -> bool:
    if step.does(act.Block, act.Call):
        return "call" in step.words or "commit" in step.sql.lower()
    return not step.only(*_IN_TRANSACTION) and bool(step.words & _ALONE)
