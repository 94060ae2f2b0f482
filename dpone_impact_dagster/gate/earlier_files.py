"""What the files before a migration have made, read no further than a question needs."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from dpone_impact_dagster.changes import declared_engine, migration_name, natural_key
from dpone_impact_dagster.changes.background import Inventory
from dpone_impact_dagster.changes.background.following import follow_migration
from dpone_impact_dagster.changes.formats.files import SortKey, script_text
from dpone_impact_dagster.dialects import dialect_for, engine_named
from dpone_impact_dagster.model.changes import Change
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.project.project import MigrationFile, Project

# No file makes a hook or a unique index, or gives one another name, without one of these.
_MAY_MATTER = re.compile(
    r"\b(trigger|rule|view|references|default|check|unique|primary|rename|exchange|swap|schema)\b"
)
_MOVES = re.compile(r"\b(rename|exchange|swap|set\s+schema)\b")
# A placeholder, an escape, or an index that leaves its name to the engine.
_HIDES_NAMES = re.compile(r"[$]\{|\{\{|\\u|\bunique\s+index\s+(concurrently\s+)?on\b")


class EarlierFiles:
    """Those of one target."""

    def __init__(self, project: Project, target: str, engine: str) -> None:
        self._project, self._target, self._engine = project, target, engine
        self._inventory, self._followed = Inventory(dialect_for(engine)), 0
        self._migrations: dict[MigrationFile, Migration | None] = {}
        self._texts: dict[MigrationFile, str] = {}
        self._first_to_ask: MigrationFile | None = None
        self._glances: dict[str, Inventory] = {}

    def before(self, file: MigrationFile) -> Inventory:
        """Asked in order, it follows each file once for all that come after it."""
        count = self._count_before(file)
        if self._followed > count:
            self._inventory, self._followed = Inventory(self._inventory.dialect), 0
        self._follow(self._inventory, self._files[self._followed : count])
        self._followed = count
        self._inventory.has_gaps |= any(program < file.order for program in self._programs)
        return self._inventory

    def glance(self, file: MigrationFile, name: str) -> Inventory:
        """It has at least the hooks on that table, or the unique indexes of that name.

        A command that judges one file so parses a few of a long history, and not all of it.
        """
        self._first_to_ask = self._first_to_ask or file
        if self._followed or file != self._first_to_ask or not re.fullmatch(r"\w+", name):
            return self.before(file)
        if name not in self._glances:
            earlier = self._files[: self._count_before(file)]
            naming = [
                other for other in earlier if _may_tell_of(name.casefold(), self._text(other))
            ]
            if any(_MOVES.search(self._text(other)) for other in naming):
                return self.before(file)
            self._glances[name] = Inventory(self._inventory.dialect)
            self._follow(self._glances[name], naming)
        return self._glances[name]

    def backfilling(self, file: MigrationFile, dropped: Iterable[Change]) -> list[Migration]:
        """All that name a table, if one of them may have read its dropped column in an UPDATE."""
        earlier, tables = self._files[: self._count_before(file)], set()
        for change in dropped:
            if change.table and change.column:
                words = ("update", change.table.name.casefold(), change.column.casefold())
                if any(all(word in self._text(other) for word in words) for other in earlier):
                    tables.add(change.table.name.casefold())
        naming = (other for other in earlier if any(name in self._text(other) for name in tables))
        return [m for m in map(self._migration, naming) if m and m.engine == self._engine]

    @cached_property
    def _files(self) -> list[MigrationFile]:
        files = self._project.migrations().values() if self._project.declared else ()
        return [f for f in files if f.kind == "migration" and f.target in (None, self._target)]

    @cached_property
    def _programs(self) -> list[SortKey]:
        """Where each migration in Go or Java stands, which may have made anything."""
        passed_over = self._project.passed_over() if self._project.declared else {}
        in_code = (path for path, why in passed_over.items() if why.has(Code.MIGRATION_IN_CODE))
        return [natural_key(migration_name(path)) for path in in_code]

    def _count_before(self, file: MigrationFile) -> int:
        return bisect_left(self._files, file.order, key=lambda other: other.order)

    def _follow(self, inventory: Inventory, files: list[MigrationFile]) -> None:
        for file in files:
            if (migration := self._migration(file)) is None:
                inventory.has_gaps = True
            elif migration.engine == self._engine:
                follow_migration(inventory, migration)

    def _migration(self, file: MigrationFile) -> Migration | None:
        if file not in self._migrations:
            self._migrations[file] = self._read(file)
        return self._migrations[file]

    def _read(self, file: MigrationFile) -> Migration | None:
        # The SQL of a revision could be had only by running its tool.
        if not file.revision:
            with suppress(InputError):
                declared = declared_engine(file.path)
                engine = engine_named(declared, file.path) if declared else self._engine
                return self._project.read_migration(file, engine)
        return None

    def _text(self, file: MigrationFile) -> str:
        if file not in self._texts:
            self._texts[file] = ""
            with suppress(InputError):
                self._texts[file] = script_text(file.path).casefold()
        return self._texts[file]


def _may_tell_of(name: str, text: str) -> bool:
    return bool((name in text or _HIDES_NAMES.search(text)) and _MAY_MATTER.search(text))
