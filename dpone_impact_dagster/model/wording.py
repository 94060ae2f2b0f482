"""Counts and lists inside a sentence."""

from collections.abc import Iterable
from difflib import get_close_matches


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Iterable[object], *, limit: int = 5, separator: str = ", ") -> str:
    names = list(dict.fromkeys(map(str, items)))
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return separator.join(names[:limit]) + rest


def clause(sentence: object) -> str:
    """The sentence without its full stop, to stand inside another."""
    return str(sentence).rstrip(".")


def suggestion(word: object, valid: Iterable[str]) -> str:
    valid = list(valid)
    if nearest := get_close_matches(str(word).lower(), valid, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Expected one of: {', '.join(valid) or '(none is defined)'}."
