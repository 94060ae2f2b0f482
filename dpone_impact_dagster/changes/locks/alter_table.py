"""The locks of each clause of PostgreSQL's ALTER TABLE."""

from collections.abc import Iterator

from dpone_impact_dagster.changes.locks import safe_forms
from dpone_impact_dagster.changes.locks.known import Known
from dpone_impact_dagster.changes.locks.modes import Lock, Mode
from dpone_impact_dagster.changes.locks.rewrites import is_volatile, retype_rewrites
from dpone_impact_dagster.changes.parsing.cursor import Cursor
from dpone_impact_dagster.changes.parsing.definitions import column_type, sees_constraint
from dpone_impact_dagster.model.tables import TableName

_EXCLUSIVE = Mode.ACCESS_EXCLUSIVE
_TRIGGERS = ("ENABLE TRIGGER", "DISABLE TRIGGER", "ENABLE _ TRIGGER")
_MOVES_THE_DATA = ("SET TABLESPACE", "SET LOGGED", "SET UNLOGGED", "SET ACCESS METHOD")
_AFTER_DEFAULT = ("NOT NULL", "CHECK", "UNIQUE", "PRIMARY KEY", "REFERENCES", "CONSTRAINT")


def referenced(definition: Cursor) -> Iterator[Lock]:
    """A new foreign key puts a trigger on the table that it points to."""
    for reference in definition.find_all("REFERENCES"):
        reference.step()
        yield Lock(reference.table(), Mode.SHARE_ROW_EXCLUSIVE)


