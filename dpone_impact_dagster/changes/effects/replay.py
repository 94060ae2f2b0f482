"""The net effect of a migration: its actions, in order, on tables that consumers may know."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.background import Background, Inventory
from dpone_impact_dagster.changes.background.following import Follower
from dpone_impact_dagster.changes.effects.commits import Commits
from dpone_impact_dagster.changes.effects.constraints import constraints_within, judge_constraint
from dpone_impact_dagster.changes.effects.journal import Journal
from dpone_impact_dagster.changes.effects.objects import ObjectHistory
from dpone_impact_dagster.changes.effects.reactions import Reactions
from dpone_impact_dagster.changes.effects.stored_rows import forwards_rows, rereadings
from dpone_impact_dagster.changes.effects.tables import TableHistory
from dpone_impact_dagster.changes.parsing.functions import call_of
from dpone_impact_dagster.changes.parsing.queries import tables_read
from dpone_impact_dagster.changes.search_path import SearchPath
from dpone_impact_dagster.changes.steps import MOVES, Step
from dpone_impact_dagster.changes.timeline import Relation
from dpone_impact_dagster.changes.transactions import is_concurrent
from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.model.tables import TableName, TableShape

_ROW_RULES = {
    act.Update: "overwrite_rows",
    act.Delete: "delete_rows",
    act.Truncate: "truncate_table",
}
_LOSES_ROWS = (
    *_ROW_RULES.values(),
    *("overwrite_column", "drop_partition", "detach_partition", "expire_rows", "expire_column"),
)
# Nobody can yet rely on a table that is new. These lose no data if it was not.
_EXCUSED_IF_NEW = (
    *("add_constraint", "drop_constraint", "drop_unique_index", "add_required_column"),
    *("change_trigger", "restrict_access", "publish_table", "set_not_null", "alter_settings"),
)
# Spares a second pass over the rows of a long INSERT.
_MAY_READ = re.compile(r"(?i)\b(from|table|using)\b")
_MOVES_A_NAME = (*MOVES, act.DropTable, act.DropColumn, act.RenameColumn)


class Replay:
    """`shapes` holds the tables whose columns are known beforehand."""

    def __init__(
        self, dialect: Dialect, shapes: dict[TableName, TableShape], background: Background
    ) -> None:
        self.journal = journal = Journal()
        self._dialect, self._background = dialect, background
        self._path = path = SearchPath()
        own = Inventory(dialect)
        self._follower = Follower(own, path)
        self._commits = Commits(autocommit=background.autocommit)
        self._tables = TableHistory(background, own, path, journal, shapes)
        self._objects = ObjectHistory(background, own, path, journal)
        self._reactions = Reactions(background, own, path, journal, self._on_actions)
        # Each table that has become a part of another, with that other.
        self._parts: list[tuple[Relation, Relation]] = []
        self._shifts = 0

    def run(self, step: Step) -> None:
        timeline = self._tables.timeline
        if step.phase != self.journal.phase:
            # A later phase may run on another day, and so on another connection.
            timeline.end_session()
        if self._commits.may_come_before(step):
            timeline.end_transaction()
            self._path.may_commit()
        self.journal.phase, self.journal.statement = step.phase, step.number
        timeline.step = step
        self._reactions.start_statement()
        for action in step.actions:
            self._on_action(action)
        # Elsewhere, the check before the commit sees what an event trigger does.
        if self._dialect.engine == "postgres" and is_concurrent(step.sql):
            for function in self._background.event_triggers:
                self._reactions.on_code(call_of(function))
        if any(map(_runs_a_query, step.actions)) and _MAY_READ.search(step.sql):
            self._reactions.on_read(sorted(tables_read(step.sql, self._dialect)))

    def _on_actions(self, actions: Sequence[act.Action], is_certain: bool) -> None:
        was_certain = self.journal.is_certain
        self.journal.is_certain = was_certain and is_certain
        # In a loop, an earlier statement also runs after a later one.
        if not self.journal.is_certain and any(isinstance(a, _MOVES_A_NAME) for a in actions):
            self._forget()
        for action in actions:
            if self.journal.is_certain:
                self._on_action(action)
            elif isinstance(action, act.UseSchema):
                self._on_action(act.Unknown("it may or may not change the search path"))
            else:
                self._on_action(action)
                if isinstance(action, _MOVES_A_NAME):
                    self._forget()
        self.journal.is_certain = was_certain

    def _on_action(self, action: act.Action) -> None:
        self._path.follow(action)
        if self._shifts != self._path.shifts:
            self._on_shift()
        implied: list[act.Action] = []
        match action:
            case act.DropConstraint():
                self._on_table(action)
                self._objects.note_dropped(action)
            case act.TableAction():
                self._on_table(action)
            case act.ObjectChange():
                implied = self._objects.judge(action)
            case act.Unknown():
                self._reactions.on_code(action)
            case act.AssignNew():
                self._reactions.on_assignment(action)
            case act.UseSchema():
                self._objects.forget()
            case act.Condition():
                self.journal.is_certain = False
            case act.Transaction(verb="commit"):
                self._tables.timeline.end_transaction()
            case act.Transaction(verb="rollback"):
                self._forget()
        self._follower.follow(action, certain=self.journal.is_certain)
        for other in implied:
            self._on_action(other)

    def _on_shift(self) -> None:
        """A name with no schema may now mean another table, which has had that column all along."""
        self._shifts = self._path.shifts
        self._objects.forget()
        for relation in self._tables.timeline.relations:
            if self._path.is_in_doubt or not relation.first_name.schema:
                relation.columns.forget_added()

    def _forget(self) -> None:
        self._tables.forget()
        self._objects.forget()

    def _on_table(self, action: act.TableAction) -> None:
        start = len(self.journal)
        relation = self._tables.judge(action)
        if relation:
            self._change(action, relation)
        elif isinstance(action, act.CreateTable):
            for parent in action.parents:
                self._join(action.table, parent)
        if not isinstance(action, act.CreateTable) or action.replace:
            self._further_along_the_path(action.table, start)
        if relation:
            names = [*self._path.candidates(action.table), *filter(None, [relation.known_as])]
            self._reactions.on_change(action, names, is_own=not relation.known_as)

    def _join(self, part: TableName, whole: TableName) -> None:
        """A table that takes in older rows is no longer the script's own, nor is any above it."""
        timeline, qualify = self._tables.timeline, self._path.qualify
        self._parts.append((timeline.get(qualify(part)), timeline.get(qualify(whole))))
        while older := [w for p, w in self._parts if p.known_as and not w.known_as]:
            for relation in older:
                relation.known_as = relation.names[-1][1] or relation.first_name

    def _change(self, action: act.TableAction, relation: Relation) -> None:
        match action:
            case act.Alteration(rule="attach_partition", other=TableName() as part):
                self._join(part, action.table)
                relation.new_unless = []
            case act.AddColumn() if not self.journal.is_certain:
                action = replace(action, if_not_exists=True)
        if table := relation.known_as:
            start = len(self.journal)
            self._change_known(action, table, relation)
            excusable = any(c.kind in _EXCUSED_IF_NEW for c in self.journal.since(start))
            if excusable and self._tables.is_presumed_new(relation):
                self.journal.excuse(start, _EXCUSED_IF_NEW)
            return
        assert self._tables.timeline.step
        relation.log.append((self._tables.timeline.step, action))
        rule = action.rule if isinstance(action, act.Alteration) else _ROW_RULES.get(type(action))
        if not (made := relation.definition):
            return
        is_passed_on = isinstance(action, act.Insert) and forwards_rows(made.engine)
        if is_passed_on or (rule in _LOSES_ROWS and made.external):
            self.journal.add("overwrite_rows", None)

    def _change_known(self, action: act.TableAction, table: TableName, relation: Relation) -> None:
        columns, dialect, journal = relation.columns, self._dialect, self.journal
        if isinstance(action, act.AddConstraint) or (
            isinstance(action, act.CreateIndex) and action.unique
        ):
            for column in columns.unproven:
                if self._background.lacks_column(table, column):
                    columns.presume_new(column)
            judge_constraint(action, table, columns.new_columns(), dialect, journal)
            return
        actions = [action]
        if dialect.engine == "clickhouse":
            actions += rereadings(action, table, self._background, dialect)
        for one in actions:
            if not columns.judge(one, table, journal):
                self._judge(one, table)
        if isinstance(action, act.AddColumn):
            # If the column was there already, these are not added either.
            new = columns.new_columns(also=action.column.name)
            for constraint in constraints_within(action):
                judge_constraint(constraint, table, new, dialect, journal)

    def _judge(self, action: act.TableAction, table: TableName) -> None:
        add = self.journal.add
        match action:
            case act.Alteration():
                add(action.rule, table, detail=action.detail, after=action.value)
            case act.CreateIndex():
                add("tune_table", table, detail="indexes")
            case act.Insert():
                add("insert_rows", table)
            case act.Truncate():
                add("truncate_table", table, cascade=action.cascade)
            case _:
                add(_ROW_RULES[type(action)], table)

    def _further_along_the_path(self, table: TableName, start: int) -> None:
        """Only the catalog knows which schema of the search path holds the table."""
        first, *others = self._path.candidates(table)
        harms = [c for c in self.journal.since(start) if c.table == first and c.risks]
        for other in others:
            for change in harms:
                summary = f"{change.summary}; or {other}, if there is no {first}"
                self.journal.append(replace(change, table=other, summary=summary))


def _runs_a_query(action: act.Action) -> bool:
    if isinstance(action, act.CreateTable):
        return action.kind != "view" and action.query is not None
    return isinstance(action, act.Query | act.Insert | act.Update | act.Delete)
