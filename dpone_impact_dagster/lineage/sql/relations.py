"""A table or an intermediate result, as it is before a migration and after it, both at once."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster.lineage.trace.damage import CLEAN, Harm, Mark, Taint, union

# One column whose name the engine makes up, and any number of columns that we cannot list.
UNNAMED, UNLISTED = "", "*"


class Field(Struct, frozen=True, gc=False):
    """A column, with the marks that change its values, take it away, or bring it."""

    name: str
    values: Taint = CLEAN
    gone: Taint = CLEAN
    added: Taint = CLEAN
    # Of a struct, where they are known. `values` holds all that is on any of them.
    members: tuple["Field", ...] = ()

    @property
    def taint(self) -> Taint:
        return self.values | self.gone | self.added if self.gone or self.added else self.values

    @property
    def is_wild(self) -> bool:
        return self.name in (UNNAMED, UNLISTED)

    def tainted(self, taint: Taint) -> "Field":
        if not taint:
            return self
        members = tuple(member.tainted(taint) for member in self.members)
        return Field(self.name, self.values | taint, self.gone, self.added, members)

    def member(self, path: Sequence[str]) -> "Field":
        """The part of it that a path leads to, as far as that is known."""
        if not (path and self.members) or self.gone or self.added:
            return self
        inside = Relation(self.members)
        found = inside.named(path[0]) or inside.wild
        return found[0].member(path[1:]) if len(found) == 1 else self


class Relation(Struct, frozen=True, dict=True):
    fields: tuple[Field, ...] = ()
    # The marks that decide which rows there are, in what order, and the order of the columns.
    rows: Taint = CLEAN
    sorting: Taint = CLEAN
    layout: Taint = CLEAN
    # It shows all of a stored table, so a name that it lacks may only be missing from the catalog.
    stored: bool = False

    @cached_property
    def _by_name(self) -> dict[str, list[Field]]:
        index = {field.name.lower(): [field] for field in self.fields}
        if len(index) < len(self.fields):
            index = {}
            for field in self.fields:
                index.setdefault(field.name.lower(), []).append(field)
        return index

    @cached_property
    def untouched(self) -> set[str]:
        """In lower case, the names under which there is no mark."""
        marked = [one.name.lower() for one in self.fields if one.values or one.gone or one.added]
        return set(self._by_name).difference(marked)

    def named(self, name: str) -> Sequence[Field]:
        """Letter case counts only where it tells two columns apart."""
        found = self._by_name.get(name.lower(), ())
        return ([one for one in found if one.name == name] or found) if len(found) > 1 else found

    def find(self, path: Sequence[str]) -> Sequence[Field]:
        """A column, the struct that a path starts in, or ClickHouse's nested `n.a` and `n.b`."""
        if len(path) == 1:
            return self.named(path[0]) or self._renamed_by_engine(path[0])
        for length in range(len(path), 1, -1):
            if found := self.named(".".join(path[:length])):
                return found
        if structs := self.named(path[0]):
            return [struct.member(path[1:]) for struct in structs]
        return self._renamed_by_engine(path[0])

    def _renamed_by_engine(self, name: str) -> Sequence[Field]:
        stem, _, number = name.rpartition("_")
        if number.isdigit() and len(self.named(UNLISTED)) > 1 and self.named(stem):
            # DuckDB numbers a repeated name, and two unlisted tables may share this one.
            return [Field(name, union(one.taint for one in (*self.named(stem), *self.wild)))]
        prefix, (_, dotted, last) = f"{name}.", name.rpartition(".")
        nested = [field for field in self.fields if field.name.startswith(prefix)]
        # ClickHouse names the column of a joined table `table.column`.
        return nested or (self.named(last) if dotted and last else ())

    @property
    def wild(self) -> list[Field]:
        """The fields that a name which is not listed may stand for."""
        return [*self.named(UNNAMED), *self.named(UNLISTED)]

    @property
    def is_open(self) -> bool:
        return UNLISTED in self._by_name

    @property
    def repeats_a_name(self) -> bool:
        return len(self._by_name) < len(self.fields)

    @property
    def before(self) -> list[Field]:
        return [field for field in self.fields if not field.added]

    @property
    def after(self) -> list[Field]:
        return [field for field in self.fields if not field.gone]

    @property
    def growth(self) -> int:
        return sum(bool(field.added) - bool(field.gone) for field in self.fields)

    @property
    def shifts(self) -> Taint:
        """The marks that move columns to other positions."""
        moved = union(field.gone | field.added for field in self.fields)
        return frozenset(mark for mark in moved if not mark.in_place)

    @property
    def taint(self) -> Taint:
        return union(field.taint for field in self.fields) | self.layout

    def at(self, position: int) -> Taint:
        """What can change the column at a position, which counts from 0."""
        if self.is_open:
            return union(field.values for field in self.fields) | self.shifts | self.layout
        old, new = self.before[position : position + 1], self.after[position : position + 1]
        values = union(field.values for field in old + new) | self.layout
        return values if old == new else values | self.shifts

    def with_fields(self, fields: Iterable[Field]) -> "Relation":
        return replace(self, fields=tuple(fields))


