"""The append-only record, in the target itself, of what ran there."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import msgspec
from msgspec import Struct

from dpone_impact_dagster.apply.ledger.events import FORMAT_VERSION, Abandoned, Done, Event
from dpone_impact_dagster.apply.ledger.state import LedgerState
from dpone_impact_dagster.model.errors import ImpactError
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.targets import Fault, SqlError, Target

_COLUMNS = {
    "entry": "BIGINT",
    "format_version": "INTEGER",
    "recorded_at": "VARCHAR",
    "migration": "VARCHAR",
    "pack_id": "VARCHAR",
    "event": "VARCHAR",
    "detail": "VARCHAR",
}


class _Entry(Struct, frozen=True):
    name: str
    pack_id: str
    event: Event


def statements_done(target: Target) -> list[str]:
    """The SQL of every step that has run in the target, of any migration."""
    table = target.ledger_table()
    if target.shape(table) is None:
        return []
    rows = target.query(
        f"SELECT detail FROM {target.dialect.quote_table(table)} WHERE event = 'done'"
        " ORDER BY entry"
    )
    return [msgspec.json.decode(detail, type=Done).sql for (detail,) in rows]


class Ledger:
    """One migration's part of the ledger. Append only while holding the target's lock."""

    def __init__(self, target: Target, migration: Migration) -> None:
        self._target, self._migration = target, migration
        self._table = target.ledger_table()
        self._name = target.dialect.quote_table(self._table)
        self._exists = target.shape(self._table) is not None
        self._entries = self._read() if self._exists else []
        self._assumed: list[Event] = []
        self._next: int | None = None
        self.state = self._fold(migration.pack_id)

    @property
    def recorded_as(self) -> str:
        """The name that this content first ran under; a file can be renamed or copied."""
        mine = (entry.name for entry in self._entries if entry.pack_id == self._migration.pack_id)
        return next(mine, self._migration.name)

    @property
    def knows_name(self) -> bool:
        """Whether anything is recorded of this content under this very name."""
        ours = (self._migration.name, self._migration.pack_id)
        return any((entry.name, entry.pack_id) == ours for entry in self._entries)

    def ran_since(self) -> Iterator[tuple[str, str]]:
        """The name and SQL of each step that other migrations ran after this content."""
        ours = self._target.dialect.literal(self._migration.pack_id)
        last = f"SELECT max(entry) FROM {self._name} WHERE pack_id = {ours}"
        for entry in self._select(f"event = 'done' AND entry > ({last})"):
            if isinstance(entry.event, Done):
                yield entry.name, entry.event.sql

    def other_versions(self) -> dict[str, LedgerState]:
        """By id, oldest first: what ran under this name with other content."""
        ids = dict.fromkeys(entry.pack_id for entry in self._entries)
        return {id_: self._fold(id_) for id_ in ids if id_ != self._migration.pack_id}

    def assume(self, recorded: Iterable[Event]) -> None:
        """Count the events as history now, and write them with the next that are appended."""
        for event in recorded:
            self._assumed.append(event)
            self.state.add(event)

    def append(self, *recorded: Event, pack_id: str | None = None) -> None:
        """Record the events in one statement, so that all are there or none is."""
        self._create()
        if self._next is None:
            [(last,)] = self._target.query(f"SELECT max(entry) FROM {self._name}")
            self._next = (last or 0) + 1
        name, ours = self._migration.name, self._migration.pack_id
        entries = [_Entry(name, ours, event) for event in self._assumed]
        entries += [_Entry(name, pack_id or ours, event) for event in recorded]
        rows = [self._row(self._next + offset, entry) for offset, entry in enumerate(entries)]
        self._next += len(rows)
        self._target.record(
            f"INSERT INTO {self._name} ({', '.join(_COLUMNS)}) VALUES {', '.join(rows)}"
        )
        self._entries += entries
        self._assumed.clear()
        if pack_id is None:
            for event in recorded:
                self.state.add(event)

    @contextmanager
    def transaction(self, begin: str) -> Iterator[None]:
        self._create()
        if self._assumed:
            self.append()
        committed = len(self._entries)
        try:
            with self._target.transaction(begin):
                yield
        except BaseException:
            del self._entries[committed:]
            self._assumed.clear()
            self.state = self._fold(self._migration.pack_id)
            raise

    def _fold(self, pack_id: str) -> LedgerState:
        return LedgerState(
            entry.event
            for entry in self._entries
            if entry.pack_id == pack_id
            # Abandoning retires a file. The same SQL may come back under a new name.
            and (entry.name == self._migration.name or not isinstance(entry.event, Abandoned))
        )

    def _read(self) -> list[_Entry]:
        literal = self._target.dialect.literal
        [(version,)] = self._target.query(f"SELECT max(format_version) FROM {self._name}")
        if version and version > FORMAT_VERSION:
            raise ImpactError(
                Code.LEDGER_FORMAT.finding(table=self._table, version=version, known=FORMAT_VERSION)
            )
        pack_id, name = literal(self._migration.pack_id), literal(self._migration.name)
        return self._select(f"pack_id = {pack_id} OR migration = {name}")

    def _select(self, condition: str) -> list[_Entry]:
        rows = self._target.query(
            f"SELECT entry, migration, pack_id, detail FROM {self._name}"
            f" WHERE {condition} ORDER BY entry"
        )
        entries = []
        for number, name, pack_id, detail in rows:
            try:
                entries.append(_Entry(name, pack_id, msgspec.json.decode(detail, type=Event)))
            except msgspec.DecodeError as error:
                raise ImpactError(
                    Code.LEDGER_DAMAGED.finding(
                        number=number, table=self._table, error=error, name=name
                    )
                ) from None
        return entries

    def _create(self) -> None:
        if self._exists:
            return
        columns = ", ".join(f"{name} {type_} NOT NULL" for name, type_ in _COLUMNS.items())
        try:
            if self._table.schema:
                self._target.create_schema(self._table)
            self._target.record(
                f"CREATE TABLE IF NOT EXISTS {self._name} ({columns}, PRIMARY KEY (entry))"
                f" {self._target.ledger_options}"
            )
        except SqlError as error:
            if error.fault is not Fault.DENIED:
                raise
            raise SqlError(
                f"The ledger {self._table} cannot be created, so nothing was run: {error}. Have "
                f"{self._table.schema} created, and let this user create and write tables in it.",
                Fault.DENIED,
            ) from None
        self._exists = True

    def _row(self, number: int, entry: _Entry) -> str:
        texts = (
            datetime.now(UTC).isoformat(timespec="milliseconds"),
            entry.name,
            entry.pack_id,
            str(entry.event.__struct_config__.tag),
            msgspec.json.encode(entry.event).decode(),
        )
        return (
            f"({number}, {FORMAT_VERSION}, {', '.join(map(self._target.dialect.literal, texts))})"
        )
