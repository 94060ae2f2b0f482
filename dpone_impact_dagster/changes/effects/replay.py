"""The net effect of a migration: its actions, in order, on tables that consumers may know."""

from dataclasses import dataclass

from msgspec.structs import replace

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.effects.columns import ColumnHistory
from dpone_impact_dagster.changes.effects.journal import Journal
from dpone_impact_dagster.changes.effects.rebuilds import judge_rebuild
from dpone_impact_dagster.changes.parsing.queries import tables_read, whole_copy
from dpone_impact_dagster.changes.rules import spoken
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.changes.timeline import Relation, SearchPath, Timeline
from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.model.changes import Hazard
from dpone_impact_dagster.model.tables import EVERY_TABLE, TableName, TableShape

_ROW_RULES = {
    act.Update: "overwrite_rows",
    act.Delete: "delete_rows",
    act.Truncate: "truncate_table",
}
_LOSES_ROWS = (*_ROW_RULES.values(), "overwrite_column", "drop_partition", "detach_partition")


@dataclass
class _Vacancy:
    """A name that consumers know, after its table has left it."""

    relation: Relation
    entry: int
    renamed: bool


class Replay:
    """`shapes` holds the tables whose columns are known beforehand."""

    def __init__(self, dialect: Dialect, shapes: dict[TableName, TableShape]) -> None:
        self.journal = Journal()
        self._dialect, self._shapes = dialect, shapes
        self._path, self._timeline = SearchPath(), Timeline()
        self._vacancies: dict[TableName, _Vacancy] = {}
        self._own_objects: set[str] = set()
        self._conditional = False
        for name, shape in shapes.items():
            self._timeline.get(name).columns = ColumnHistory(shape.columns)

    def run(self, step: Step) -> None:
        if step.phase != self.journal.phase:
            # A later phase may run on another day, and so on another connection.
            self._timeline.end_session()
        self.journal.phase, self.journal.statement = step.phase, step.number
        for action in step.actions:
            self._timeline.step = step
            self._on_action(action)

    def _on_action(self, action: act.Action) -> None:
        self._path.follow(action)
        match action:
            case act.TableAction():
                start = len(self.journal)
                self._on_table(action)
                if not isinstance(action, act.CreateTable) or action.replace:
                    self._further_along_the_path(action.table, start)
            case act.ObjectChange():
                self._on_object(action)
            case act.Unknown():
                self.journal.add("unknown_statement", None, detail=action.reason)
            case act.UseSchema():
                self._own_objects.clear()
            case act.Condition():
                self._conditional = True
            case act.Transaction(verb="commit"):
                self._timeline.end_transaction()
            case act.Transaction(verb="rollback"):
                self._forget()

    def _forget(self) -> None:
        """What has been found stays on record, and no longer proves anything."""
        self._timeline, self._vacancies, self._own_objects = Timeline(), {}, set()

    def _on_object(self, action: act.ObjectChange) -> None:
        if action.cascade or action.subject not in self._own_objects:
            self.journal.add(action.rule, None, detail=action.subject)
        if action.proves_new and not self._conditional:
            self._own_objects.add(action.subject)
        elif action.rule in ("drop_object", "destroy_object", "rename_object"):
            self._own_objects.discard(action.subject)

    def _on_table(self, action: act.TableAction) -> None:
        name = self._path.qualify(action.table)
        temporary = self._timeline.temporary(action.table)
        match action:
            case act.CreateTable():
                self._create(action, name)
            case act.DropTable() if temporary:
                self._timeline.put_temporary(action.table, None)
            case act.DropTable():
                if not (action.if_exists and self._timeline.is_free(name)):
                    self._drop(name, self._drop_rule(action), action.kind, action.cascade)
            case act.RenameTable() if temporary:
                # Engines differ on which of the two tables this finds. Assume the worse.
                self.journal.add("rename_table", name, before=str(name), after=str(action.to))
                self._forget()
            case act.RenameTable():
                self._rename(name, self._path.qualify(action.to))
            case act.ExchangeTables():
                self._exchange(name, self._path.qualify(action.other))
            case _:
                self._change(action, name, temporary or self._timeline.get(name))

    def _change(self, action: act.TableAction, name: TableName, relation: Relation) -> None:
        match action:
            case act.Alteration(rule="attach_partition", other=TableName() as source):
                if self._timeline.get(self._path.qualify(source)).known_as:
                    # It now holds rows that are older than the script.
                    relation.known_as = relation.known_as or name
        if self._conditional and isinstance(action, act.AddColumn):
            action = replace(action, if_not_exists=True)
        if table := relation.known_as:
            if not relation.columns.judge(action, table, self.journal):
                self._judge(action, table)
            return
        assert self._timeline.step
        relation.log.append((self._timeline.step, action))
        rule = action.rule if isinstance(action, act.Alteration) else _ROW_RULES.get(type(action))
        if rule in _LOSES_ROWS and (made := relation.definition):
            if made.external:
                self.journal.add("overwrite_rows", None)
            elif made.kind == "view":
                for read in sorted(tables_read(made.query or "", self._dialect)):
                    self.journal.add("overwrite_rows", self._path.qualify(read))

    def _judge(self, action: act.TableAction, table: TableName) -> None:
        add = self.journal.add
        match action:
            case act.Alteration():
                add(action.rule, table, detail=action.detail, after=action.value)
            case act.AddConstraint():
                keys = f" on {', '.join(action.columns)}" if action.columns else ""
                add("add_constraint", table, detail=f"a {action.kind} constraint{keys}")
            case act.CreateIndex(unique=True):
                add("add_constraint", table, detail=f"a unique index on {', '.join(action.keys)}")
            case act.CreateIndex():
                add("tune_table", table, detail="indexes")
            case act.Insert():
                add("insert_rows", table)
            case act.Truncate():
                add("truncate_table", table, cascade=action.cascade)
            case _:
                add(_ROW_RULES[type(action)], table)

    def _create(self, action: act.CreateTable, name: TableName) -> None:
        copy = whole_copy(action.query, self._dialect) if action.query else None
        source = action.like or (copy[0] if copy else None)
        model = self._timeline.get(self._path.qualify(source)) if source else None
        relation = Relation(None, definition=action, model=model)
        if action.temporary:
            self._timeline.put_temporary(action.table, relation)
            return
        free = self._timeline.is_free(name)
        if self._conditional and not action.replace and name not in self._vacancies:
            free = False
            action = replace(action, if_not_exists=True)
        if action.replace and not free:
            old = self._timeline.get(name)
            stores = action.kind not in ("view", "dictionary")
            if old.known_as and old is model and copy:
                for column in copy[1]:
                    old.columns.judge(act.DropColumn(name, column), old.known_as, self.journal)
            self._drop(name, "replace_table" if stores else "replace_view", action.kind, False)
        if vacancy := self._vacancies.get(name):
            if vacancy.renamed and action.kind != "view":
                self.journal.add("cutover", name, before="a new table")
                self._retire(vacancy, name)
        else:
            relation.entry = self._record_creation(action, name)
        if free or not action.if_not_exists:
            self._put(name, relation)

    def _record_creation(self, action: act.CreateTable, name: TableName) -> int:
        if action.kind == "schema":
            return self.journal.add("create_object", None, detail=f"schema {str(name)[:-2]}")
        return self.journal.add("create_table", name, detail=action.kind)

    def _drop_rule(self, action: act.DropTable) -> str:
        # ClickHouse's DROP VIEW also drops a materialized view, with the rows that it stores.
        is_view = action.kind == "view" and self._dialect.engine != "clickhouse"
        return "drop_view" if is_view or action.kind == "dictionary" else "drop_table"

    def _drop(self, name: TableName, rule: str, kind: str, cascade: bool) -> None:
        relation = self._timeline.get(name)
        table = relation.known_as
        self.journal.cancel(relation.entry)
        for inner in self._timeline.within(name).values():
            if inner and not inner.known_as:
                self.journal.cancel(inner.entry)
        if relation.retired_from:
            self.journal.add("drop_retired_table", relation.retired_from, cascade=cascade)
        elif table:
            entry = self.journal.add(rule, table, detail=kind, cascade=cascade)
            if table == name or self._timeline.is_free(table):
                self._vacancies[table] = _Vacancy(relation, entry, renamed=False)
            else:
                self.journal.set_hazard(entry, Hazard.ROWS)
        self._put(name, None)

    def _rename(self, old: TableName, new: TableName) -> None:
        relation = self._timeline.get(old)
        self._put(old, None)
        self.journal.cancel(relation.entry)
        relation.entry, table = None, relation.known_as
        taken = self._vacancy_at(new)
        vacancy = self._vacancies[taken] if taken else None
        if table == new and vacancy and vacancy.relation is relation:
            del self._vacancies[new]
        elif table and not relation.retired_from:
            rule = "retire_name" if vacancy and vacancy.renamed else "rename_table"
            relation.entry = self.journal.add(rule, table, before=str(table), after=spoken(new))
            if self._timeline.is_free(table):
                self._vacancies[table] = _Vacancy(relation, relation.entry, renamed=True)
            else:
                self.journal.set_hazard(relation.entry, Hazard.ROWS)
        elif not (table or vacancy) and relation.definition:
            relation.entry = self._record_creation(relation.definition, new)
        if taken and vacancy and vacancy.relation is not relation:
            if vacancy.renamed and taken == new:
                self.journal.cancel(vacancy.entry)
                self._retire(vacancy, new)
            self._cut_over(relation, old, taken, vacancy.relation)
        self._put(new, relation)

    def _exchange(self, one: TableName, other: TableName) -> None:
        first, second = self._timeline.get(one), self._timeline.get(other)
        sides = [(first, one, second, other), (second, other, first, one)]
        public = [side for side in sides if side[0].known_as or side[1] in self._vacancies]
        for leaving, name, arriving, its_name in public:
            self._cut_over(arriving, its_name, name, leaving)
        if len(public) == 1:
            leaving, name, _, its_name = public[0]
            leaving.known_as, leaving.retired_from = its_name, name
        self._put(one, second)
        self._put(other, first)

    def _cut_over(self, new: Relation, source: TableName, name: TableName, old: Relation) -> None:
        self.journal.add("cutover", name, before=spoken(source))
        if not new.known_as:
            self.journal.cancel(new.entry)
            judge_rebuild(name, old, new, self._shapes.get(name), self._dialect, self.journal)
        new.known_as, new.entry, new.retired_from = name, None, None
        new.columns = ColumnHistory()

    def _retire(self, vacancy: _Vacancy, name: TableName) -> None:
        vacancy.relation.retired_from, vacancy.relation.entry = name, None
        vacancy.renamed = False

    def _put(self, name: TableName, relation: Relation | None) -> None:
        self._timeline.put(name, relation)
        if vacancy := self._vacancies.get(name):
            # A schema that is made anew has none of its tables.
            refilled = relation and (name.name != EVERY_TABLE or relation.known_as)
            self.journal.set_hazard(vacancy.entry, Hazard.ROWS if refilled else Hazard.TABLE_GONE)

    def _vacancy_at(self, name: TableName) -> TableName | None:
        """The script may have spelt the name with fewer or more of its qualifiers."""
        if name in self._vacancies:
            return name
        return next((v for v in self._vacancies if v.name == name.name and v.may_be(name)), None)

    def _further_along_the_path(self, table: TableName, start: int) -> None:
        """Only the catalog knows which schema of the search path holds the table."""
        first, *others = self._path.candidates(table)
        harms = [c for c in self.journal.since(start) if c.table == first and c.risks]
        for other in others:
            for change in harms:
                summary = f"{change.summary}; or {other}, if there is no {first}"
                self.journal.append(replace(change, table=other, summary=summary))
