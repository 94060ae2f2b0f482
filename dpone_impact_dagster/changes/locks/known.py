"""What is known of the database as a statement finds it: the snapshot, and the steps before."""

from collections import defaultdict
from dataclasses import dataclass, field

from msgspec.structs import replace

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.model.snapshots import ForeignKey, Index, Snapshot, TableSize
from dpone_impact_dagster.model.tables import Column, TableName


@dataclass
class KnownTable:
    name: TableName
    # The migration creates it.
    is_new: bool = False
    # It has the name of an older table, and so that table's users.
    is_successor: bool = False
    # It is new, and holds only what the script spells out.
    is_small: bool = False
    is_partitioned: bool = False
    size: TableSize | None = None
    columns: dict[str, Column] = field(default_factory=dict)
    # The name of each `CHECK (column IS NOT NULL)`, to its column; and those that are valid.
    not_null_checks: dict[str, str] = field(default_factory=dict)
    valid_checks: set[str] = field(default_factory=set)

    @property
    def is_unused(self) -> bool:
        """Whether nobody can be kept waiting on it for long."""
        return self.is_new and (self.is_small or not self.is_successor)

    def holds_no_null(self, column: str) -> bool:
        proved = (self.not_null_checks.get(name) for name in self.valid_checks)
        return column in proved or (column in self.columns and not self.columns[column].nullable)


class Known:
    def __init__(self, snapshot: Snapshot | None) -> None:
        self._snapshot = snapshot or Snapshot(engine="")
        self._tables: dict[str, list[KnownTable]] = defaultdict(list)
        self._indexes = {index.name: index for index in self._snapshot.indexes}
        # The names that the migration has taken from older tables.
        self._vacated: list[TableName] = []
        self.is_complete = self._snapshot.is_complete
        # A function's name to whether it is volatile, and the domains that have a constraint.
        self.volatile = {r.name.name: r.volatility == "volatile" for r in self._snapshot.routines}
        self.checked_domains = set(self._snapshot.checked_domains)
        sizes = {size.table: size for size in self._snapshot.sizes}
        for relation in self._snapshot.relations:
            self._tables[relation.table.name].append(
                KnownTable(
                    relation.table,
                    is_partitioned=relation.kind == "partitioned",
                    size=sizes.get(relation.table),
                    columns={column.name: column for column in relation.columns},
                )
            )
        for check in self._snapshot.not_null_checks:
            table = self.table(check.table)
            table.not_null_checks[check.name] = check.column
            if check.valid:
                table.valid_checks.add(check.name)

    def table(self, name: TableName) -> KnownTable:
        """A name without a schema is taken for the only table that has it, or the public one."""
        found = [table for table in self._tables[name.name] if table.name.may_be(name)]
        if len(found) > 1:
            found = [table for table in found if table.name.schema in (name.schema, "public")]
        if not found:
            found = [KnownTable(name)]
            self._tables[name.name] += found
        return found[-1]

    def index(self, name: TableName) -> Index | None:
        index = self._indexes.get(name.name)
        fits = index and (not name.schema or index.table.schema in ("", name.schema))
        return index if fits else None

    def is_key(self, table: TableName, column: str) -> bool:
        unique = (index for index in self._indexes.values() if index.unique)
        return any(index.table.may_be(table) and index.columns == (column,) for index in unique)

    def is_indexed(self, table: TableName, column: str) -> bool:
        return any(i.table.may_be(table) and column in i.columns for i in self._indexes.values())

    def keys_of(self, table: TableName) -> list[ForeignKey]:
        return [key for key in self._snapshot.foreign_keys if key.table.may_be(table)]

    def keys_to(self, table: TableName) -> list[ForeignKey]:
        return [key for key in self._snapshot.foreign_keys if key.references.table.may_be(table)]

    def tables_using(self, type_: TableName) -> list[TableName]:
        return [
            relation.table
            for relation in self._snapshot.relations
            if relation.kind != "view"
            and any(column.type.rpartition(".")[2] == type_.name for column in relation.columns)
        ]

    def follow(self, step: Step) -> None:
        for action in step.each(act.TableAction):
            self._follow(step, action, self.table(step.full(action.table)))

    def _follow(self, step: Step, action: act.TableAction, table: KnownTable) -> None:
        match action:
            case act.CreateTable():
                self._create(step, action, table)
            case act.RenameTable(to=to):
                self._vacate(table)
                table.name = TableName(to.name, to.schema or table.name.schema)
                table.is_successor = any(map(table.name.may_be, self._vacated))
                self._tables[to.name].append(table)
            case act.DropTable():
                self._vacate(table)
            case act.Insert(query=str()):
                table.is_small = False
            case act.AddColumn(column=added):
                table.columns[added.name] = Column(added.name, added.type, not added.not_null)
            case act.RenameColumn(column=name, to=new) if name in table.columns:
                table.columns[new] = table.columns.pop(name)
            case act.ChangeType(column=name):
                was = table.columns.get(name, Column(name, ""))
                table.columns[name] = replace(was, type=action.type)
            case act.SetNotNull(column=name):
                was = table.columns.get(name, Column(name, ""))
                table.columns[name] = replace(was, nullable=False)
            case act.CreateIndex(name=str(name)):
                keys = tuple(step.dialect.fold_column(key.strip('"')) for key in action.keys)
                self._indexes[name] = Index(
                    name=name, table=table.name, columns=keys, unique=action.unique
                )

    def _vacate(self, table: KnownTable) -> None:
        self._tables[table.name.name].remove(table)
        # A complete snapshot has the columns of every table that is there.
        if not table.is_new and (table.columns or not self.is_complete):
            self._vacated.append(table.name)

    def _create(self, step: Step, create: act.CreateTable, table: KnownTable) -> None:
        # Where the name may be taken, only the snapshot can say that it is not. With no snapshot,
        # IF NOT EXISTS is taken at its word, since the script then describes a new table.
        if (create.if_not_exists or create.replace) and table.columns:
            return
        if create.replace and not self.is_complete:
            return
        name = step.full(create.table)
        if table.columns and table.name.schema != name.schema:
            table = KnownTable(name)
            self._tables[name.name].append(table)
        table.is_new, table.is_small, table.size = True, not create.query, None
        table.is_successor = any(map(name.may_be, self._vacated))
        table.is_partitioned = bool(create.partition_by)
        table.columns = {c.name: Column(c.name, c.type, not c.not_null) for c in create.columns}
