"""Dagster's queued rejections and revocations, for the command, which cannot see the queue."""

from typing import Literal

import msgspec
from msgspec import Struct

from dpone_impact_dagster.evidence.store import Store

_FILE = "queue/objections.json"


class _Objections(Struct, frozen=True):
    # A migration's name, to the id of the run.
    runs: dict[str, str] = {}
    schema_version: Literal["dpone_impact.objections.v1"] = "dpone_impact.objections.v1"


def noted_objections(store: Store) -> dict[str, str]:
    noted = store.load(_FILE, _Objections)
    return noted.runs if noted else {}


def note_objections(store: Store, runs: dict[str, str]) -> None:
    if runs != noted_objections(store):
        store.write(_FILE, msgspec.json.encode(_Objections(runs)))
