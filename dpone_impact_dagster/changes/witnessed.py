"""What an engine was seen to do, as changes like any other."""

from msgspec.structs import replace

from dpone_impact_dagster.changes.rules import RULES, change_for
from dpone_impact_dagster.model.changes import Change, Hazard
from dpone_impact_dagster.model.witnessed import WitnessedChange
from dpone_impact_dagster.model.wording import counted


def is_harmful(seen: WitnessedChange) -> bool:
    return bool(RULES[seen.kind].risks)


def as_change(seen: WitnessedChange) -> Change:
    """Counts are left out, since they differ from one try to the next."""
    # Those who read a partition's rows know them by the name of the whole table.
    through_parent = seen.parents and RULES[seen.kind].hazard in (Hazard.ROWS, Hazard.COLUMN_VALUES)
    change = change_for(
        seen.kind,
        seen.parents[-1] if through_parent else seen.table,
        column=seen.column,
        before="another table" if seen.kind == "cutover" else None,
        after=str(seen.renamed_to) if seen.renamed_to else seen.detail,
        detail=seen.detail,
    )
    return replace(change, phase=seen.phase, witnessed=True)


def told(seen: WitnessedChange) -> str:
    count = "" if seen.rows is None else f" ({counted(seen.rows, 'row')})"
    return as_change(seen).summary + count
