"""Telling whoever waits how far some long work has come. With nobody watching, it costs nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# It is given a few words on the work in hand, and an empty text when that work ends.
Watcher = Callable[[str], None]

_watcher: ContextVar[Watcher] = ContextVar("watcher", default=lambda _: None)


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


@contextmanager
def long_work() -> Iterator[Watcher]:
    """Gives the function to call at each step of the work."""
    tell = _watcher.get()
    try:
        yield tell
    finally:
        tell("")
