"""Taking apart SQL as ClickHouse's catalog prints it."""

import re

QUOTED = r"'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`"
NAME = r"`(?:[^`\\]|\\.)*`|\w+"


def split_outside(text: str, separator: str) -> list[str]:
    """Split SQL that ClickHouse printed, except inside brackets and quotes."""
    pieces, depth, start = [], 0, 0
    for match in re.finditer(rf"{QUOTED}|[(\[]|[)\]]|{re.escape(separator)}", text):
        depth += (match[0] in "([") - (match[0] in ")]")
        if depth == 0 and match[0] == separator:
            pieces.append(text[start : match.start()])
            start = match.end()
    return [piece.strip() for piece in (*pieces, text[start:]) if piece.strip()]


def unquoted(text: str) -> str:
    if text[0] not in "'`":
        return text
    escapes = {"n": "\n", "t": "\t", "r": "\r"}
    return re.sub(r"\\(.)", lambda match: escapes.get(match[1], match[1]), text[1:-1])
