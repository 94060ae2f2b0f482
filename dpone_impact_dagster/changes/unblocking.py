"""Looking into DO blocks, for the checks that are made around a step."""

from collections.abc import Iterable, Iterator

from dpone_impact_dagster.changes import actions as act


def unblocked(actions: Iterable[act.Action]) -> Iterator[act.Action]:
    """With the actions of each block in its place, as if every branch ran."""
    for action in actions:
        if isinstance(action, act.Block):
            yield from unblocked(action.actions)
        else:
            yield action
