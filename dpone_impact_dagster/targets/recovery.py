"""Deciding from the catalog whether a statement that was started took effect."""

import re
from collections.abc import Mapping
from enum import Enum, auto

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.steps import MOVES, WRITES, Step
from dpone_impact_dagster.dialects import tokenize
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.targets.errors import Fault
from dpone_impact_dagster.targets.target import TableState, Target

States = Mapping[TableName, TableState | None]

_SHAPES = (act.AddColumn, act.DropColumn, act.RenameColumn, act.ChangeType, act.AddConstraint)
_REPEATABLE = re.compile(
    r"\s*(VACUUM|REINDEX|ANALYZE|(FORCE\s+)?CHECKPOINT|OPTIMIZE|GRANT|REVOKE"
    r"|DROP\s+INDEX\s+(CONCURRENTLY\s+)?IF\s+EXISTS)\b",
    re.IGNORECASE,
)
_CODE = re.compile(r"\s*(DO|CALL)\b", re.IGNORECASE)


class StepEffect(Enum):
    RAN = auto()
    # Or it did, and running it again changes nothing.
    NOT_RUN = auto()
    UNKNOWN = auto()


def examine(target: Target, step: Step, before: States, fault: Fault | None) -> StepEffect:
    """`fault` is why the engine refused it, if an answer came at all."""
    target.await_background_work(list(before))
    if _REPEATABLE.match(step.sql) or fault is Fault.SYNTAX:
        return StepEffect.NOT_RUN
    if fault and target.transactional and _is_atomic(target, step):
        return StepEffect.NOT_RUN
    # This server's catalog says nothing of the other hosts.
    if fault is not Fault.DENIED and target.may_run_later(step.sql):
        return StepEffect.UNKNOWN
    effect = _seen_in_catalog(target, step, before, fault)
    # A proxy may still hold the request, and another replica may have taken the write.
    replicated = target.connection.replicated_host and fault in (None, Fault.TIMED_OUT)
    if effect is StepEffect.NOT_RUN and (fault is Fault.UNCONFIRMED or replicated):
        return StepEffect.UNKNOWN
    return effect


def _is_atomic(target: Target, step: Step) -> bool:
    """Whether an error undoes all of it. A procedure or a concurrent build commits on its way."""
    return not (target.runs_alone(step.sql) or step.does(act.Unknown) or _CODE.match(step.sql))


def _seen_in_catalog(target: Target, step: Step, before: States, fault: Fault | None) -> StepEffect:
    now = {table: target.observe(table) for table in before}
    if step.does(act.Unknown):
        return StepEffect.UNKNOWN
    if fault and before == now and not step.does(*WRITES):
        return StepEffect.NOT_RUN
    if not before:
        return StepEffect.UNKNOWN
    if target.transactional:
        effect = _index(target, step, before, now)
    elif step.only(*MOVES):
        effect = _moves(step, before, now)
    elif step.only(act.CreateTable):
        effect = _creation(step, before, now)
    elif step.only(act.DropTable):
        effect = _drop(before, now)
    else:
        effect = _change(target, step, before, now)
    if effect is StepEffect.RAN and fault:
        # A mutation outlives a timeout. What else failed and left a trace is for a person to judge.
        finished_later = fault in (Fault.TIMED_OUT, Fault.BUSY) and _new_mutations(before, now)
        return effect if finished_later or fault is Fault.UNCONFIRMED else StepEffect.UNKNOWN
    return effect


def _new_mutations(before: States, now: States) -> list[str]:
    return [
        command
        for table, old in before.items()
        if old and (new := now[table])
        for id_, command in new.mutations.items()
        if id_ not in old.mutations
    ]


def _identities(states: States) -> dict[TableName, str | None]:
    return {table: state.identity if state else None for table, state in states.items()}


def _moves(step: Step, before: States, now: States) -> StepEffect:
    start, found = _identities(before), _identities(now)
    end = dict(start)
    for action in step.actions:
        if isinstance(action, act.RenameTable):
            end[action.to], end[action.table] = end[action.table], None
        elif isinstance(action, act.ExchangeTables):
            end[action.other], end[action.table] = end[action.table], end[action.other]
    if start == end or found not in (start, end):
        return StepEffect.UNKNOWN
    return StepEffect.RAN if found == end else StepEffect.NOT_RUN


