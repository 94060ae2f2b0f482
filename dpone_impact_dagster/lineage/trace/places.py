"""The line of a model's own file at which a change reaches it."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from dpone_impact_dagster.lineage.nodes import Node

_COMMENT = re.compile(r"\{#.*?#\}|/\*.*?\*/|(?:--|(?<!\S)# )[^\n]*", re.DOTALL)


def line_of(node: Node, names: Iterable[str]) -> int:
    template = (node.query.template or node.query.sql) if node.query else ""
    return _lines_above(node, template) + first_line(template, names)


def first_line(text: str, names: Iterable[str]) -> int:
    """The first line to spell the first of these names that it spells, comments aside."""
    code = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
    for name in names:
        if found := re.search(rf"(?<![\w$]){re.escape(name)}(?![\w$])", code, re.IGNORECASE):
            return code.count("\n", 0, found.start()) + 1
    return 1


def _lines_above(node: Node, template: str) -> int:
    """The manifest leaves out a file's first blank lines, and the tag that opens a snapshot."""
    with suppress(OSError, ValueError):
        path = Path(node.project_folder, node.file)
        text = path.read_text("utf-8") if path.is_file() else ""
        return text.count("\n", 0, text.index(template.replace("\r\n", "\n")))
    return 0
