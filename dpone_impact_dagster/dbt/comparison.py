"""Two manifests in, the changes from the one to the other out."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

from dpone_impact_dagster.dbt import incremental
from dpone_impact_dagster.dbt.locations import follows_target
from dpone_impact_dagster.dbt.manifests import Manifest, Model
from dpone_impact_dagster.dbt.renames import Rename
from dpone_impact_dagster.dbt.rules import Subject
from dpone_impact_dagster.dialects.lexer import tokenize
from dpone_impact_dagster.lineage.names import built_by
from dpone_impact_dagster.lineage.sources.dbt import Columns
from dpone_impact_dagster.lineage.trace.damage import Unfollowed
from dpone_impact_dagster.model.changes import Change, Hazard
from dpone_impact_dagster.model.ids import fingerprint
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.model.wording import listed

if TYPE_CHECKING:
    from dpone_impact_dagster.dbt.sides import Side

FindRenames = Callable[[], Sequence[Rename]]


class Comparison:
    """A node with no compiled SQL and the same source on both sides gets the other side's.

    `find_renames` gives those that migrations make, in order. It is asked only if SQL differs.
    """

    def __init__(
        self, base: Manifest, head: Manifest, catalog: Columns, find_renames: FindRenames
    ) -> None:
        self.base, self.head = base, head
        self._catalog, self._find_renames = catalog, find_renames
        # What `find_renames` gave, if it was asked.
        self.renames: Sequence[Rename] | None = None
        # By the head's id, the renames that a model takes for granted.
        self.follows: dict[str, Sequence[Rename]] = {}
        # Models that neither side has compiled, so that a change through a variable is not seen.
        self.uncompiled = [key for key in self._share_compiled_sql() if key in head.built]
        self._deleted = [key for key in base.built if key not in head.built]
        self._added = [key for key in head.built if key not in base.built]
        # By the head's id, the base's, for a model whose file has a new name.
        self._formerly = self._renamed_files()
        # By the head's id, each model whose code is not as it was.
        self.edited = [key for key in head.built if self._is_edited(key)]
        # By each model's id, in the head where it is there.
        self.changes: dict[str, list[Change]] = {}
        self._find_changes()

    def content_id(self) -> str:
        """Covers each changed model before and after, and no layout, comment or schema of CI's."""
        return fingerprint(
            {
                key: (
                    [(change.kind, change.column) for change in changes],
                    self._content(self.base, self._old(key)),
                    self._content(self.head, self.head.built.get(key)),
                )
                for key, changes in self.changes.items()
                if key in self.base.built or key in self.head.built
            }
            | {"hooks": sorted(self._new_hooks().values())}
        )

    def rewritten(self) -> list[str]:
        """The head's nodes whose SQL, or whose file, is not the base's."""
        return [
            key
            for key, new in self.head.nodes.items()
            if not (old := self.base.nodes.get(key))
            or (old.sql, old.raw_code, old.config) != (new.sql, new.raw_code, new.config)
        ]

    def old_columns(self, key: str) -> tuple[str, ...]:
        return self._sides[0].columns(self._formerly.get(key, key))

    def _find_changes(self) -> None:
        found: dict[str, list[Change]] = defaultdict(list)
        for key in self._deleted:
            if key not in self._formerly.values():
                old = self.base.built[key]
                found[key].append(Subject(old.name, _table(key, old)).change("drop_table"))
        for key in self._added:
            if key not in self._formerly:
                subject = Subject(self.head.built[key].name, built_by(key))
                found[key].append(subject.change("create_table"))
        for key, new in self.head.built.items():
            if (was := self._old(key)) and _setup(was) != _setup(new):
                found[key] += self._of_settings(key, was, new)
        for key in self._parents_first(self.edited):
            if was := self._old(key):
                found[key] += self._of_code(key, was, self.head.built[key])
        for key in self._new_hooks():
            found[key].append(Subject(self.head.nodes[key].name, None).change("change_hook"))
        self.changes = {key: found[key] for key in sorted(found) if found[key]}

    def _of_settings(self, key: str, old: Model, new: Model) -> Iterator[Change]:
        was, now = _materialization(old), _materialization(new)
        if new.is_ephemeral and not old.is_ephemeral:
            yield Subject(old.name, old.table).change("inline_model")
        elif old.table != new.table and not old.is_ephemeral:
            places = {"before": str(old.table), "after": str(new.table)}
            yield Subject(old.name, old.table).change("rename_table", **places)
        subject = self._subject(key)
        if was != now and not new.is_ephemeral:
            yield subject.change("rematerialize_model", before=was, after=now)
        before, after = old.deciding_settings(), new.deciding_settings()
        if names := [name for name in before | after if before.get(name) != after.get(name)]:
            yield subject.change("reconfigure_model", detail=listed(names))

    def _of_code(self, key: str, old: Model, new: Model) -> list[Change]:
        subject = self._subject(key)
        if new.resource_type == "seed":
            return [subject.change("reconfigure_model", detail="file")]
        if not (old.sql and new.sql):
            why = "it has no compiled SQL, so run `dbt compile` for both manifests"
            why = "it is a Python model" if new.language == "python" else why
            return [subject.change("redefine_model", detail=why)]
        old_sql, old_branches = incremental.without_blocks(old)
        new_sql, new_branches = incremental.without_blocks(new)
        if old_branches == new_branches:
            old_sql, new_sql = old.sql, new.sql
        changes = self._of_sql(key, old_sql, new_sql)
        is_told = any(change.kind == "change_rows" for change in changes)
        if not (is_told or self._has_same_blocks(old, new)):
            was, now = incremental.as_on_later_builds(old), incremental.as_on_later_builds(new)
            if not (was and now and self._of_sql(key, was, now) == changes):
                changes.append(
                    subject.change("change_rows", detail="has another incremental block")
                )
        for change in changes:
            if change.kind == "rename_column" and change.column and change.after:
                self._sides[1].note_rename(key, change.column, change.after)
        return changes

    def _of_sql(self, key: str, old_sql: str, new_sql: str) -> list[Change]:
        if self._tokens(old_sql) == self._tokens(new_sql):
            return []
        base, head = self._sides
        changes = self._differences(key, old_sql, new_sql)
        renames = self._renames_named_in(new_sql) if changes else []
        # The base may have followed the earlier ones already.
        for first in reversed(range(len(renames))):
            base.assume(renames[first:], made=False)
            head.assume(renames[first:], made=True)
            if _extent(found := self._differences(key, old_sql, new_sql)) < _extent(changes):
                changes, self.follows[key] = found, renames[first:]
        if renames:
            base.assume((), made=False)
            head.assume((), made=False)
        return changes

    def _differences(self, key: str, old_sql: str, new_sql: str) -> list[Change]:
        from dpone_impact_dagster.dbt.sql.differences import Differences

        (base, head), subject = self._sides, self._subject(key)
        try:
            old, new = base.parsed(old_sql), head.parsed(new_sql)
            if names := old.unread() ^ new.unread():
                raise Unfollowed(f"has {min(names)!r} where it cannot be followed")
            was, now = base.definition(self._formerly.get(key, key), old), head.definition(key, new)
            return Differences(subject, was, now, self.head.dialect).changes()
        except Unfollowed as error:
            return [subject.change("redefine_model", detail=f"its SQL {error}")]

    def _renames_named_in(self, sql: str) -> list[Rename]:
        if self.renames is None:
            self.renames = self._find_renames()
        named = (rename for rename in self.renames if rename.new.casefold() in sql.casefold())
        return list(filter(None, map(self._sides[0].located, named)))

    @cached_property
    def _sides(self) -> tuple["Side", "Side"]:
        # Defining a query imports sqlglot, which a change of settings has no need of.
        from dpone_impact_dagster.dbt.sides import Side

        reshaped = self._below(self.edited)
        deleted = set(self._deleted).difference(self._formerly.values())
        added = set(self._added).difference(self._formerly)
        base = Side(self.base, self._catalog, {}, deleted, reshaped)
        head = Side(self.head, self._catalog, self._formerly, added, reshaped)
        return base, head

    def _old(self, key: str) -> Model | None:
        return self.base.built.get(self._formerly.get(key, key))

    def _subject(self, key: str) -> Subject:
        """A table that production does not have yet is named after its model."""
        old, new = self._old(key), self.head.built[key]
        stays = old and old.table == new.table and not old.is_ephemeral
        return Subject(new.name, _table(key, new) if stays else built_by(key))

    def _is_edited(self, key: str) -> bool:
        old, new = self._old(key), self.head.built[key]
        if not old:
            return False
        if not (old.sql and new.sql):
            sources = (parent for parent in new.parents if parent not in self.head.nodes)
            return not (self._has_same_source(old, new) and all(map(self._is_in_place, sources)))
        return old.sql != new.sql or not self._has_same_blocks(old, new)

    def _has_same_blocks(self, old: Model, new: Model) -> bool:
        return incremental.blocks_of(self.base, old) == incremental.blocks_of(self.head, new)

    def _share_compiled_sql(self) -> Iterator[str]:
        """Yields the models that neither side has compiled."""
        for key, new in self.head.nodes.items():
            old = self.base.nodes.get(key)
            if not old or (old.sql and new.sql) or not new.raw_code or new.language == "python":
                continue
            if not (old.sql or new.sql):
                yield key
            elif self._has_same_source(old, new) and all(
                self._is_in_place(parent) for parent in new.parents
            ):
                old.compiled_code = new.compiled_code = old.sql or new.sql

    def _has_same_source(self, old: Model, new: Model) -> bool:
        macros = {*old.macros, *new.macros}
        return self.base.source_digest(old, macros) == self.head.source_digest(new, macros)

    def _is_in_place(self, key: str) -> bool:
        old, new = self.base.tables.get(key), self.head.tables.get(key)
        return not (old and new) or (old.table, old.is_ephemeral) == (new.table, new.is_ephemeral)

    def _renamed_files(self) -> dict[str, str]:
        """A new model takes the place of a deleted one that had its table, or else its code."""
        gone = [(key, self.base.built[key]) for key in self._deleted]
        by_table = {old.table: key for key, old in gone if not old.is_ephemeral}
        by_code = {old.raw_code: key for key, old in gone if old.raw_code and not old.keeps_history}
        found: dict[str, str] = {}
        for key in self._added:
            new = self.head.built[key]
            old_key = by_table.get(new.table) or by_code.get(new.raw_code or "")
            if old_key and old_key not in found.values():
                found[key] = old_key
        return found

    def _new_hooks(self) -> dict[str, str]:
        """The project's `on-run-start` and `on-run-end`, whose ids hold only their position."""
        known = [node for node in self.base.nodes.values() if node.resource_type == "operation"]
        return {
            key: self.head.source_digest(node, node.macros)
            for key, node in self.head.nodes.items()
            if node.resource_type == "operation"
            and not any(self._has_same_source(old, node) for old in known)
        }

    def _below(self, keys: Iterable[str]) -> set[str]:
        """These, and all that is built from them."""
        children = defaultdict(list)
        for key, node in self.head.built.items():
            for parent in node.parents:
                children[parent].append(key)
        found, pending = set(), list(keys)
        while pending:
            if (key := pending.pop()) not in found:
                found.add(key)
                pending += children[key]
        return found

    def _parents_first(self, keys: list[str]) -> list[str]:
        if len(keys) < 2:
            return keys
        parents = {key: self.head.built[key].parents for key in sorted(self._below(keys))}
        wanted = set(keys)
        try:
            return [key for key in TopologicalSorter(parents).static_order() if key in wanted]
        except CycleError:
            return keys

    def _tokens(self, sql: str) -> list[str]:
        return [token.text for token in tokenize(sql, self.head.dialect) if token.kind != "comment"]

    def _content(self, manifest: Manifest, node: Model | None) -> object:
        if node is None:
            return None
        sql = incremental.without_blocks(node)[0]
        # A table that is new or has moved can still have the schema that CI gave it.
        for key in node.parents:
            if (parent := manifest.nodes.get(key)) and parent.relation_name:
                sql = sql.replace(parent.relation_name, key)
        code = self._tokens(sql) or manifest.source_digest(node, node.macros)
        asked = node.settings.database, node.settings.schema, node.settings.alias
        return (
            (code, incremental.blocks_of(manifest, node)),
            (_materialization(node), node.deciding_settings()),
            None if follows_target(node.unrendered_config) else asked,
        )


def _extent(changes: Sequence[Change]) -> tuple[bool, int]:
    return any(change.hazard is Hazard.UNKNOWN for change in changes), len(changes)


def _table(key: str, node: Model) -> TableName:
    return built_by(key) if node.is_ephemeral else node.table


def _setup(node: Model) -> object:
    return node.config, node.table, node.contract


def _materialization(node: Model) -> str:
    written = node.unrendered_config and node.unrendered_config.materialized
    return str(written if follows_target(written) else node.settings.materialized or "view")
