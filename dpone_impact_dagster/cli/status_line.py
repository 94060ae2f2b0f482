"""One line on a terminal that says what the command is busy with, and leaves no trace."""

import shutil
import time
from typing import TextIO

from dpone_impact_dagster.report.page import printable

_REDRAW_SECONDS = 0.1


class StatusLine:
    def __init__(self, stream: TextIO | None) -> None:
        self._terminal = stream if stream and stream.isatty() else None
        self._width, self._due = 0, 0.0

    def __call__(self, text: str) -> None:
        if not self._terminal or (text and time.monotonic() < self._due):
            return
        shown = printable(text)[: shutil.get_terminal_size().columns - 1]
        self._terminal.write(f"\r{shown.ljust(self._width)}\r")
        self._terminal.flush()
        self._width, self._due = len(shown), time.monotonic() + _REDRAW_SECONDS if text else 0.0
