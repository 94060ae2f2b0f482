"""A script as its statements, each with its original text."""

from collections.abc import Iterator

from msgspec import Struct

from dpone_impact_dagster.dialects.dialect import Dialect
from dpone_impact_dagster.dialects.lexer import Token, tokenize

_ROUTINES = {"FUNCTION", "PROCEDURE", "PROC", "TRIGGER"}
# T-SQL needs no semicolons. These words start a statement, unless `_continues` says otherwise.
_TSQL_VERBS = {
    *("ALTER", "BEGIN", "COMMIT", "CREATE", "DBCC", "DECLARE", "DELETE", "DENY", "DISABLE"),
    *("DROP", "ELSE", "END", "EXEC", "EXECUTE", "GRANT", "IF", "INSERT", "MERGE", "PRINT"),
    *("RESTORE", "REVOKE", "ROLLBACK", "TRUNCATE", "UPDATE", "USE", "WHILE"),
}


class ScriptStatement(Struct, frozen=True):
    """One statement, without its semicolon and the comments around it."""

    sql: str
    line: int
    start: int


def split_script(text: str, dialect: Dialect) -> list[ScriptStatement]:
    statements = []
    line, counted = 1, 0
    for tokens in statement_tokens(text, dialect):
        start = tokens[0].start
        line, counted = line + text.count("\n", counted, start), start
        statements.append(ScriptStatement(text[start : tokens[-1].end], line, start))
    return statements


def statement_tokens(text: str, dialect: Dialect) -> Iterator[list[Token]]:
    """The tokens of each statement, comments left out."""
    tokens = [token for token in tokenize(text, dialect) if token.kind != "comment"]
    pieces = _tsql(text, tokens) if dialect.engine == "mssql" else _standard(tokens)
    return filter(None, pieces)


def _standard(tokens: list[Token]) -> Iterator[list[Token]]:
    start = blocks = parentheses = 0
    for index, token in enumerate(tokens):
        key = token.key
        if key == ";":
            # Only a rule's list of actions has semicolons within parentheses.
            if not blocks and not (parentheses > 0 and _creates({"RULE"}, tokens, start)):
                yield tokens[start:index]
                start, parentheses = index + 1, 0
        elif token.kind == "rows":
            yield tokens[start : index + 1]
            start = index + 1
        elif key in ("(", ")"):
            parentheses += 1 if key == "(" else -1
        elif blocks and tokens[index - 1].key not in (".", "AS"):
            blocks += (key == "CASE") - (key == "END")
        elif key == "ATOMIC" and tokens[index - 1].key == "BEGIN" and not parentheses:
            blocks = int(_creates(_ROUTINES, tokens, start))
    if blocks:
        # A body that never ends must not hide the statements after it.
        tokens.append(Token("broken", "", "", tokens[-1].end))
    yield tokens[start:]


def _creates(kinds: set[str], tokens: list[Token], start: int) -> bool:
    keys = [t.key for t in tokens[start : start + 4] if t.key not in ("OR", "REPLACE")]
    if keys[:2] == ["CREATE", "ALTER"]:
        del keys[1]
    return len(keys) > 1 and keys[0] in ("CREATE", "ALTER") and keys[1] in kinds


def _tsql(text: str, tokens: list[Token]) -> Iterator[list[Token]]:
    start = depth = 0
    for index, token in enumerate(tokens):
        key = token.key
        if key == "GO" and _alone_on_line(text, tokens, index):
            yield tokens[start:index]
            start, depth = index + 1, 0
        elif key in ("(", "CASE"):
            depth += 1
        elif depth and key in (")", "END"):
            depth -= 1
        elif (key == ";" or key in _TSQL_VERBS) and not _creates(_ROUTINES, tokens, start):
            # A routine's body runs to the end of its batch.
            if key == ";":
                yield tokens[start:index]
                start, depth = index + 1, 0
            elif not depth and index > start and not _continues(tokens, start, index):
                yield tokens[start:index]
                start = index
    yield tokens[start:]


def _alone_on_line(text: str, tokens: list[Token], index: int) -> bool:
    token = tokens[index]
    return (index == 0 or "\n" in text[tokens[index - 1].end : token.start]) and (
        index + 1 == len(tokens) or "\n" in text[token.end : tokens[index + 1].start]
    )


def _continues(tokens: list[Token], start: int, index: int) -> bool:
    """Whether a T-SQL verb is only a part of the statement that began at `start`."""
    before, key = tokens[index - 1].key, tokens[index].key
    after = tokens[index + 1].key if index + 1 < len(tokens) else ""
    if before in (".", ",", "ON", "OR", "THEN", "GRANT", "REVOKE", "DENY", "WITH", "BULK"):
        # `SET NOCOUNT ON` is complete; `ON DELETE CASCADE` is not.
        return not (before == "ON" and tokens[start].key == "SET") and (
            before != "ON" or after in ("CASCADE", "NO", "SET")
        )
    if key == "IF":
        return after == "EXISTS" and "DROP" in [t.key for t in tokens[max(index - 2, 0) : index]]
    if tokens[start].key == "ALTER":
        return key == "DISABLE" or (
            key in ("ALTER", "DROP") and after in ("COLUMN", "CONSTRAINT", "MASKED")
        )
    return tokens[start].key == "WITH" and before == ")"
