"""A script as its statements and the comments that mark its parts, ours and other tools'."""

import re
from collections.abc import Iterator
from itertools import groupby

from msgspec import Struct

from dpone_impact_dagster.changes.parsing.cursor import MAX_NESTING
from dpone_impact_dagster.dialects import (
    Dialect,
    ScriptStatement,
    Token,
    dialect_for,
    split_script,
    tokenize,
)
from dpone_impact_dagster.model.errors import InputError

_OURS = re.compile(
    r"dpone[-_ ]impact(?:\s*:|\s+(?=(?:phase|engine)\s+\S+$|validate$|rollback$"
    r"|no[-_ ]transaction$))(.*)",
    re.IGNORECASE | re.DOTALL,
)
# A line of the rollback that stays a comment to every other reader of the file.
_UNDO = re.compile(r"--[ \t]*dpone[-_ ]impact[ \t]*:[ \t]*undo(?:[ \t](.*))?\n?", re.IGNORECASE)
_ENGINE = re.compile(
    r"^[ \t]*(?:--+|/\*+)[ \t]*dpone[-_ ]impact[ \t]*:?[ \t]*engine[ \t]+([\w-]+)",
    re.IGNORECASE | re.MULTILINE,
)
# dbmate, goose and sql-migrate name both parts; tern and MyBatis only the second.
_DIRECTION = re.compile(
    r"(?:migrate:\s*|\+\s*(?:goose|migrate)\s+)(up|down)\b|create above / drop below|//\s*@UNDO",
    re.IGNORECASE,
)
_NO_PLACEHOLDERS = re.compile(
    r"^[ \t]*(?:--+|/\*+)[ \t]*dpone[-_ ]impact[ \t]*:[ \t]*no[-_ \t]+placeholders\b",
    re.IGNORECASE | re.MULTILINE,
)
# dbmate and sql-migrate say it of one part, after its direction.
_PART_WITHOUT_TRANSACTION = re.compile(r"\s(?:transaction:false|notransaction)\b", re.IGNORECASE)
# goose and tern say it of the file.
_FILE_WITHOUT_TRANSACTION = re.compile(
    r"\+\s*goose\s+NO\s+TRANSACTION\b|tern:\s*disable-tx\b", re.IGNORECASE
)
_ODD_SPACE = re.compile(r"[\s\u200b\ufeff]")
_USAGE = {
    "phase": r"[\w.-]+",
    "validate": "",
    "rollback": r"(until [\w.-]+)?",
    "engine": r"[\w-]+",
    "no": "transaction|placeholders",
}
_EXPECTED = (
    "`phase NAME`, `validate`, `rollback`, `rollback until PHASE`, `engine NAME`, "
    "`undo SQL`, `no transaction` or `no placeholders`"
)
NO_TRANSACTION, WHOLE_FILE = "transaction", "file"


class Marker(Struct, frozen=True):
    word: str
    argument: str
    line: int


def marked_engine(text: str) -> str | None:
    """The engine marker is found by its line alone, since lexing needs to know the engine."""
    match = _ENGINE.search(text)
    return dialect_for(match[1]).engine if match else None


def refuses_placeholders(text: str) -> bool:
    return bool(_NO_PLACEHOLDERS.search(text))


def script_items(text: str, dialect: Dialect, source: object) -> Iterator[Marker | ScriptStatement]:
    """In order. Each run of `undo` lines comes as a rollback marker and its statements."""
    items, lines = items_as_written(text, dialect, source), list[Marker]()
    for undoes, run in groupby(items, lambda i: isinstance(i, Marker) and i.word == "undo"):
        if not undoes:
            for item in run:
                if lines and isinstance(item, ScriptStatement):
                    raise InputError(
                        f"{source}, line {item.line}: SQL follows `undo`, which must come last"
                    )
                yield item
            continue
        lines = [item for item in run if isinstance(item, Marker)]
        yield Marker("rollback", "", lines[0].line)
        # The empty lines keep the file's own numbers in an error.
        sql = "\n" * (lines[0].line - 1) + "\n".join(line.argument for line in lines)
        for item in items_as_written(sql, dialect, source):
            if isinstance(item, Marker):
                raise InputError(f"{source}, line {item.line}: `undo` takes SQL, not a marker")
            yield item


