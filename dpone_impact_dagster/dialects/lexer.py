"""SQL text as tokens. Only strings, quoted names and comments differ between engines."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Literal, cast

from msgspec import Struct

from dpone_impact_dagster.dialects.dialect import Dialect

TokenKind = Literal["word", "name", "string", "number", "symbol", "comment", "rows", "broken"]


class Token(Struct, frozen=True, gc=False):
    """`key` is what a parser compares: a word in capitals, a symbol, and otherwise empty.

    A `name` is a quoted one. `broken` is a quote or comment left open, up to the end of the text.
    `rows` follows PostgreSQL's `COPY … FROM stdin`: the semicolon, the data and the line `\\.`.
    """

    kind: TokenKind
    text: str
    key: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


_COMMENT_MARK = re.compile(r"/\*|\*/")
_ROWS = re.compile(r";[ \t]*+(?:--[^\n]*+)?\n.*?^\\\.$", re.DOTALL | re.MULTILINE)


def tokenize(sql: str, dialect: Dialect) -> Iterator[Token]:
    """Never fails: what cannot be read becomes a `broken` token."""
    if dialect.engine == "postgres" and "stdin" in sql.lower():
        return _with_rows(sql, dialect)
    return _tokens(sql, dialect, 0)


def inline_rows(sql: str, dialect: Dialect) -> tuple[str, str] | None:
    """For a `COPY … FROM stdin`: the command, and the lines of data that follow it."""
    if sql[:4].upper() == "COPY":
        for token in tokenize(sql, dialect):
            if token.kind == "rows" and token.end == len(sql):
                return sql[: token.start], token.text.partition("\n")[2].removesuffix("\\.")
    return None


def _with_rows(sql: str, dialect: Dialect) -> Iterator[Token]:
    tokens, verb, before, depth, rows_follow = _tokens(sql, dialect, 0), None, "", 0, False
    while token := next(tokens, None):
        if token.key == ";":
            if rows_follow:
                rows = _ROWS.match(sql, token.start)
                text = rows[0] if rows else sql[token.start :]
                token = Token("rows" if rows else "broken", text, "", token.start)
                tokens = _tokens(sql, dialect, token.end)
            verb, depth, rows_follow = None, 0, False
        elif token.kind != "comment":
            verb = token.key if verb is None else verb
            depth += (token.key == "(") - (token.key == ")")
            rows_follow |= (verb, depth, before, token.key) == ("COPY", 0, "FROM", "STDIN")
            before = token.key
        yield token
    if rows_follow:
        yield Token("broken", "", "", len(sql))


def _tokens(sql: str, dialect: Dialect, position: int) -> Iterator[Token]:
    match_at = _pattern(dialect).match
    while (match := match_at(sql, position)) and (kind := match.lastgroup):
        start, position = match.span(kind)
        if kind in ("block", "dollar", "broken"):
            kind, position = _closed(kind, match[kind], sql, position, dialect)
        text = sql[start:position]
        key = text.upper() if kind in ("word", "symbol") and text.isascii() else ""
        yield Token(cast(TokenKind, kind), text, key, start)


def unquote(token: Token, dialect: Dialect) -> str:
    """The name or text that a token spells. Escapes such as `\\n` are left as they are."""
    text = token.text
    if token.kind not in ("name", "string"):
        return text
    if text[0] == "$":
        tag = text.index("$", 1) + 1
        return text[tag:-tag]
    if text[0] in "Ee" or dialect.escapes_within(text[-1]):
        text = re.sub(r"\\([\\'\"`])", lambda m: m[1] * (1 + (m[1] == token.text[-1])), text)
    return text.lstrip("EeNnRr")[1:-1].replace(text[-1] * 2, text[-1])


def _closed(kind: str, opening: str, sql: str, start: int, dialect: Dialect) -> tuple[str, int]:
    """The kind and the end of a block comment or a dollar-quoted string."""
    if kind == "dollar" and (end := sql.find(opening, start)) >= 0:
        return "string", end + len(opening)
    if kind == "block":
        if dialect.nested_comments:
            depth = 1
            for mark in _COMMENT_MARK.finditer(sql, start):
                depth += 1 if mark[0] == "/*" else -1
                if not depth:
                    return "comment", mark.end()
        elif (end := sql.find("*/", start)) >= 0:
            # MySQL runs what stands in `/*! ... */`, and MariaDB `/*M! ... */` too.
            runs = dialect.sqlglot in ("", "mysql") and sql.startswith(("!", "M!"), start)
            return "broken" if runs else "comment", end + 2
    return "broken", len(sql)


def _quoted(opening: str, *, backslash: bool) -> str:
    closing = re.escape("]" if opening == "[" else opening)
    body = rf"[^{closing}\\]++|\\." if backslash else rf"[^{closing}]++"
    return rf"{re.escape(opening)}(?:{body}|{closing}{closing})*+{closing}"


def _letter_or(more: str) -> str:
    """All that is not ASCII is a letter. As a range, that would take 5 ms to compile."""
    others = re.findall(f"[^A-Za-z_{more}]", bytes(range(128)).decode())
    return f"[^{re.escape(''.join(others))}]"


@cache
def _pattern(dialect: Dialect) -> re.Pattern[str]:
    engine, backslash = dialect.engine, dialect.escapes_within("'")
    strings = [_quoted("'", backslash=backslash)]
    names = [_quoted(mark, backslash=dialect.escapes_within(mark)) for mark in dialect.name_quotes]
    word = _letter_or("") + _letter_or("0-9$") + "*"
    dollar = rf"\$(?:{_letter_or('')}{_letter_or('0-9')}*+)?\$"
    space = r"[ \t\n\r\f\v]"
    if engine in ("postgres", "duckdb"):
        # An E-string that goes on in the next line keeps its escapes.
        part = _quoted("'", backslash=True)
        strings.insert(0, rf"[Ee]{part}(?:[ \t\f]*+(?:--[^\n]*+)?\n(?:{space}|--[^\n]*+)*+{part})*")
    elif engine == "bigquery":
        strings = [
            *(rf"{mark * 3}(?:[^\\]|\\.)*?{mark * 3}" for mark in "'\""),
            *(_quoted(mark, backslash=True) for mark in "'\""),
        ]
    elif engine == "databricks":
        strings += [_quoted('"', backslash=True), r"[Rr]'[^']*'", r'[Rr]"[^"]*"']
    elif engine == "mssql":
        strings.append(f"[Nn]{strings[0]}")
        word, dollar = _letter_or("@#") + _letter_or("0-9$@#") + "*", "(?!)"
    elif engine == "clickhouse":
        strings.append("\u2018[^\u2019]*\u2019")
        names.append("\u201c[^\u201d]*\u201d")
        word, dollar = r"[^\W\d][\w$]*", r"\$\w*+\$"
    if engine in ("clickhouse", "duckdb"):
        space = r"[\s\ufeff]"
    groups = {
        "comment": rf"(?:{dialect.line_comments})[^\n\r]*",
        "block": r"/\*",
        "string": "|".join(strings),
        "name": "|".join(names),
        "dollar": dollar,
        "broken": rf"[Ee]'|['\"{re.escape(dialect.name_quotes)}]"
        if engine in ("postgres", "duckdb")
        else rf"['\"{re.escape(dialect.name_quotes)}]",
        "word": word,
        "number": r"[0-9]\w*" if engine == "clickhouse" else r"[0-9]+",
        "symbol": r"::|.",
    }
    choices = "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in groups.items())
    return re.compile(rf"{space}*+(?:{choices})", re.DOTALL)