class AlterTable:
    """The statement takes the strongest lock of its clauses. Each clause is passed to `locks`."""

    def __init__(self, table: TableName, known: Known, *, is_view: bool = False) -> None:
        self._table, self._known, self._is_view = table, known, is_view
        self._facts = known.table(table)

    def locks(self, clause: Cursor) -> Iterator[Lock]:
        table = self._table
        if clause.take("ADD"):
            is_constraint = sees_constraint(clause) or clause.sees("NOT NULL")
            yield from self._constraint(clause) if is_constraint else self._new_column(clause)
        elif clause.take("DROP"):
            yield from self._drop(clause)
        elif not clause.sees("ALTER CONSTRAINT") and clause.take("ALTER COLUMN", "ALTER"):
            yield from self._column(clause.column(), clause)
        elif clause.take("VALIDATE CONSTRAINT"):
            self._facts.valid_checks.add(clause.column())
            yield Lock(table, Mode.SHARE_UPDATE_EXCLUSIVE, "scan")
        elif clause.take("ATTACH PARTITION"):
            yield Lock(table, Mode.SHARE_UPDATE_EXCLUSIVE)
            partition = clause.table()
            facts = self._known.table(partition)
            # Another check that this migration validated is taken to be the one that is advised.
            if facts.valid_checks - facts.not_null_checks.keys():
                yield Lock(partition)
            else:
                yield Lock(partition, _EXCLUSIVE, "scan", safe_forms.ATTACH, certain=False)
        elif clause.take("DETACH PARTITION"):
            yield Lock(clause.table())
            if clause:  # CONCURRENTLY or FINALIZE
                yield Lock(table, Mode.SHARE_UPDATE_EXCLUSIVE)
            else:
                yield Lock(table, safe_form=safe_forms.CONCURRENT_DETACH)
        elif clause.sees(*_MOVES_THE_DATA):
            yield Lock(table, _EXCLUSIVE, "rewrite", safe_forms.NEW_TABLE)
        elif clause.sees(*_TRIGGERS):
            yield Lock(table, Mode.SHARE_ROW_EXCLUSIVE)
        elif clause.sees("SET (", "RESET (", "CLUSTER ON", "SET WITHOUT CLUSTER"):
            changes_plans = self._is_view or any(clause.find_all("USER_CATALOG_TABLE"))
            yield Lock(table, _EXCLUSIVE if changes_plans else Mode.SHARE_UPDATE_EXCLUSIVE)
        else:
            yield Lock(table)

    def _new_column(self, clause: Cursor) -> Iterator[Lock]:
        table = self._table
        clause.take("COLUMN")
        clause.take("IF NOT EXISTS")
        clause.column()
        type_ = column_type(clause).lower().rpartition(".")[2].strip('"')
        default = clause.after("DEFAULT").until(*_AFTER_DEFAULT)
        has_default = bool(default) and default.peek(-2).key != "SET"
        volatile = is_volatile(default, self._known) if has_default else False
        yield Lock(table)
        for lock in referenced(clause):  # with no default there is no value to look up
            validated = Lock(lock.table, lock.mode, "scan", safe_forms.CONSTRAINT_LATER)
            yield validated if has_default else lock
        if clause.holds("STORED"):
            yield Lock(table, _EXCLUSIVE, "rewrite", safe_forms.GENERATED)
        elif clause.holds("AS IDENTITY") or "serial" in type_:
            yield Lock(table, _EXCLUSIVE, "rewrite", safe_forms.FILL_LATER)
        elif volatile is not False:
            yield Lock(table, _EXCLUSIVE, "rewrite", safe_forms.FILL_LATER, certain=bool(volatile))
        elif type_ in self._known.checked_domains:
            yield Lock(table, _EXCLUSIVE, "rewrite", safe_forms.DOMAIN)
        elif clause.holds("CHECK", "UNIQUE", "PRIMARY KEY") or (
            has_default and clause.holds("REFERENCES")
        ):
            yield Lock(table, _EXCLUSIVE, "scan", safe_forms.CONSTRAINT_LATER)
        elif clause.holds("NOT NULL") and not has_default:
            yield Lock(table, _EXCLUSIVE, "scan", safe_forms.REQUIRED_COLUMN)

    def _constraint(self, clause: Cursor) -> Iterator[Lock]:
        table = self._table
        name = clause.column() if clause.take("CONSTRAINT") else ""
        kind = clause.expect("CHECK", "NOT NULL", "FOREIGN KEY", "UNIQUE", "PRIMARY KEY", "EXCLUDE")
        mode = Mode.SHARE_ROW_EXCLUSIVE if kind == "FOREIGN KEY" else _EXCLUSIVE
        validates = not clause.holds("NOT VALID")
        if kind == "CHECK":
            self._note_check(name, clause.copy().group().unwrapped(), valid=validates)
        if kind == "EXCLUDE":
            yield Lock(table, mode, "scan", safe_forms.NO_OTHER)
        elif kind in ("UNIQUE", "PRIMARY KEY"):
            yield self._key(kind, clause)
        elif validates:
            yield Lock(table, mode, "scan", safe_forms.NOT_VALID)
        else:
            yield Lock(table, mode)
        for lock in referenced(clause):
            yield Lock(lock.table, mode, "scan", safe_forms.NOT_VALID) if validates else lock

    def _key(self, kind: str, clause: Cursor) -> Lock:
        if not clause.take("USING INDEX"):
            return Lock(self._table, _EXCLUSIVE, "scan", safe_forms.USING_INDEX)
        index = self._known.index(clause.table())
        if kind == "UNIQUE" or (index and all(map(self._facts.holds_no_null, index.columns))):
            return Lock(self._table)
        is_known = bool(index and self._facts.columns)
        return Lock(self._table, _EXCLUSIVE, "scan", safe_forms.NOT_NULL, certain=is_known)

    def _note_check(self, name: str, condition: Cursor, *, valid: bool) -> None:
        if [token.key for token in condition.tokens[1:]] == ["IS", "NOT", "NULL"]:
            self._facts.not_null_checks[name] = condition.column()
        if valid:
            self._facts.valid_checks.add(name)

    def _drop(self, clause: Cursor) -> Iterator[Lock]:
        is_constraint = clause.take("CONSTRAINT", "COLUMN") == "CONSTRAINT"
        clause.take("IF EXISTS")
        name = clause.column()
        if is_constraint:
            self._facts.valid_checks.discard(name)
        yield Lock(self._table)
        for key in self._known.keys_of(self._table):
            if key.name == name if is_constraint else name in key.columns:
                yield Lock(key.references.table)

    def _column(self, name: str, clause: Cursor) -> Iterator[Lock]:
        table, facts = self._table, self._facts
        if clause.take("TYPE", "SET DATA TYPE"):
            yield self._retype(name, clause)
        elif clause.sees("SET NOT NULL") and not facts.holds_no_null(name):
            # A check that it validated, and that no snapshot shows, may be this column's.
            unread = facts.valid_checks - facts.not_null_checks.keys()
            yield Lock(table, _EXCLUSIVE, "scan", safe_forms.NOT_NULL, certain=not unread)
        elif clause.sees("SET EXPRESSION"):
            yield Lock(table, _EXCLUSIVE, "rewrite", safe_forms.GENERATED)
        elif clause.sees("SET STATISTICS", "SET (", "RESET ("):
            yield Lock(table, Mode.SHARE_UPDATE_EXCLUSIVE)
        else:
            yield Lock(table)

    def _retype(self, name: str, clause: Cursor) -> Lock:
        dialect, was = clause.dialect, self._facts.columns.get(name)
        new = clause.until("USING", "COLLATE").text
        using = clause.after("USING").text
        rewrites = retype_rewrites(name, was.type if was else None, new, using, dialect)
        if rewrites is not False:
            safe_form = safe_forms.NEW_COLUMN
            return Lock(self._table, _EXCLUSIVE, "rewrite", safe_form, bool(rewrites), probe="cast")
        reorders = clause.holds("COLLATE") or "citext" in f"{was and was.type} {new}".lower()
        if reorders and self._known.is_indexed(self._table, name):
            return Lock(self._table, _EXCLUSIVE, "scan", safe_forms.NEW_COLUMN)
        return Lock(self._table)