def stored_table(columns: Sequence[str], marks: Iterable[Mark]) -> Relation:
    """A table with these columns, if they are known, once the marks are put on it."""
    fields = [Field(name) for name in columns or (UNLISTED,)]
    layout = CLEAN
    # What goes is placed before what comes, so that a new name can take the old one's position.
    for mark in sorted(marks):
        if mark.harm is Harm.ORDER:
            layout |= {mark}
        elif not mark.column:
            fields = [field.tainted(frozenset({mark})) for field in fields]
        elif mark.harm is Harm.ADDED:
            _add(fields, mark)
        else:
            _harm(fields, mark)
    return Relation(tuple(fields), layout=layout, stored=True)


def _positions(fields: Sequence[Field], column: str) -> list[int]:
    lower = column.lower()
    alike = [at for at, field in enumerate(fields) if field.name.lower() == lower]
    return [at for at in alike if fields[at].name == column] or alike


def _add(fields: list[Field], mark: Mark) -> None:
    taint = frozenset({mark})
    for at in _positions(fields, mark.column):
        field = fields[at]
        if field.gone:
            # The name stays, with other values behind it.
            fields[at] = Field(field.name, field.taint | taint)
            return
        if field.name == mark.column or not field.added:
            fields[at] = replace(field, added=field.added | taint)
            return
    renamed = (at for at, f in enumerate(fields) if any(m.cause == mark.cause for m in f.gone))
    last = len(fields) - 1
    fields.insert(
        (next(renamed, last) if mark.in_place else last) + 1, Field(mark.column, added=taint)
    )


def _harm(fields: list[Field], mark: Mark) -> None:
    taint, column = frozenset({mark}), mark.column.lower()
    names = [field.name.lower() for field in fields]
    whole = _positions(fields, mark.column)
    structs = []
    if "." in column or "." in "".join(names):
        whole += [at for at, name in enumerate(names) if name.startswith(f"{column}.")]
        structs = [at for at, name in enumerate(names) if column.startswith(f"{name}.")]
        for at, name in enumerate(names):
            if name.endswith(f".{column}"):
                fields[at] = fields[at].tainted(taint)
    if not whole and not structs:
        # The list of columns is out of date, so it cannot be trusted for positions.
        if UNLISTED not in names:
            fields.append(Field(UNLISTED))
        fields.append(Field(mark.column))
        whole = [len(fields) - 1]
    for at in whole or structs:
        field = fields[at]
        if not whole:
            fields[at] = _harmed_within(field, column[len(field.name) + 1 :], mark)
        elif mark.harm is Harm.GONE:
            fields[at] = replace(field, gone=field.gone | taint)
        else:
            fields[at] = field.tainted(taint)


def _harmed_within(struct: Field, path: str, mark: Mark) -> Field:
    """A catalog lists no members, so the harmed one is set apart from all the others."""
    taint, (name, _, deeper) = frozenset({mark}), path.partition(".")
    members = {one.name: one for one in struct.members or (Field(UNLISTED, struct.values),)}
    member = members.get(name) or Field(name, members[UNLISTED].values)
    if deeper:
        members[name] = _harmed_within(member, deeper, mark)
    elif mark.harm is Harm.GONE:
        members[name] = replace(member, gone=member.gone | taint)
    else:
        members[name] = member.tainted(taint)
    return replace(struct, values=struct.values | taint, members=tuple(members.values()))
