"""What a command has to say, before it is given a format. Every string in it is plain text."""

import re
from collections.abc import Sequence
from typing import Literal
from urllib.parse import quote

from msgspec import Struct

Tone = Literal["plain", "good", "warning", "bad"]

# Control characters, and the marks that reorder text, can make one line look like another.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Listing(Struct, frozen=True):
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]


class Notes(Struct, frozen=True):
    title: str
    items: Sequence[str]
    tone: Tone = "plain"


class Verbatim(Struct, frozen=True):
    """Lines whose layout matters, such as SQL or a tree."""

    title: str
    text: str
    language: str = ""


class Item(Struct, frozen=True):
    name: str
    text: str = ""
    url: str = ""


class Items(Struct, frozen=True):
    """Things that a reader knows by name, and can perhaps open."""

    title: str
    items: Sequence[Item]


Block = Listing | Notes | Verbatim | Items


class Page(Struct, frozen=True):
    """Blocks with nothing in them are left out."""

    headline: str
    tone: Tone = "plain"
    facts: Sequence[tuple[str, str]] = ()
    blocks: Sequence[Block] = ()
    # Paragraphs under the headline.
    lead: Sequence[str] = ()
    # Behind a click, in a format that has one.
    folded: Sequence[Block] = ()

    def filled_blocks(self) -> list[Block]:
        return [block for block in (*self.blocks, *self.folded) if is_filled(block)]


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return printable(re.sub(r"[ \t]*\n\s*|\t", " ", text))


def clipped(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def web_address(text: str | None) -> str:
    """Fit to be a link in any format, or empty: an address of another kind could run code."""
    if not (text and len(text) <= 2000 and re.fullmatch(r"(?i)https?://[^\s/]+.*", text.strip())):
        return ""
    return quote(text.strip(), safe="%/:?#&=@+,;$", errors="replace")


def is_filled(block: Block) -> bool:
    if isinstance(block, Listing):
        return bool(block.rows)
    return bool(block.text if isinstance(block, Verbatim) else block.items)
