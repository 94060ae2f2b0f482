"""The changes found so far. A later statement can amend or cancel an earlier one's."""

from collections.abc import Collection
from typing import Any

from msgspec.structs import replace

from dpone_impact_dagster.changes.rules import change_for
from dpone_impact_dagster.model.changes import Change, Hazard
from dpone_impact_dagster.model.tables import TableName


class Journal:
    """An entry is a position in it. `phase` and `statement` say where the replay has got to."""

    def __init__(self) -> None:
        self.phase: str | None = None
        self.statement: int | None = None
        # The trigger, key or function through which the statement has its present effect.
        self.cause: str | None = None
        # False within code that may not run.
        self.is_certain = True
        self._changes: list[Change | None] = []

    def __len__(self) -> int:
        return len(self._changes)

    def add(self, kind: str, table: TableName | None, **details: Any) -> int:
        return self.append(change_for(kind, table, **details))

    def append(self, change: Change) -> int:
        if self.cause:
            change = replace(change, summary=f"{change.summary}, through {self.cause}")
        self._changes.append(replace(change, phase=self.phase, statement=self.statement))
        return len(self._changes) - 1

    def cancel(self, entry: int | None) -> None:
        """Apply can stop between phases, so what an earlier phase did stays on record."""
        if not self.is_certain:
            return
        if entry is not None and (change := self._changes[entry]) and change.phase == self.phase:
            self._changes[entry] = None
        else:
            self.set_hazard(entry, Hazard.NONE)

    def excuse(self, start: int, kinds: Collection[str]) -> None:
        """Take back the changes of these kinds from that entry on."""
        for entry, change in enumerate(self._changes[start:], start):
            if change and change.kind in kinds:
                self._changes[entry] = None

    def set_hazard(self, entry: int | None, hazard: Hazard) -> None:
        if entry is not None and (change := self._changes[entry]):
            self._changes[entry] = replace(change, hazard=hazard)

    def since(self, entry: int = 0) -> list[Change]:
        return [change for change in self._changes[entry:] if change]
