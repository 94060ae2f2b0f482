"""The net effect of a migration on tables: which are its own, and what becomes of each name."""

from dataclasses import dataclass

from msgspec.structs import replace

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.background import Background, Inventory
from dpone_impact_dagster.changes.background.inventory import RELATION, KnownTable
from dpone_impact_dagster.changes.effects.columns import ColumnHistory
from dpone_impact_dagster.changes.effects.journal import Journal
from dpone_impact_dagster.changes.effects.rebuilds import judge_rebuild
from dpone_impact_dagster.changes.parsing.queries import tables_read, whole_copy
from dpone_impact_dagster.changes.rules import spoken
from dpone_impact_dagster.changes.search_path import SearchPath
from dpone_impact_dagster.changes.timeline import Relation, Timeline
from dpone_impact_dagster.model.changes import Hazard
from dpone_impact_dagster.model.tables import EVERY_TABLE, TableName, TableShape

_TEMPORARY_SCHEMAS = {"postgres": "pg_temp", "redshift": "pg_temp", "duckdb": "temp"}


@dataclass
class _Vacancy:
    """A name that consumers know, after its table has left it."""

    relation: Relation
    entry: int
    renamed: bool
    # DROP IF EXISTS is known to have found nothing there.
    was_free: bool = False


class TableHistory:
    """`shapes` holds the tables whose columns are known beforehand, and `own` the script so far."""

    def __init__(
        self,
        background: Background,
        own: Inventory,
        path: SearchPath,
        journal: Journal,
        shapes: dict[TableName, TableShape],
    ) -> None:
        self.timeline, self.journal = Timeline(), journal
        self._background, self._own, self._path = background, own, path
        self._dialect, self._shapes = own.dialect, shapes
        self._vacancies: dict[TableName, _Vacancy] = {}
        for name, shape in shapes.items():
            self.timeline.get(name).columns = ColumnHistory(shape.columns)

    def forget(self) -> None:
        """What has been found stays on record, and no longer proves anything."""
        step, self.timeline, self._vacancies = self.timeline.step, Timeline(), {}
        self.timeline.step = step

    def judge(self, action: act.TableAction) -> Relation | None:
        """Record an action that gives or takes a name. For any other, return its table."""
        name, temporary = self._path.qualify(action.table), self._temporary(action)
        if not temporary and (not isinstance(action, act.CreateTable) or action.replace):
            self._check_ownership(action.table)
        match action:
            case act.CreateTable():
                self._create(action, name)
            case act.DropTable() if temporary:
                self.timeline.put_temporary(self._bare(action.table), None)
            case act.DropTable():
                self._drop_named(action, name)
            case act.RenameTable() if temporary:
                # Engines differ on which of the two tables this finds. Assume the worse.
                self.journal.add("rename_table", name, before=str(name), after=str(action.to))
                self.forget()
            case act.RenameTable():
                if action.to.schema:
                    self.timeline.get(name).made_under = None
                self._rename(name, self._path.qualify(action.to))
            case act.ExchangeTables():
                self._check_ownership(action.other)
                self._exchange(name, self._path.qualify(action.other))
            case _:
                return temporary or self.timeline.get(name)
        return None

    def _bare(self, table: TableName) -> TableName:
        is_temporary = table.schema == _TEMPORARY_SCHEMAS.get(self._dialect.engine)
        return TableName(table.name) if is_temporary else table

    def _temporary(self, action: act.TableAction) -> Relation | None:
        """The temporary table that the action is sure to find."""
        if self._dialect.engine == "clickhouse":
            # There, most statements pass over it for a stored table of the same name.
            finds = isinstance(action, act.Insert | act.RenameTable) or (
                isinstance(action, act.DropTable) and action.temporary
            )
        else:
            finds = bool(action.table.schema) or self._path.finds_temporary_first
        return self.timeline.temporary(self._bare(action.table)) if finds else None

    def _check_ownership(self, table: TableName) -> None:
        """A table is the script's own only while its name can mean nothing else."""
        name = self._path.qualify(table)
        relation = self.timeline.find(name)
        if relation is None or relation.known_as or name.name == EVERY_TABLE:
            return
        if relation.made_under is None:
            is_sure = bool(table.schema) or not self._path.is_in_doubt
        else:
            is_sure = not table.schema and relation.made_under == self._path.meaning
        if not is_sure:
            relation.known_as, relation.entry = name, None

    def _is_absent(self, table: TableName, *, with_rows: bool) -> bool:
        """Whether earlier files or a snapshot show that nothing has the name."""
        return table.name != EVERY_TABLE and all(
            not self._own.may_hold(RELATION, name)
            and self._background.lacks(RELATION, name, with_rows=with_rows)
            for name in self._path.candidates(table)
        )

    def _create(self, action: act.CreateTable, name: TableName) -> None:
        copy = whole_copy(action.query, self._dialect) if action.query else None
        source = action.like or (copy[0] if copy else None)
        model = self.timeline.get(self._path.qualify(source)) if source else None
        relation = Relation(None, definition=action, model=model)
        if action.temporary:
            if self.journal.is_certain:
                self.timeline.put_temporary(self._bare(action.table), relation)
            return
        is_bare = not action.table.schema and action.kind != "schema"
        if is_bare and not self._path.is_exact:
            relation.made_under = self._path.meaning
        free = self.timeline.is_free(name) and not (is_bare and self._path.is_in_doubt)
        if not (self.journal.is_certain or action.replace or name in self._vacancies):
            free, action = False, replace(action, if_not_exists=True)
        stores = action.kind not in ("view", "dictionary")
        if action.replace and not (free or self._replaces_nothing(action, stores=stores)):
            old = self.timeline.get(name)
            if old.known_as and old is model and copy:
                for column in copy[1]:
                    old.columns.judge(act.DropColumn(name, column), old.known_as, self.journal)
            self._drop(name, "replace_table" if stores else "replace_view", action.kind, False)
        if (vacancy := self._vacancies.get(name)) and vacancy.was_free:
            self.journal.cancel(self._vacancies.pop(name).entry)
            vacancy = None
        if not vacancy:
            relation.entry = self._record_creation(action, name)
        elif vacancy.renamed and action.kind != "view":
            self.journal.add("cutover", name, before="a new table")
            self._retire(vacancy, name)
        if action.kind == "schema" and action.external:
            # It shows the tables of another database, which are older than the script.
            relation.known_as = name
        if free or not action.if_not_exists:
            self._put(name, relation)
        elif name.name != EVERY_TABLE and not self._own.may_hold(RELATION, name):
            self.timeline.get(name).new_unless = self._path.candidates(action.table)

    def is_presumed_new(self, relation: Relation) -> bool:
        names = relation.new_unless
        return bool(names) and all(self._background.lacks(RELATION, name) for name in names)

    def _replaces_nothing(self, action: act.CreateTable, *, stores: bool) -> bool:
        if self._is_absent(action.table, with_rows=True):
            return True
        if stores or not self._is_absent(action.table, with_rows=False):
            return False
        # If the files did not make what it reads, they need not have made it either.
        sources = map(self._path.qualify, tables_read(action.query or "", self._dialect))
        return self._background.knows(s for s in sources if not self._own.may_hold(RELATION, s))

    def _drop_named(self, action: act.DropTable, name: TableName) -> None:
        if action.if_exists and self._finds_nothing(action.table):
            return
        rule = "drop_table" if self._may_hold_rows(action, name) else "drop_view"
        was_free = action.if_exists and self._is_absent(
            action.table, with_rows=rule == "drop_table"
        )
        self._drop(name, rule, action.kind, action.cascade)
        if was_free and (vacancy := self._vacancies.get(name)):
            vacancy.was_free = True

    def _finds_nothing(self, table: TableName) -> bool:
        """A name that the script has freed in one schema can still be found in the next."""
        first, *others = self._path.candidates(table)
        if others or not self.timeline.is_free(first):
            return False
        is_sure = table.schema or self._path.is_exact or self._dialect.engine != "postgres"
        return bool(is_sure or table.name == EVERY_TABLE or first in self._vacancies)

    def _may_hold_rows(self, action: act.DropTable, name: TableName) -> bool:
        if self._dialect.engine != "clickhouse" or action.kind in ("dictionary", "schema"):
            return action.kind not in ("view", "dictionary")
        # There DROP VIEW also drops a materialized view with its rows, and DROP TABLE a plain view.
        made = self._own.like(RELATION, name)
        if any(isinstance(table, KnownTable) and table.holds_rows for table in made):
            return True
        return not self._background.holds_no_rows(name)

    def _record_creation(self, action: act.CreateTable, name: TableName) -> int:
        if action.kind == "schema":
            return self.journal.add("create_object", None, detail=f"schema {str(name)[:-2]}")
        return self.journal.add("create_table", name, detail=action.kind)

    def _drop(self, name: TableName, rule: str, kind: str, cascade: bool) -> None:
        relation = self.timeline.get(name)
        table = relation.known_as
        self.journal.cancel(relation.entry)
        for inner in self.timeline.within(name).values():
            if inner and not inner.known_as:
                self.journal.cancel(inner.entry)
        if relation.retired_from:
            self.journal.add("drop_retired_table", relation.retired_from, cascade=cascade)
        elif table:
            entry = self.journal.add(rule, table, detail=kind, cascade=cascade)
            if table == name or self.timeline.is_free(table):
                self._vacancies[table] = _Vacancy(relation, entry, renamed=False)
            else:
                self.journal.set_hazard(entry, Hazard.ROWS)
        self._put(name, None)

    def _rename(self, old: TableName, new: TableName) -> None:
        relation = self.timeline.get(old)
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
            if self.timeline.is_free(table):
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
        first, second = self.timeline.get(one), self.timeline.get(other)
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
        self.timeline.put(name, relation)
        if vacancy := self._vacancies.get(name):
            # A schema that is made anew has none of its tables.
            refilled = relation and (name.name != EVERY_TABLE or relation.known_as)
            self.journal.set_hazard(vacancy.entry, Hazard.ROWS if refilled else Hazard.TABLE_GONE)

    def _vacancy_at(self, name: TableName) -> TableName | None:
        """The script may have spelt the name with fewer or more of its qualifiers."""
        if name in self._vacancies:
            return name
        return next((v for v in self._vacancies if v.name == name.name and v.may_be(name)), None)
