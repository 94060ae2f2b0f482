"""The files that a fix changes, as their authors saved them, and the places that it leaves."""

import codecs
import os
import re
from collections.abc import Iterator
from difflib import SequenceMatcher, unified_diff
from pathlib import Path

from msgspec import Struct

from dpone_impact_dagster.dbt.fix.edits import Unsafe
from dpone_impact_dagster.model.documents import read_bytes, write_whole
from dpone_impact_dagster.model.errors import InputError

_BOM = codecs.BOM_UTF8.decode()


class Place(Struct, frozen=True, order=True):
    """What a person must mend."""

    file: str
    line: int
    reason: str


class Patch:
    """Texts go in and out with plain line feeds. Each file keeps its own on the disk."""

    def __init__(self) -> None:
        self.left: set[Place] = set()
        self._saved: dict[Path, str] = {}
        self._texts: dict[Path, str] = {}

    def text(self, path: Path) -> str:
        if path not in self._texts:
            try:
                self._saved[path] = read_bytes(path).decode()
            except InputError:
                raise Unsafe("its file cannot be read; compile the project again") from None
            except UnicodeDecodeError:
                raise Unsafe("its file is not UTF-8") from None
            self._texts[path] = self._saved[path].removeprefix(_BOM).replace("\r\n", "\n")
        return self._texts[path]

    def change(self, path: Path, text: str) -> None:
        self._texts[path] = text

    def leave(self, path: Path, line: int, reason: str) -> None:
        self.left.add(Place(_shown(path), line, reason))

    @property
    def files(self) -> list[str]:
        return [_shown(path) for path, _, _ in self._changed()]

    def diff(self) -> str:
        """For `git apply` or `patch -p1`, in the working folder."""
        lines: list[str] = []
        for path, old, new in self._changed():
            lines += unified_diff(
                _lines(old), _lines(new), f"a/{_shown(path)}", f"b/{_shown(path)}"
            )
        unended = "\n\\ No newline at end of file\n"
        return "".join(line if line.endswith("\n") else line + unended for line in lines)

    def write(self) -> None:
        changed = list(self._changed())
        for path, _, _ in changed:
            if not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
                raise InputError(f"{_shown(path)} cannot be written, so no file was changed.")
        for path, _, new in changed:
            mode = path.stat().st_mode
            try:
                write_whole(path, new.encode())
                path.chmod(mode)
            except OSError as error:
                raise InputError(f"{_shown(path)}: cannot be written: {error.strerror}") from None

    def _changed(self) -> Iterator[tuple[Path, str, str]]:
        for path, saved in sorted(self._saved.items()):
            if (new := _saved_like(saved, self._texts[path])) != saved:
                yield path, saved, new


def _saved_like(saved: str, text: str) -> str:
    """The text with the file's byte-order mark and line ends, even where those are mixed."""
    mark = _BOM if saved.startswith(_BOM) else ""
    if "\r\n" not in saved:
        return mark + text
    old, new = _lines(saved.removeprefix(_BOM)), _lines(text)
    matcher = SequenceMatcher(None, [line.replace("\r\n", "\n") for line in old], new, False)
    lines = []
    for tag, old_from, old_to, new_from, new_to in matcher.get_opcodes():
        fresh = [line.replace("\n", "\r\n") for line in new[new_from:new_to]]
        lines += old[old_from:old_to] if tag == "equal" else fresh
    return mark + "".join(lines)


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _shown(path: Path) -> str:
    return Path(os.path.relpath(path)).as_posix()
