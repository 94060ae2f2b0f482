"""Replacements in a text, and the refusal to make them."""

from collections.abc import Iterable
from typing import NamedTuple


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class Unsafe(Exception):
    """This way of mending cannot be shown to be right. The message says why, as a clause."""


def edited(text: str, edits: Iterable[Edit]) -> str:
    """A loop in a template can ask for one edit many times, but not for two in one place."""
    parts, position = [], 0
    for edit in sorted(set(edits)):
        if edit.start < position:
            raise Unsafe("one place in it would need two different edits")
        parts += [text[position : edit.start], edit.text]
        position = edit.end
    return "".join(parts) + text[position:]
