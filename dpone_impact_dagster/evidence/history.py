"""Questions about the past, answered from one listing of the store."""

from collections import defaultdict
from collections.abc import Collection
from itertools import takewhile

from dpone_impact_dagster.evidence.records import RESULTS, Entry, Record
from dpone_impact_dagster.evidence.store import Store
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.execution import Outcome, Stage
from dpone_impact_dagster.model.ids import short


class History:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._by_migration = defaultdict(list, store.history())
        self._by_pack: dict[str, list[Entry]] = defaultdict(list)
        for entries in self._by_migration.values():
            for entry in entries:
                self._by_pack[entry.pack].append(entry)

    @property
    def migrations(self) -> list[str]:
        return [name for name, entries in self._by_migration.items() if entries]

    def add(self, record: Record) -> Entry:
        entry = self.store.append(record)
        self._by_migration[entry.migration].append(entry)
        self._by_pack[entry.pack].append(entry)
        return entry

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
        for record in map(self.store.record, reversed(self.entries(migration, ("planned",)))):
            if record.run_id or not by_dagster:
                return self.store.plan(record.impact_plan_id or "")
        return None

    def latest_outcome(self, migration: str, pack_id: str) -> Outcome | None:
        record = self.latest(migration, RESULTS, pack_id)
        return record.outcome if record else None

    def stage(self, migration: str, pack_id: str) -> Stage:
        return self._stages(migration).get(short(pack_id), Stage.PENDING)

    def open_starts(self, migration: str) -> list[Entry]:
        """Applies that began and have no result: they are running, or they were killed."""
        entries = self.entries(migration, ("started", *RESULTS))
        return list(takewhile(lambda entry: entry.kind == "started", reversed(entries)))

    def is_under_way(self, migration: str, pack_id: str) -> bool:
        unanswered = any(entry.is_about(pack_id) for entry in self.open_starts(migration))
        return unanswered or self.stage(migration, pack_id) == Stage.PARTIAL

    def applied_as(self, migration: str) -> list[str]:
        """The short ids under which a migration of this name was applied."""
        stages = self._stages(migration)
        return [pack for pack, stage in stages.items() if stage.is_applied]

    def is_finished(self, migration: str) -> bool:
        """Whether the version last seen under this name needs nothing more."""
        seen = self.entries(migration, ("planned", *RESULTS))
        return bool(seen) and self.stage(migration, seen[-1].pack).finished

    def _stages(self, migration: str) -> dict[str, Stage]:
        stages: dict[str, Stage] = {}
        for entry in self.entries(migration, RESULTS):
            # An attempt that never saw the ledger, such as one that met a lock, says "pending".
            if entry.kind != Stage.PENDING:
                stages[entry.pack] = Stage(entry.kind)
        return stages