def _creation(step: Step, before: States, now: States) -> StepEffect:
    create = step.each(act.CreateTable)[0]
    old, new = before[create.table], now[create.table]
    if new is None or (old and (old.identity, old.definition) == (new.identity, new.definition)):
        blind = old is not None and (new is None or (create.replace and not old.identity))
        return StepEffect.UNKNOWN if blind else StepEffect.NOT_RUN
    # A replacement is filled under another name. A new table may be found half full.
    fills = (create.kind == "table" and create.query) or "populate" in step.words
    return StepEffect.UNKNOWN if fills and old is None else StepEffect.RAN


def _drop(before: States, now: States) -> StepEffect:
    if _identities(before) == _identities(now):
        return StepEffect.NOT_RUN
    return StepEffect.UNKNOWN if any(now.values()) else StepEffect.RAN


def _change(target: Target, step: Step, before: States, now: States) -> StepEffect:
    pairs = [(old, new) for t, old in before.items() if old and (new := now[t])]
    if len(pairs) < len(before) or any(old.identity != new.identity for old, new in pairs):
        return StepEffect.UNKNOWN
    redefined = any(old.definition != new.definition for old, new in pairs)
    mutations = _new_mutations(before, now)
    untouched = all(old.contents is not None and old.contents == new.contents for old, new in pairs)
    if step.does(act.Insert):
        # A view's target is written separately, and may be ahead of the table.
        quiet = untouched and not any(new.feeds_views for _, new in pairs)
        return StepEffect.NOT_RUN if quiet else StepEffect.UNKNOWN
    if step.only(act.Truncate) and all(new.contents == "" for _, new in pairs):
        return StepEffect.RAN
    if not (redefined or mutations):
        return StepEffect.NOT_RUN if untouched or step.only(*_SHAPES) else StepEffect.UNKNOWN
    if step.does(act.Update, act.Delete):
        ours = _spells_out(target, step, mutations)
        return StepEffect.RAN if ours and _shaped(target, step) else StepEffect.UNKNOWN
    # The new name is stored before the mutation that moves the column's files.
    if step.does(act.RenameColumn) and not mutations and any(old.contents for old, _ in pairs):
        return StepEffect.UNKNOWN
    explained = redefined or _spells_out(target, step, mutations)
    return StepEffect.RAN if explained and _shaped(target, step) else StepEffect.UNKNOWN


def _spells_out(target: Target, step: Step, mutations: list[str]) -> bool:
    """Whether the new mutations are this step's. The engine rewords them, but keeps the values."""

    def values(sql: str) -> set[str]:
        kept = (t.text for t in tokenize(sql, target.dialect) if t.kind in ("number", "string"))
        return set(kept) - {"0"}

    text = " ".join(mutations)
    ours = values(re.split(r"(?i)\bSETTINGS\b", step.sql)[0])
    columns = [column for update in step.each(act.Update) for column in update.columns]
    deletes = not step.does(act.Delete) or "DELETE" in text or "_row_exists" in text
    return bool(text) and deletes and values(text) == ours and all(c in text for c in columns)


def _shaped(target: Target, step: Step) -> bool:
    """Whether the columns are as the step leaves them; someone else may have altered the table."""
    wanted: dict[tuple[TableName, str], str | bool] = {}
    for action in step.actions:
        match action:
            case act.AddColumn(table, column):
                wanted[table, column.name] = True
            case act.DropColumn(table, name):
                wanted[table, name] = False
            case act.RenameColumn(table, name, to):
                wanted[table, name], wanted[table, to] = False, True
            case act.ChangeType(table, name, type_):
                wanted[table, name] = type_
    for (table, name), expected in wanted.items():
        shape = target.shape(table)
        found = [c.type for c in (shape.columns if shape else ()) if c.name == name]
        if isinstance(expected, str):
            found = [type_ for type_ in found if target.dialect.same_type(type_, expected)]
        if bool(expected) != bool(found):
            return False
    return True


def _index(target: Target, step: Step, before: States, now: States) -> StepEffect:
    if not step.only(act.CreateIndex):
        return StepEffect.UNKNOWN
    index = step.each(act.CreateIndex)[0]
    old, new = before[index.table], now[index.table]
    if not (old and new):
        return StepEffect.UNKNOWN
    added = [n for n in new.indexes.keys() - old.indexes.keys() if index.name in (None, n)]
    if len(added) != 1:
        return StepEffect.UNKNOWN if added else StepEffect.NOT_RUN
    if new.indexes[added[0]]:
        return StepEffect.RAN
    # A broken build leaves an invalid index, which IF NOT EXISTS would take for a finished one.
    leftover = TableName(added[0], target.locate(index.table).schema)
    target.drop_invalid_index(leftover)
    return StepEffect.NOT_RUN
