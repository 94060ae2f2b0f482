"""OpenLineage events, in any of the shapes that files hold them in."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from dpone_impact_dagster.lineage.sources.files import Unreadable, parse_json, read_evidence


class Transformation(Struct):
    type: str | None = None
    subtype: str | None = None


class Origin(Struct):
    """A dataset or job that feeds something, or one field of it."""

    namespace: str | None = None
    name: str | None = None
    type: str | None = None
    field: str | None = None
    transformations: list[Transformation] | None = None


class FieldLineage(Struct, rename="camel"):
    input_fields: list[Origin] | None = None
    inputs: list[Origin] | None = None


class Lineage(Struct):
    """The `columnLineage` facet, the `lineage` facet, or one of the latter's entries."""

    namespace: str | None = None
    name: str | None = None
    type: str | None = None
    fields: dict[str, FieldLineage] | None = None
    dataset: list[Origin] | None = None
    inputs: list[Origin] | None = None
    entries: "list[Lineage] | None" = None


class Named(Struct):
    name: str | None = None


class Listing(Struct):
    """The `schema`, `ownership` or `symlinks` facet."""

    fields: list[Named] | None = None
    owners: list[Named] | None = None
    identifiers: list[Origin] | None = None


class Facets(Struct, rename="camel"):
    column_lineage: Lineage | None = None
    lineage: Lineage | None = None
    schema: Listing | None = None
    ownership: Listing | None = None
    symlinks: Listing | None = None


class Entity(Struct):
    """A job or a dataset."""

    namespace: str
    name: str
    given: Facets | None = field(default=None, name="facets")

    @property
    def facets(self) -> Facets:
        return self.given or Facets()


class Event(Struct):
    job: Entity | None = None
    dataset: Entity | None = None
    inputs: list[Entity] | None = None
    outputs: list[Entity] | None = None


class _Envelope(Struct):
    events: list[msgspec.Raw] | None = None


def events_in(path: Path, *, may_be_empty: bool) -> Iterator[Event | Unreadable]:
    """A bad event is handed on as such, so that it does not hide the others."""
    data = read_evidence(path, "Export the events there, or correct sources.openlineage.")
    if data.isspace() or not data:
        if may_be_empty:
            return
        raise Unreadable("invalid_json", f"{path} is empty. Export the events there.")
    for where, text in _texts(data, path):
        try:
            event = parse_json(bytes(text), Event, where, "an OpenLineage event")
        except Unreadable as error:
            yield error
        else:
            message = f"{where}: not an OpenLineage event: it has neither `job` nor `dataset`"
            yield event if event.job or event.dataset else Unreadable("not_object", message)


def _texts(data: bytes, path: Path) -> Iterator[tuple[str, Any]]:
    try:
        whole = parse_json(data, _Whole, path, "OpenLineage events")
    except Unreadable as error:
        pieces = list(_pieces(data))
        if error.problem != "invalid_json" or len(pieces) < 2:
            raise
        yield from ((f"{path}, event on line {number}", piece) for number, piece in pieces)
        return
    events = whole if isinstance(whole, list) else whole.events
    if events is None:
        yield str(path), data
    else:
        yield from ((f"{path}, event {number}", one) for number, one in enumerate(events, 1))


def _pieces(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Events that follow one another, each on one line or indented, as `jq` prints them."""
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    first = data.lstrip().partition(b"\n")[0].strip()
    if not first.startswith(b"{"):
        return
    number = 1
    for piece in re.split(rb"(?<=\n)" if first.endswith(b"}") else rb"(?<=\n)(?=\{)", data):
        if piece.strip():
            yield number, piece
        number += piece.count(b"\n")


_Whole: Any = list[msgspec.Raw] | _Envelope
