"""Every kind of change to a dbt model. A kind that SQL has too keeps its id, for contracts."""

from msgspec import Struct

from dpone_impact_dagster.changes.rules import Rule
from dpone_impact_dagster.model.changes import Change, Hazard, Risk
from dpone_impact_dagster.model.tables import TableName

# A model is built again from its parents, so no change to one destroys data by itself.
_BREAKS = (Risk.COMPATIBILITY_BREAKING,)
_RENAMES = (*_BREAKS, Risk.DIRECT_RENAME)
_NEW_VERSION = "Publish it as a new version of {model}, so that each reader moves when it is ready."

RULES = {
    "add_column": Rule("Adds column {column} to {model}", Hazard.COLUMN_ADDED),
    "drop_column": Rule(
        "Removes column {column} from {model}",
        Hazard.COLUMN_GONE,
        _BREAKS,
        "Move the readers off {model}.{column} first, or in this same change.",
    ),
    "rename_column": Rule(
        "Renames column {column} of {model} to {after}",
        Hazard.COLUMN_GONE,
        _RENAMES,
        "Select both {column} and {after} until the readers of {model} have moved.",
    ),
    "change_type": Rule(
        "Changes the type of {model}.{column}{change}",
        Hazard.COLUMN_VALUES,
        _BREAKS,
        "Check that the readers of {column} accept the new type.",
    ),
    "redefine_column": Rule(
        "Redefines {model}.{column}{change}{detail}",
        Hazard.COLUMN_VALUES,
        _BREAKS,
        "No reader of {column} will fail, so none will notice. Give the new meaning a new name.",
    ),
    "move_column": Rule(
        "Reorders the columns of {model}, which some readers take by position",
        Hazard.COLUMN_ORDER,
        _BREAKS,
        "Have the readers of {model} name their columns first.",
    ),
    "change_rows": Rule(
        "Changes the rows of {model}: it {detail}", Hazard.ROWS, _BREAKS, _NEW_VERSION
    ),
    "create_table": Rule("Adds {model}"),
    "drop_table": Rule(
        "Deletes {model}",
        Hazard.TABLE_GONE,
        _BREAKS,
        "dbt leaves the table of {model} behind, so its readers get old data and no error.",
    ),
    "rename_table": Rule(
        "Moves {model}{change}",
        Hazard.TABLE_GONE,
        _RENAMES,
        "Keep a view at {before} until the readers outside dbt have moved.",
    ),
    "rematerialize_model": Rule(
        "Changes the materialization of {model}{change}",
        Hazard.ROWS,
        _BREAKS,
        "Check the readers that rely on when {model} is computed, or on the history it keeps.",
    ),
    "inline_model": Rule(
        "Makes {model} ephemeral, so that its table is no longer built",
        Hazard.TABLE_GONE,
        _BREAKS,
        "Move the readers outside dbt off {model} first.",
    ),
    "reconfigure_model": Rule("Changes the {detail} of {model}", Hazard.ROWS, _BREAKS),
    "change_hook": Rule(
        "Adds or changes the hook {model}",
        Hazard.NONE,
        _BREAKS,
        "Read the SQL of {model} yourself: lineage does not follow it.",
    ),
    "redefine_model": Rule(
        "Changes {model} in a way that cannot be compared: {detail}", Hazard.UNKNOWN, _BREAKS
    ),
}


class Subject(Struct, frozen=True):
    """A model, by its name and by the table that its readers know."""

    name: str
    table: TableName | None

    def change(
        self,
        kind: str,
        *,
        column: str | None = None,
        before: str | None = None,
        after: str | None = None,
        detail: str = "",
    ) -> Change:
        rule = RULES[kind]
        change = (f" from {before}" if before else "") + (f" to {after}" if after else "")
        words = {"model": self.name, "column": column, "before": before, "after": after}
        words |= {"change": change, "detail": detail}
        return Change(
            kind=kind,
            table=self.table,
            summary=rule.summary.format_map(words),
            hazard=rule.hazard,
            risks=rule.risks,
            column=column,
            before=before,
            after=after,
            recommendation=rule.advice.format_map(words),
        )
