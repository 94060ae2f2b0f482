"""Which approvals the `approval` asset has materialized."""

from collections.abc import Iterator

import dagster as dg

from dpone_impact_dagster.evidence.records import Record

# The metadata entry that names the stored decisions behind a materialization.
DIGESTS = "decision_ids"


class MaterializedApprovals:
    def __init__(self, instance: dg.DagsterInstance, key: dg.AssetKey) -> None:
        self._instance, self._key = instance, key
        self._times: dict[str, dict[str, float]] = {}

    def of(self, migration: str) -> dict[str, float]:
        """Each approval's digest, with when it was first materialized."""
        if migration not in self._times:
            self._times[migration] = dict(self._scan(migration))
        return self._times[migration]

    def backs(self, record: Record) -> bool:
        """An approval given in Dagster counts there until its materialization is wiped."""
        if record.run_id is None or record.approval is None:
            return True
        return record.approval.digest in self.of(record.migration)

    def _scan(self, migration: str) -> Iterator[tuple[str, float]]:
        wanted = dg.AssetRecordsFilter(self._key, asset_partitions=[migration])
        cursor, more = None, True
        while more:
            page = self._instance.fetch_materializations(wanted, limit=200, cursor=cursor)
            cursor, more = page.cursor, page.has_more
            for event in page.records:
                # Anybody can report an event over the API. Such an event has no run.
                if event.run_id and (materialization := event.asset_materialization):
                    entry = materialization.metadata.get(DIGESTS)
                    digests = str(entry.value).split() if entry else ()
                    yield from ((digest, event.timestamp) for digest in digests)
