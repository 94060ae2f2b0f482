"""The models of the base or of the head, each as a definition that the other side can match."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from functools import cached_property

from msgspec.structs import replace

from dpone_impact_dagster.dbt.manifests import Manifest
from dpone_impact_dagster.dbt.renames import Rename
from dpone_impact_dagster.dbt.sql.definitions import Definition, stored
from dpone_impact_dagster.dbt.sql.queries import ParsedQuery
from dpone_impact_dagster.dialects.names import table_of
from dpone_impact_dagster.lineage.sources.dbt import Columns
from dpone_impact_dagster.lineage.trace.damage import Unfollowed
from dpone_impact_dagster.model.tables import TableName

# How far up a chain of stars the names of columns are looked for.
_DEEPEST = 40


class Side:
    def __init__(
        self,
        manifest: Manifest,
        catalog: Columns,
        identities: Mapping[str, str],
        only_here: Set[str],
        reshaped: Set[str],
    ) -> None:
        """`identities` has, where it is not its own id, the id by which the base knows a node.

        A model that is `only_here` counts as part of its readers, so that moving a CTE into a
        model of its own changes nothing. The catalog is not believed for one that is `reshaped`.
        """
        self._manifest, self._catalog, self._dialect = manifest, catalog, manifest.dialect
        self._identities, self._only_here, self._reshaped = identities, only_here, reshaped
        # By table, each new name of a column with the name that it had.
        self._renamed: dict[str, dict[str, str]] = defaultdict(dict)
        self._columns: dict[str, tuple[str, ...]] = {}
        self._inlined: dict[str, Definition] = {}
        self._depth = 0
        self._assumed: Sequence[Rename] = ()
        self._is_renamed = False

    def note_rename(self, key: str, old: str, new: str) -> None:
        """A reader that follows a model's rename then reads the same column as before."""
        self._renamed[key][self._folded(new)] = self._folded(old)

    def assume(self, renames: Sequence[Rename], *, made: bool) -> None:
        """Read the sources as they are before a migration's renames, or once those are made."""
        self._assumed, self._is_renamed = renames, made
        self._columns.clear()
        self._inlined.clear()

    def located(self, rename: Rename) -> Rename | None:
        """With its table's whole name. None if the catalog shows two columns, and not one."""
        key = self._key_of(rename.table)
        names = {self._folded(name) for name in (rename.column or "", rename.new)}
        if key in self._manifest.nodes or names <= set(self.columns(key)):
            return None
        source = self._manifest.tables.get(key)
        return replace(rename, table=source.table) if source else rename

    def parsed(self, sql: str) -> ParsedQuery:
        return ParsedQuery(sql, self._dialect)

    def definition(self, key: str, query: ParsedQuery) -> Definition:
        """Raises `Unfollowed`."""
        return query.definition(lambda parts: self._read(parts, key), self._ephemeral)

    def columns(self, key: str) -> tuple[str, ...]:
        """In order, or none where they cannot all be named."""
        if key not in self._columns:
            self._columns[key] = ()
            lister = self._catalog.get(key)
            listed = tuple(map(self._folded, lister())) if lister else ()
            if key in self._reshaped or not listed:
                listed = self._inferred(key)
            old_names = {old: new for new, old in self._renamed[key].items() if new not in listed}
            self._columns[key] = tuple(old_names.get(name, name) for name in listed)
        return self._columns[key]

    def _inferred(self, key: str) -> tuple[str, ...]:
        node = self._manifest.built.get(key)
        if not (node and node.sql) or node.resource_type == "snapshot" or self._depth > _DEEPEST:
            return ()
        self._depth += 1
        try:
            query = self.parsed(node.sql)
            # Most models name their columns, and then their parents need not be parsed.
            found = query.definition(lambda _: stored("", "", (), {}), self._ephemeral)
            found = self.definition(key, query) if found.stars else found
        except Unfollowed:
            return ()
        finally:
            self._depth -= 1
        return () if found.stars or found.nameless else tuple(found.listed)

    def _read(self, parts: list[str], reader: str) -> Definition:
        table = table_of(parts)
        key = (len(parts) == 1 and self._ephemeral.get(parts[0].lower())) or self._key_of(table)
        node = self._manifest.tables.get(key)
        is_part = node and key in self._only_here and key != reader and not node.keeps_history
        if node and is_part and (inlined := self._inline(key, node.sql)):
            return inlined
        # A model is the same wherever it is built, and a source is whatever table it points to.
        if key not in self._manifest.nodes:
            return self._source(key, node.table if node else table)
        identity, shown = self._identities.get(key, key), node.name if node else table.name
        return stored(identity.casefold(), shown, self.columns(key), self._renamed[key])

    def _source(self, key: str, table: TableName) -> Definition:
        """The catalog can be from before the assumed renames, or from after them."""
        shown, columns, formerly = table.name, self.columns(key), {}
        if self._is_renamed:
            moves = (one for one in self._assumed if not one.column)
            before = (
                one.table for one in moves if _is_one(table, replace(one.table, name=one.new))
            )
            table = next(before, table)
        for rename in self._assumed:
            if rename.column and _is_one(table, rename.table):
                old, new = self._folded(rename.column), self._folded(rename.new)
                name = new if self._is_renamed else old
                columns = tuple(name if one in (old, new) else one for one in columns)
                if self._is_renamed:
                    formerly[new] = old
        return stored(str(table).casefold(), shown, columns, formerly)

    def _inline(self, key: str, sql: str) -> Definition | None:
        if sql and key not in self._inlined and self._depth <= _DEEPEST:
            self._depth += 1
            try:
                self._inlined[key] = self.definition(key, self.parsed(sql))
            except Unfollowed:
                return None
            finally:
                self._depth -= 1
        return self._inlined.get(key)

    def _key_of(self, table: TableName) -> str:
        namesakes = self._by_name.get(table.name.casefold(), ())
        found = [key for key in namesakes if self._manifest.tables[key].table.may_be(table)]
        # A source can describe a table that a model builds.
        models = [key for key in found if key in self._manifest.nodes]
        places = {self._manifest.tables[key].table for key in found}
        return (models or found)[0] if len(places) == 1 else str(table)

    def _folded(self, column: str) -> str:
        return self._dialect.fold_column(column, quoted=True)

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = defaultdict(list)
        for key, node in self._manifest.tables.items():
            if not node.is_ephemeral:
                index[node.table.name.casefold()].append(key)
        return index

    @cached_property
    def _ephemeral(self) -> dict[str, str]:
        """By the name of the CTE that dbt copies into its readers."""
        return {
            f"__dbt__cte__{name}".lower(): key
            for key, node in self._manifest.built.items()
            if node.is_ephemeral and node.sql
            for name in (node.name, node.alias or node.name)
        }


def _is_one(table: TableName, other: TableName) -> bool:
    return str(table).casefold() == str(other).casefold()
