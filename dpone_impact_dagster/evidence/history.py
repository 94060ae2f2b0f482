"""The records of every migration, read from one listing of the store."""

from collections import defaultdict
from collections.abc import Callable, Collection
from datetime import datetime, timedelta
from typing import Any

from dpone_impact_dagster.evidence.records import (
    DECISIONS,
    RECORD_FORMAT,
    RESULTS,
    Entry,
    Record,
    RecordKind,
)
from dpone_impact_dagster.evidence.store import Store
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.execution import Outcome
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.times import utc_now


class History:
    """`run_id` is the Dagster run that adds to it, and `proof` vouches for its decisions."""

    def __init__(
        self,
        store: Store,
        clock: Callable[[], datetime] = utc_now,
        run_id: str | None = None,
        proof: str | None = None,
    ) -> None:
        self.store, self.now, self.run_id, self._proof = store, clock, run_id, proof
        # Grows whenever a migration may have reached another stage. Caches are keyed by it.
        self.revision = 0
        self.reload()

    def reload(self) -> None:
        self.revision += 1
        self._by_migration = defaultdict(list, self.store.history())
        self._by_pack: dict[str, list[Entry]] = defaultdict(list)
        for entries in self._by_migration.values():
            for entry in entries:
                self._by_pack[entry.pack].append(entry)

    @property
    def migrations(self) -> list[str]:
        return [name for name, entries in self._by_migration.items() if entries]

    def add(self, kind: RecordKind, migration: str, pack_id: str, **content: Any) -> None:
        """`content` has the optional fields of `Record`."""
        at = self.now()
        if earlier := self._by_migration[migration]:
            # File names sort by time, so no entry may sort before one that it knows of.
            at = max(at, earlier[-1].at + timedelta(microseconds=1))
        if kind in DECISIONS:
            content.setdefault("proof", self._proof)
        record = Record(
            schema_version=RECORD_FORMAT,
            kind=kind,
            migration=migration,
            pack_id=pack_id,
            at=at,
            run_id=self.run_id,
            **content,
        )
        entry = self.store.append(record)
        self._by_migration[migration].append(entry)
        self._by_pack[entry.pack].append(entry)
        if kind in RESULTS:
            self.revision += 1

    def add_result(self, outcome: Outcome) -> None:
        kind, plan_id = RecordKind(outcome.stage), outcome.impact_plan_id
        self.add(kind, outcome.migration, outcome.pack_id, impact_plan_id=plan_id, outcome=outcome)

    def entries(self, migration: str, kinds: Collection[str] = ()) -> list[Entry]:
        return [e for e in self._by_migration[migration] if not kinds or e.kind in kinds]

    def records(self, migration: str, kinds: Collection[str] = ()) -> list[Record]:
        return [self.store.record(entry) for entry in self.entries(migration, kinds)]

    def about(self, pack_id: str, kinds: Collection[str]) -> list[Record]:
        """The records of some SQL under any name, so that renaming a file escapes nothing."""
        entries = sorted(entry for entry in self._by_pack[short(pack_id)] if entry.kind in kinds)
        return [self.store.record(entry) for entry in entries]

    def latest(self, migration: str, kinds: Collection[str], pack_id: str = "") -> Record | None:
        entries = [e for e in self.entries(migration, kinds) if not pack_id or e.is_about(pack_id)]
        return self.store.record(entries[-1]) if entries else None

    def latest_plan(self, migration: str, *, by_dagster: bool = False) -> Plan | None:
        """`by_dagster` passes over the command's plans, which may be of an unmerged branch."""
        for record in map(
            self.store.record, reversed(self.entries(migration, [RecordKind.PLANNED]))
        ):
            if record.run_id or not by_dagster:
                return self.store.plan(record.impact_plan_id or "")
        return None
