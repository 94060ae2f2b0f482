"""The one reader of a dotted name, as a person, a manifest or another tool wrote it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from dpone_impact_dagster.model.tables import TableName

_PART = re.compile(r'"((?:[^"]|"")*)"|`([^`]*)`|\[([^\]]*)\]|([^.]+)')
_PLAIN = re.compile(r"[^\W\d][\w$]*")


class NamePart(NamedTuple):
    text: str
    quoted: bool

    @property
    def is_name(self) -> bool:
        return self.quoted or bool(_PLAIN.fullmatch(self.text))


def name_parts(text: str) -> list[NamePart]:
    """Outermost first. BigQuery puts a whole name, dots and all, between one pair of backticks."""
    text = text.strip()
    if is_wrapped := text.count("`") == 2 and text[0] == text[-1] == "`":
        text = text[1:-1]
    parts = (
        NamePart(found[found.lastindex or 0].strip().replace('""', '"'), is_wrapped or not found[4])
        for found in _PART.finditer(text)
    )
    return [part for part in parts if part.text]


def split_name(text: str) -> list[str]:
    """The parts, without their quotes."""
    return [part.text for part in name_parts(text)]


def table_of(parts: Sequence[str]) -> TableName:
    return TableName(*list(reversed(parts))[:3])
