"""Saving live sources, so that every front end plans against the same facts."""

from pathlib import Path
from urllib.parse import quote

import msgspec

from dpone_impact_dagster.evidence.store import Store
from dpone_impact_dagster.model.documents import write_whole
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.snapshots import Snapshot

DAGSTER_SNAPSHOT = "snapshots/dagster.json"


def database_snapshot(target_name: str) -> str:
    return f"snapshots/database.{quote(target_name, safe='')}.json"


def save_snapshot(store: Store, snapshot: Snapshot, setting: bool | str, stored_as: str) -> str:
    """Write to the file that `setting` names, or to the store, and say where.

    An unchanged snapshot is left alone, because a sensor takes a new file for new evidence.
    """
    data = msgspec.json.format(msgspec.json.encode(snapshot)) + b"\n"
    if not isinstance(setting, str):
        if store.read(stored_as) != data:
            store.write(stored_as, data)
        return f"{store.location}/{stored_as}"
    try:
        if not (path := Path(setting)).is_file() or path.read_bytes() != data:
            write_whole(path, data)
    except OSError as error:
        raise InputError(f"{setting}: cannot be written: {error.strerror}") from None
    return setting
