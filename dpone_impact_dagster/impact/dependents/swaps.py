"""When another table takes a name, all that was tied to the old one stays with the old one."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.impact.dependents.refusals import VIEWS, holds_in
from dpone_impact_dagster.impact.dependents.whereabouts import Whereabouts, says, shown
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.snapshots import Snapshot
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.model.wording import listed

_SHOWN = 50


class _Succession(NamedTuple):
    old: TableName
    # The name under which the successor was made, and that table if the snapshot has it.
    made_as: TableName
    new: TableName | None
    # The step that takes the name from the old one.
    vacated: Step
    # The old table lives on under another name. One that is dropped leaves nothing behind.
    by_rename: bool


def left_behind(steps: Sequence[Step], catalog: Snapshot) -> Iterator[Finding]:
    """For each swap by RENAME, what the migration neither makes again nor drops."""
    for swap in _successions(steps, catalog):
        if swap.by_rename and (left := list(_not_carried(swap, steps, catalog))):
            yield Code.CUTOVER_LEAVES_BEHIND.finding(
                shown(swap.old), objects=listed(left, limit=_SHOWN)
            )


def lost_in_a_remake(steps: Sequence[Step], catalog: Snapshot) -> Iterator[Finding]:
    """The same for a table or view that is dropped and created again."""
    for remake in _successions(steps, catalog):
        if not remake.by_rename and (lost := list(_not_carried(remake, steps, catalog))):
            yield Code.REMAKE_LOSES.finding(shown(remake.old), objects=listed(lost, limit=_SHOWN))


def _successions(steps: Sequence[Step], catalog: Snapshot) -> list[_Succession]:
    places = Whereabouts(catalog)
    vacant: dict[TableName, tuple[Step, bool]] = {}
    found: dict[TableName, _Succession] = {}
    for step in steps:
        for action in step.each(act.TableAction):
            renames = isinstance(action, act.RenameTable)
            moved = places.find(step, action.table)
            if renames or isinstance(action, act.DropTable):
                for table in moved:
                    vacant.setdefault(table, (step, renames))
            name = _name_taken(action)
            for old, (vacated, renamed) in vacant.items():
                if not (name and _is_called(old, step.full(name))):
                    continue
                # A view in the place of a renamed table leaves the table and its readers alone.
                stands_in = (
                    renamed and isinstance(action, act.CreateTable) and action.kind != "table"
                )
                if old in moved or stands_in:
                    found.pop(old, None)
                else:
                    new = next(iter(moved), None)
                    found[old] = _Succession(old, action.table, new, vacated, renamed)
            places.follow(step, action)
    return list(found.values())


def _name_taken(action: act.TableAction) -> TableName | None:
    if isinstance(action, act.RenameTable):
        return TableName(action.to.name, action.to.schema or action.table.schema)
    return action.table if isinstance(action, act.CreateTable) and not action.temporary else None


def _is_called(table: TableName, name: TableName) -> bool:
    return table.name == name.name and name.schema in ("", table.schema)


def _not_carried(swap: _Succession, steps: Sequence[Step], catalog: Snapshot) -> Iterator[str]:
    old, new = swap.old, swap.new
    later = [step for step in steps if step.number > swap.vacated.number]
    # Before the swap, the old name still means the old table.
    on_new = [s for s in steps if s.mentions(swap.made_as) and swap.made_as.name != old.name]
    on_new += [step for step in later if step.mentions(old)]
    drops = [step for step in steps if says(step, "drop")]
    holds = holds_in(catalog)
    moved_already = {(hold.kind, hold.name) for hold in holds if hold.table == new}
    for hold in holds:
        if hold.table != old or (hold.kind, hold.name) in moved_already:
            continue
        is_own = hold.home in (old, None)
        if hold.kind == "foreign key" and not is_own:
            remade = any(says(s, "references") and s.mentions(hold.home or old) for s in on_new)
        else:
            remade = hold.kind == "foreign key" or any(map(hold.is_handled_by, (*on_new, *later)))
        # A DROP of the old table takes a view away, or fails, and the plan says that already.
        told = hold.kind in VIEWS and not swap.by_rename
        if not (remade or told or any(map(hold.is_handled_by, drops))):
            yield str(hold)
    referred = {key.references.table for key in catalog.foreign_keys if key.table == new}
    for key in catalog.foreign_keys:
        parent = key.references.table
        if key.table == old and (new if parent == old else parent) not in referred:
            names = (parent, swap.made_as) if parent == old else (parent,)
            remade = any(says(s, "references") and any(map(s.mentions, names)) for s in on_new)
            if not (remade or any(says(step, "constraint", key.name) for step in drops)):
                yield f"foreign key {key.name} on {shown(old)}"
    granted = {(one.role, one.privileges) for one in catalog.grants if one.table == new}
    wholesale = [step for step in steps if says(step, "all", "tables", "schema", old.schema)]
    for grant in catalog.grants:
        if grant.table == old and (grant.role, grant.privileges) not in granted:
            given = any(says(step, "grant", grant.role) for step in (*on_new, *wholesale))
            if not (given or any(says(step, "revoke", grant.role) for step in steps)):
                yield f"the grant of {listed(grant.privileges, limit=_SHOWN)} to {grant.role}"
