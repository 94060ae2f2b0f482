"""The SQL that a template renders to, with the way back from each place in it to the template.

The template is rendered once more with a marker around each piece of its own text, each string
and each `source` call. Wherever Jinja moves a piece, its marker says where it came from.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Literal, NamedTuple

from jinja2 import TemplateSyntaxError

from dpone_impact_dagster.dbt.fix.edits import Edit, Unsafe, edited
from dpone_impact_dagster.dbt.fix.project import Entry
from dpone_impact_dagster.dbt.fix.renames import mentions
from dpone_impact_dagster.dbt.fix.rendering import Renderer, Run

_MARKER = re.compile("\ue000([0-9]+)\ue001|\ue002")
_RELATION = re.compile(r"\{\{\s*(source|ref)\s*\([^{}]*\)\s*\}\}")
_CONFIG = re.compile(r"\{\{-?\s*config\s*\(")
_TARGET = re.compile(r"""target\.name\s*[=!]=\s*['"]([^'"]+)""")


class Piece(NamedTuple):
    kind: Literal["text", "string", "relation"]
    start: int
    end: int


class Rendering(NamedTuple):
    sql: str
    # Where in the SQL each piece starts and ends.
    spans: list[tuple[int, int, Piece]]

    def in_template(self, edit: Edit) -> Edit:
        if edit.start == edit.end:
            # Beside a `source` call, and not after the blanks or tags that may follow it.
            for start, end, piece in self.spans:
                if piece.kind == "relation" and edit.start in (start, end):
                    at = piece.start if edit.start == start else piece.end
                    return Edit(at, at, edit.text)
        for start, end, piece in self.spans:
            is_verbatim = piece.kind != "relation" and end - start == piece.end - piece.start
            if is_verbatim and start <= edit.start and edit.end <= end:
                shift = piece.start - start
                return Edit(edit.start + shift, edit.end + shift, edit.text)
        raise Unsafe("a macro or a variable writes the SQL that would have to change")


class Template:
    """`names` are those whose strings in the Jinja are worth following."""

    def __init__(self, text: str, node: Entry, renderer: Renderer, names: Sequence[str]) -> None:
        self.text, self._node, self._renderer = text, node, renderer
        incremental = (
            (False, True) if "is_incremental" in text or _is_incremental(node) else (False,)
        )
        self._runs = [Run(*run) for run in product(incremental, ["", *_TARGET.findall(text)])]
        renderer.called.clear()
        plain = self.render(text)
        self.macros = "\n".join(renderer.called)
        self._pieces = list(self._split(names))
        self.renderings = [self._mapped(*pair) for pair in zip(self._runs, plain, strict=True)]

    def render(self, text: str) -> list[str]:
        return [self._renderer.render(text, self._node, run) for run in self._runs]

    def patched(self, edits: Sequence[Sequence[Edit]]) -> str:
        """The template, given the edits to each of its renderings."""
        pairs = zip(self.renderings, edits, strict=True)
        return edited(self.text, (one.in_template(edit) for one, its in pairs for edit in its))

    @property
    def unseen(self) -> str:
        """What stands in the branches that no rendering took."""
        seen = {piece for rendering in self.renderings for _, _, piece in rendering.spans}
        return "\n".join(self.text[p.start : p.end] for p in self._pieces if p not in seen)

    def _split(self, names: Sequence[str]) -> Iterator[Piece]:
        text, position, skip_to, in_config = self.text, 0, 0, False
        try:
            tokens = list(self._renderer.environment.lex(text))
        except TemplateSyntaxError as error:
            raise Unsafe(f"its Jinja cannot be read ({error})") from None
        for _, kind, value in tokens:
            if not (value := value.strip()):
                continue
            if (start := text.find(value, position)) < 0:
                raise Unsafe("it has line ends of an unusual kind")
            position = start + len(value)
            if kind in ("variable_begin", "block_begin"):
                in_config = bool(_CONFIG.match(text, start))
                if call := _RELATION.match(text, start):
                    skip_to = call.end()
                    yield Piece("relation", start, skip_to)
            elif kind == "data":
                yield Piece("text", start, position)
            elif (
                kind == "string" and start >= skip_to and not in_config and mentions(value, *names)
            ):
                yield Piece("string", start + 1, position - 1)

    def _mapped(self, run: Run, sql: str) -> Rendering:
        """A template can compare a string or look it up, and then that string bears no marker."""
        for kinds in (("text", "relation", "string"), ("text", "relation")):
            marks = [
                Edit(
                    piece.start,
                    piece.end,
                    f"\ue000{at}\ue001{self.text[piece.start : piece.end]}\ue002",
                )
                for at, piece in enumerate(self._pieces)
                if piece.kind in kinds
            ]
            try:
                marked = self._renderer.render(edited(self.text, marks), self._node, run)
            except Unsafe:
                continue
            if _MARKER.sub("", marked) == sql:
                return Rendering(sql, list(self._spans(marked)))
        raise Unsafe("its Jinja rewrites its own SQL")

    def _spans(self, marked: str) -> Iterator[tuple[int, int, Piece]]:
        opened: list[tuple[int, Piece]] = []
        removed = 0
        for marker in _MARKER.finditer(marked):
            position = marker.start() - removed
            removed += len(marker[0])
            if marker[1]:
                opened.append((position, self._pieces[int(marker[1])]))
            elif opened:
                start, piece = opened.pop()
                yield start, position, piece


def _is_incremental(node: Entry) -> bool:
    return bool(node.setting("materialized") == "incremental")
