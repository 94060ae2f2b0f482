"""When a shadow table may be emptied and filled again, and how."""

from collections.abc import Sequence

from dpone_impact_dagster.apply.ledger import events
from dpone_impact_dagster.apply.ledger.state import LedgerState
from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.steps import MOVES, WRITES, Step, between
from dpone_impact_dagster.changes.timeline import Relation
from dpone_impact_dagster.targets import Target


def is_private(target: Target, relation: Relation, recorded: LedgerState) -> bool:
    """Whether this migration made the table, and has yet to show it to readers or to drop it."""
    done = recorded.done.get(relation.created.number) if relation.created else None
    if not relation.created or not relation.moves or recorded.has_started(relation.moves[0].number):
        return False
    name = relation.first_name
    if done:
        made = [seen.state for seen in done.created if seen.table == name]
    elif recorded.in_doubt and recorded.in_doubt.step == relation.created.number:
        return all(seen.state is None for seen in recorded.in_doubt.before)
    else:
        return False
    now = target.observe(name)
    return bool(
        made and made[0] and now and now.identity == made[0].identity and not now.feeds_views
    )


def reopening(
    target: Target, relation: Relation, steps: Sequence[Step], recorded: LedgerState, reason: str
) -> events.Reopened | None:
    """How to take back what was written to a private table, if that is sure to lose nothing."""
    if not (relation.writes and relation.created and is_private(target, relation, recorded)):
        return None
    name = relation.first_name
    started = [s for s in steps if recorded.has_started(s.number) and not s.validates]
    on_it = [s for s in started if s.number >= relation.created.number and s.mentions(name)]
    # A view, a trigger or a foreign key could have carried rows into it, or out.
    if any(not s.changes_nothing and (s.tables - {name} or s.does(act.Unknown)) for s in on_it):
        return None
    since = [step for step in on_it if step.number >= relation.writes[0].number]
    quoted = target.dialect.quote_table(name)
    if all(s.only(*WRITES, act.CreateIndex, act.AddConstraint, act.ObjectChange) for s in since):
        again, clear = [s for s in since if s in relation.writes], f"TRUNCATE TABLE {quoted}"
    elif all(step.tables == {name} for step in on_it):
        again, clear = on_it, f"DROP TABLE IF EXISTS {quoted}"
    else:
        return None
    for step in started:
        if again and step.number > again[0].number and step not in on_it:
            feeds = any(redone.mentions(table) for redone in again for table in step.tables)
            if feeds or step.does(act.Unknown, act.UseSchema, *MOVES):
                return None
    if not again:
        return None
    checks = [s for s in between(steps, again[0], relation.moves[0]) if s.validates]
    return events.Reopened(tuple(s.number for s in (*again, *checks)), reason, clear)
