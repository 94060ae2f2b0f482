"""Counts and lists inside a sentence."""

from collections.abc import Iterable


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Iterable[object], *, limit: int = 5, separator: str = ", ") -> str:
    names = list(dict.fromkeys(map(str, items)))
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return separator.join(names[:limit]) + rest
