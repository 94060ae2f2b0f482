"""The net effect of a migration on the columns of one table."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.effects.journal import Journal
from dpone_impact_dagster.model.changes import Hazard
from dpone_impact_dagster.model.tables import Column, TableName

COMPANION_PREFIX = "__dpone__nc__"


@dataclass
class AddedColumn:
    definition: act.ColumnDefinition
    # False after IF NOT EXISTS, which does not prove that the column is new.
    proven: bool
    entry: int | None = None
    required: bool = False
    # Earlier files or a snapshot say that it is new. That excuses a constraint, and no loss.
    presumed: bool = False
    is_filled: bool = False
    # A later statement has given it a default, which nothing has tried on a row.
    has_late_default: bool = False
    # The constraints that bind no writer while it stays NULL, and whether one has older columns.
    excuses: list[str] = field(default_factory=list)
    shares_key: bool = False

    @property
    def stays_null(self) -> bool:
        """Whether it is NULL in the rows of a writer that does not know of it."""
        column = self.definition
        return column.default is None and not (column.generated or self.has_late_default)

    def end_excuses(self, table: TableName, journal: Journal) -> None:
        for detail in self.excuses:
            journal.add("add_constraint", table, detail=detail)
        self.excuses.clear()


class ColumnHistory:
    """A column that the migration adds is its own, and what it then does to it hurts nobody."""

    def __init__(self, known: Iterable[Column] | None = None) -> None:
        self._types = None if known is None else {column.name: column.type for column in known}
        self._added: dict[str, AddedColumn] = {}
        # The name that consumers know, for each column that has been renamed.
        self._first_names: dict[str, str] = {}
        # The journal's entry for each name that has been dropped or renamed away.
        self._freed: dict[str, int] = {}

    def new_columns(self, also: str | None = None) -> dict[str, AddedColumn]:
        """Those that are known to be new, and `also` if it was added at all."""
        return {n: c for n, c in self._added.items() if c.proven or c.presumed or n == also}

    @property
    def unproven(self) -> list[str]:
        """Those that were added with IF NOT EXISTS, or by code that may not run."""
        new = self.new_columns()
        return [name for name in self._added if name not in new]

    def presume_new(self, name: str) -> None:
        self._added[name].presumed = True

    def forget_added(self) -> None:
        self._added.clear()

    def judge(self, action: act.TableAction, table: TableName, journal: Journal) -> bool:
        """Record the action if it is about columns, and say whether it was."""
        match action:
            case act.AddColumn(column=column):
                self._add(column, action.if_not_exists, table, journal)
            case act.Update(columns=columns) if columns:
                for name in columns:
                    if added := self._added.get(name):
                        added.is_filled = True
                        if added.shares_key:
                            added.end_excuses(table, journal)
                    if not (added and (added.proven or action.fills_nulls)):
                        journal.add("overwrite_column", table, column=self._known_as(name))
            case (
                act.DropColumn(column=name)
                | act.RenameColumn(column=name)
                | act.ChangeType(column=name)
                | act.SetNotNull(column=name)
                | act.Alteration(column=str(name))
            ):
                if (added := self._added.get(name)) and _fills_in(action):
                    added.has_late_default = True
                    added.end_excuses(table, journal)
                if added and added.proven:
                    self._amend(added, action, table, journal)
                else:
                    self._alter(name, action, table, journal)
            case _:
                return False
        return True

    def _known_as(self, name: str) -> str:
        return self._first_names.get(name, name)

    def _add(
        self, column: act.ColumnDefinition, guarded: bool, table: TableName, journal: Journal
    ) -> None:
        name = column.name
        if guarded and (name in self._added or name in self._first_names):
            return
        absent = name in self._freed or (self._types is not None and name not in self._types)
        added = self._added[name] = AddedColumn(column, proven=absent or not guarded)
        self._record(added, table, journal)
        self._refill(name, journal)
        if name.startswith(COMPANION_PREFIX) and (base := name.removeprefix(COMPANION_PREFIX)):
            journal.add("companion_column", table, column=base, after=name)

    def _record(self, added: AddedColumn, table: TableName, journal: Journal) -> None:
        column = added.definition
        added.required = _is_required(column)
        journal.cancel(added.entry)
        kind = "add_required_column" if added.required else "add_column"
        added.entry = journal.add(kind, table, column=column.name, after=column.type)

    def _amend(
        self, added: AddedColumn, action: act.TableAction, table: TableName, journal: Journal
    ) -> None:
        old = new = added.definition
        if not journal.is_certain and _loosens(action):
            return
        match action:
            case act.DropColumn():
                journal.cancel(self._added.pop(old.name).entry)
                journal.set_hazard(self._freed.get(old.name), Hazard.COLUMN_GONE)
            case act.RenameColumn(to=name):
                self._added[name], new = self._added.pop(old.name), replace(old, name=name)
                journal.set_hazard(self._freed.get(old.name), Hazard.COLUMN_GONE)
                if self._refill(name, journal):
                    journal.add("replace_column", table, column=name, after=old.type)
            case act.ChangeType():
                new = replace(old, type=action.type)
            case act.SetNotNull() | act.Alteration(rule="drop_not_null"):
                new = replace(old, not_null=isinstance(action, act.SetNotNull))
            case act.Alteration(rule="set_default"):
                new = replace(old, default=action.detail)
            case act.Alteration(rule="drop_default"):
                new = replace(old, default=None, generated=False)
        added.definition = new
        added.is_filled |= isinstance(action, act.ChangeType) and action.computes
        if (new.name, new.type, _is_required(new)) != (old.name, old.type, added.required):
            self._record(added, table, journal)

    def _alter(
        self, name: str, action: act.TableAction, table: TableName, journal: Journal
    ) -> None:
        column = self._known_as(name)
        if "." in column and isinstance(action, act.DropColumn | act.RenameColumn | act.ChangeType):
            # Readers know a nested field by the column that holds it.
            journal.add("change_type", table, column=column.partition(".")[0])
        match action:
            case act.DropColumn():
                entry = journal.add("drop_column", table, column=column, cascade=action.cascade)
                self._leave(name, entry, journal)
            case act.RenameColumn(to=to):
                entry = journal.add("rename_column", table, column=column, before=column, after=to)
                self._leave(name, entry, journal)
                self._first_names[to] = column
                self._refill(to, journal)
            case act.ChangeType():
                before = (self._types or {}).get(column)
                journal.add("change_type", table, column=column, before=before, after=action.type)
                if action.computes:
                    journal.add("overwrite_column", table, column=column)
            case act.SetNotNull():
                journal.add("set_not_null", table, column=column)
            case act.Alteration():
                journal.add(action.rule, table, column=column)

    def _leave(self, name: str, entry: int, journal: Journal) -> None:
        self._added.pop(name, None)
        column = self._first_names.pop(name, name)
        if column != name:
            # Its first rename no longer says where it ends up.
            journal.set_hazard(self._freed.get(column), Hazard.NONE)
        self._freed[column] = entry
        if column != name and (column in self._added or column in self._first_names):
            journal.set_hazard(entry, Hazard.COLUMN_VALUES)

    def _refill(self, name: str, journal: Journal) -> bool:
        """Readers of a name that is given to another column do not fail. They get other values."""
        journal.set_hazard(self._freed.get(name), Hazard.COLUMN_VALUES)
        return name in self._freed


def _fills_in(action: act.TableAction) -> bool:
    return isinstance(action, act.Alteration) and action.rule in ("set_default", "compute_column")


def _loosens(action: act.TableAction) -> bool:
    return isinstance(action, act.Alteration) and action.rule in ("set_default", "drop_not_null")


def _is_required(column: act.ColumnDefinition) -> bool:
    return column.not_null and column.default is None and not column.generated
