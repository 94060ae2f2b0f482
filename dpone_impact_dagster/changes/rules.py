"""Every kind of change: its risks, what readers meet, and what to do about it.

A rule's id is the change's `kind`, and the title of its section in `docs/changes.md`.
"""

from msgspec import Struct

from dpone_impact_dagster.model.changes import Change, Hazard, LayoutPart, Risk
from dpone_impact_dagster.model.tables import EVERY_TABLE, TableName

_BREAKS = (Risk.COMPATIBILITY_BREAKING,)
_DESTROYS = (*_BREAKS, Risk.DATA_DESTRUCTIVE)
_RENAMES = (*_BREAKS, Risk.DIRECT_RENAME)
_BACK_UP = "Keep a copy of the rows of {table} that this touches: no rollback brings them back."
_BY_HAND = "Lineage does not follow {detail}: search the consumers' code for it."


class Rule(Struct, frozen=True):
    """The texts may use `{table}`, `{column}`, `{before}`, `{after}`, `{change}` and `{detail}`."""

    summary: str
    hazard: Hazard = Hazard.NONE
    risks: tuple[Risk, ...] = ()
    advice: str = ""
    fails_writers: bool = False


RULES = {
    # Columns
    "add_column": Rule("Adds column {column} to {table}", Hazard.COLUMN_ADDED),
    "add_required_column": Rule(
        "Adds column {column} to {table}, which every writer must fill",
        Hazard.COLUMN_ADDED,
        _BREAKS,
        "Give {column} a default, or add it as nullable and tighten it once every writer fills it.",
        fails_writers=True,
    ),
    "companion_column": Rule(
        "Sends new values of {table}.{column} to its companion column {after}",
        Hazard.COLUMN_VALUES,
        advice="Have readers of {column} read {after} too: values of the new type land there.",
    ),
    "drop_column": Rule(
        "Drops column {column} from {table}",
        Hazard.COLUMN_GONE,
        _DESTROYS,
        "Move readers and writers off {table}.{column} first, and drop it in a later phase.",
        fails_writers=True,
    ),
    "rename_column": Rule(
        "Renames column {column} of {table} to {after}",
        Hazard.COLUMN_GONE,
        _RENAMES,
        "Expand and contract: add {after}, write both columns, backfill {after} from {column}, "
        "move the readers, and only then drop {column}.",
        fails_writers=True,
    ),
    "rename_alias": Rule(
        "Treats {column} of {table} as the old name of {after}",
        advice="Move readers from {column} to {after} before the alias expires.",
    ),
    "replace_column": Rule(
        "Gives the name of {table}.{column} to a new column",
        Hazard.COLUMN_VALUES,
        _RENAMES,
        "Check that readers of {column} accept the type and values of the new column.",
        fails_writers=True,
    ),
    "change_type": Rule(
        "Changes the type of {table}.{column}{change}",
        Hazard.COLUMN_VALUES,
        _BREAKS,
        "Rehearse it to find values that the new type cannot hold, or add a column of that type "
        "and move the readers to it.",
        fails_writers=True,
    ),
    "overwrite_column": Rule(
        "Overwrites values of {table}.{column}",
        Hazard.COLUMN_VALUES,
        _DESTROYS,
        "Write the new values to a new column, so that {column} keeps its history and meaning.",
    ),
    "compute_column": Rule(
        "Changes how the engine generates {table}.{column}",
        Hazard.COLUMN_VALUES,
        _BREAKS,
        "Check the writers that set {column}, and the readers that get it through `SELECT *`.",
        fails_writers=True,
    ),
    "expire_column": Rule(
        "Puts a TTL on {table}.{column}, which blanks its old values",
        Hazard.COLUMN_VALUES,
        _DESTROYS,
        _BACK_UP,
    ),
    "move_column": Rule(
        "Moves column {column} of {table}",
        Hazard.COLUMN_ORDER,
        _BREAKS,
        "Have readers and writers of {table} name their columns first.",
        fails_writers=True,
    ),
    "mask_column": Rule(
        "Changes who sees the values of {table}.{column}",
        Hazard.COLUMN_VALUES,
        _BREAKS,
        "Query {column} with each consumer's role before and after.",
    ),
    "set_not_null": Rule(
        "Makes {table}.{column} NOT NULL",
        Hazard.NONE,
        _BREAKS,
        "Make every writer fill {column}, and backfill its NULLs, before this runs.",
        fails_writers=True,
    ),
    "drop_not_null": Rule(
        "Lets {table}.{column} be NULL",
        Hazard.COLUMN_VALUES,
        _BREAKS,
        "Check that readers of {column} cope with NULL before any writer sends one.",
    ),
    "set_default": Rule("Sets the default of {table}.{column}"),
    "reread_column": Rule(
        "Changes what the stored rows of {table} read in {column}",
        Hazard.COLUMN_VALUES,
        _DESTROYS,
        "Store today's values first with MATERIALIZE COLUMN {column}, and in an enum keep each "
        "label's number.",
    ),
    "drop_default": Rule(
        "Removes the default of {table}.{column}",
        Hazard.NONE,
        _BREAKS,
        "Make every writer fill {column} first.",
        fails_writers=True,
    ),
    "tune_column": Rule("Changes the comment or storage of {table}.{column}"),
    # Tables and views
    "create_table": Rule("Creates {detail} {table}"),
    "drop_table": Rule(
        "Drops {table}",
        Hazard.TABLE_GONE,
        _DESTROYS,
        "Move readers and writers off {table} first, and keep a copy until nobody has missed it.",
        fails_writers=True,
    ),
    "drop_view": Rule(
        "Drops {detail} {table}", Hazard.TABLE_GONE, _BREAKS, "Move readers off {table} first."
    ),
    "detach_table": Rule(
        "Detaches {table}",
        Hazard.TABLE_GONE,
        _BREAKS,
        "Move readers and writers off {table} first. ATTACH brings it back.",
        fails_writers=True,
    ),
    "replace_table": Rule(
        "Replaces {table}, with all that it holds",
        Hazard.ROWS,
        _DESTROYS,
        "Build the new table beside {table}, compare the two, and cut over. If it does not exist "
        "yet, leave out OR REPLACE.",
        fails_writers=True,
    ),
    "replace_view": Rule(
        "Redefines {table}",
        Hazard.ROWS,
        _BREAKS,
        "Publish the new definition under a new name and move the readers of {table}. If it does "
        "not exist yet, leave out OR REPLACE.",
    ),
    "rename_table": Rule(
        "Renames {table} to {after}",
        Hazard.TABLE_GONE,
        _RENAMES,
        "Expand and contract: offer {after} as a view of {table}, move the readers, and only then "
        "rename the table.",
        fails_writers=True,
    ),
    "cutover": Rule(
        "Puts {before} in the place of {table}",
        Hazard.ROWS,
        (Risk.SHADOW_CUTOVER,),
        "Pause the writers of {table}, compare the two tables, and afterwards check that its "
        "views follow the new one.",
    ),
    "retire_name": Rule(
        "Takes the name {table} away in the cutover",
        Hazard.TABLE_GONE,
        _BREAKS,
        "Check that nothing still reads or loads {table}.",
        fails_writers=True,
    ),
    "rebuild_table": Rule(
        "Rebuilds {table}, so that its columns, keys or rows can differ",
        Hazard.ROWS,
        _BREAKS,
        "Compare the new table's definition with that of {table}.",
        fails_writers=True,
    ),
    "drop_retired_table": Rule(
        "Drops the table that was {table} until the cutover, and with it the way back",
        Hazard.ROWS,
        _DESTROYS,
        "Approve through the cutover first, and drop the old table once the new one has proved "
        "itself.",
    ),
    "change_layout": Rule(
        "Changes the {detail} of {table}{change}",
        Hazard.ROWS,
        _BREAKS,
        "Check the readers that rely on how {table} is sorted, partitioned or merged.",
    ),
    "add_constraint": Rule(
        "Adds {detail} to {table}",
        Hazard.NONE,
        _BREAKS,
        "Check that the rows of {table}, and all that its writers send, already meet it.",
        fails_writers=True,
    ),
    "drop_constraint": Rule(
        "Drops a constraint of {table}",
        Hazard.NONE,
        _BREAKS,
        "Check the upserts and joins that rely on the constraint of {table}.",
        fails_writers=True,
    ),
    "drop_unique_index": Rule(
        "Drops the unique {detail} of {table}",
        Hazard.NONE,
        _BREAKS,
        "Check the upserts and joins that rely on {detail}: `ON CONFLICT` fails without it.",
        fails_writers=True,
    ),
    "publish_table": Rule(
        "Publishes the changes of {table}",
        Hazard.NONE,
        _BREAKS,
        "Give {table} a primary key or a replica identity first: without one, UPDATE and DELETE "
        "fail.",
        fails_writers=True,
    ),
    "restrict_access": Rule(
        "Changes who can see or write the rows of {table}, through {detail}",
        Hazard.ROWS,
        _BREAKS,
        "Query {table} with each consumer's role before and after.",
        fails_writers=True,
    ),
    "change_trigger": Rule(
        "Changes what a write to {table} does, through {detail}",
        Hazard.NONE,
        _BREAKS,
        "Read its code: it runs on later writes to {table}, and no plan sees those.",
        fails_writers=True,
    ),
    "alter_settings": Rule(
        "Changes a setting of {table} that decides how it can be used",
        Hazard.ROWS,
        _BREAKS,
        "Try the consumers of {table} under the new setting first.",
        fails_writers=True,
    ),
    "tune_table": Rule("Changes the {detail} of {table}"),
    # Rows
    "insert_rows": Rule("Adds rows to {table}", Hazard.ROWS),
    "delete_rows": Rule("Deletes rows from {table}", Hazard.ROWS, _DESTROYS, _BACK_UP),
    "overwrite_rows": Rule("Overwrites rows of {table}", Hazard.ROWS, _DESTROYS, _BACK_UP),
    "truncate_table": Rule("Empties {table}", Hazard.ROWS, _DESTROYS, _BACK_UP),
    "expire_rows": Rule("Applies {detail} to {table}", Hazard.ROWS, _DESTROYS, _BACK_UP),
    "attach_partition": Rule("Attaches a partition to {table}", Hazard.ROWS),
    "detach_partition": Rule(
        "Takes a partition out of {table}",
        Hazard.ROWS,
        _DESTROYS,
        "Check that no reader of {table} needs those rows, and keep them until that is sure.",
    ),
    "drop_partition": Rule(
        "Drops a partition of {table}, or a copy of one", Hazard.ROWS, _DESTROYS, _BACK_UP
    ),
    # What is no table
    "create_object": Rule("Adds {detail}"),
    "tune_object": Rule("Changes {detail}, which no result depends on"),
    "add_enum_value": Rule(
        "Adds a value to {detail}", advice="Tell the readers that list every value of {detail}."
    ),
    "alter_object": Rule("Changes or replaces {detail}", Hazard.NONE, _BREAKS, _BY_HAND),
    "rename_object": Rule("Renames {detail} or a part of it", Hazard.NONE, _RENAMES, _BY_HAND),
    "drop_object": Rule("Removes {detail}", Hazard.NONE, _BREAKS, _BY_HAND),
    "destroy_object": Rule(
        "Removes {detail} or a part of it, with what it holds and what depends on it",
        Hazard.UNKNOWN,
        _DESTROYS,
        "Drop what depends on {detail} by name, so that the plan can show it.",
    ),
    "write_file": Rule(
        "Writes over {detail}",
        Hazard.NONE,
        _DESTROYS,
        "Check that nothing needs what {detail} holds now: no rollback brings it back.",
    ),
    # What cannot be read
    "listed_change": Rule(
        "The pack lists a change of a kind that is not known: {detail}",
        Hazard.UNKNOWN,
        _BREAKS,
        "Read this entry of the pack's `changes` yourself.",
    ),
    "unknown_statement": Rule(
        "This statement could do anything: {detail}",
        Hazard.UNKNOWN,
        tuple(Risk),
        "Write it as plain DDL or DML, or read it yourself and approve all four risks.",
        fails_writers=True,
    ),
}


def change_for(
    kind: str,
    table: TableName | None,
    *,
    column: str | None = None,
    before: str | None = None,
    after: str | None = None,
    detail: str | None = None,
    cascade: bool = False,
) -> Change:
    rule = RULES[kind]
    words = {
        "table": spoken(table),
        "column": column,
        "before": before,
        "after": after,
        "detail": detail or "",
        "change": (f" from {before}" if before else "") + (f" to {after}" if after else ""),
    }
    return Change(
        kind=kind,
        table=table,
        summary=rule.summary.format_map(words) + (", and what depends on it" if cascade else ""),
        layout=detail if isinstance(detail, LayoutPart) else None,
        hazard=rule.hazard,
        risks=rule.risks,
        column=column,
        before=before,
        after=after,
        cascade=cascade,
        fails_writers=rule.fails_writers,
        recommendation=rule.advice.format_map(words),
    )


def spoken(table: TableName | None) -> str:
    if table is None or table.parts == (EVERY_TABLE,):
        return "a table that the statement does not name"
    return f"all of {'.'.join(table.parts[:-1])}" if table.name == EVERY_TABLE else str(table)