def items_as_written(
    text: str, dialect: Dialect, source: object, *, breakpoints: bool = True
) -> Iterator[Marker | ScriptStatement]:
    """Markers and statements, in the order of the file."""
    start = counted = depth = 0
    first_line = line = 1

    def statements(end: int) -> list[ScriptStatement]:
        found = split_script(text[start:end], dialect)
        return [ScriptStatement(s.sql, s.line + first_line - 1, s.start + start) for s in found]

    within_statement = False
    for token in tokenize(text, dialect):
        if token.kind != "comment":
            ends_batch = (token.key, dialect.engine) == ("GO", "mssql")
            within_statement = not (token.key == ";" or token.kind == "rows" or ends_batch)
            step = (token.key in ("(", "[")) - (token.key in (")", "]"))
            depth = max(depth + step, 0) if within_statement else 0
            if flaw := _flaw(token, depth):
                line += text.count("\n", counted, token.start)
                raise InputError(f"{source}, line {line}: {flaw}")
            continue
        line, counted = line + text.count("\n", counted, token.start), token.start
        marker = _marker(token.text, line, source)
        if marker and (breakpoints or marker.word != "break"):
            # The other tools let a part end without a semicolon.
            if within_statement and marker.word not in ("up", "down", "break"):
                raise InputError(
                    f"{source}, line {line}: this marker stands inside a statement. "
                    "End the statement before it with `;`."
                )
            yield from statements(token.start)
            yield marker
            start, first_line, within_statement = token.start, line, False
    yield from statements(len(text))


def _flaw(token: Token, depth: int) -> str | None:
    if depth > MAX_NESTING:
        return f"nested more than {MAX_NESTING} deep"
    if "\0" in token.text:
        return "a NUL character, at which a driver would cut the statement short"
    if token.kind == "broken" and token.text.startswith(";"):
        return "COPY … FROM stdin needs its rows on the next lines, and then a line with only `\\.`"
    if token.kind == "word" and (space := _ODD_SPACE.search(token.text)):
        return (
            f"the invisible character U+{ord(space[0]):04X}, which the engine would read as a part "
            "of a name. Type a plain space."
        )
    return None


def _marker(comment: str, line: int, source: object) -> Marker | None:
    if undo := _UNDO.fullmatch(comment):
        return Marker("undo", undo[1] or "", line)
    body = comment.removeprefix("/*").removesuffix("*/").lstrip("-#*").strip()
    if direction := _DIRECTION.match(body):
        argument = NO_TRANSACTION if _PART_WITHOUT_TRANSACTION.search(body) else ""
        return Marker((direction[1] or "down").lower(), argument, line)
    if _FILE_WITHOUT_TRANSACTION.match(body):
        return Marker("no", WHOLE_FILE, line)
    if body == "> statement-breakpoint":  # Drizzle
        return Marker("break", "", line)
    if re.match(r"\+goose\s+ENVSUB\s+ON", body, re.IGNORECASE):
        raise InputError(
            f"{source}, line {line}: goose's ENVSUB would change the SQL after its approval. "
            "Write the values into the file."
        )
    if not (ours := _OURS.match(body)):
        return None
    said = re.sub(r"(?i)^no[-_]", "no ", " ".join(ours[1].split()))
    word, _, argument = said.partition(" ")
    usage = _USAGE.get(word.lower())
    if usage is None or not re.fullmatch(usage, argument, re.IGNORECASE):
        raise InputError(
            f"{source}, line {line}: unknown marker {ours[1].strip()[:60]!r}; expected {_EXPECTED}"
        )
    return Marker(word.lower(), argument.rpartition(" ")[2], line)
