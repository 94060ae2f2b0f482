"""Which columns of its row a PL/pgSQL trigger can set, where its text leaves no doubt.

The plan's reader of PL/pgSQL will not do here. It reports the assignments that it sees, and a
trigger can also return another row, or set its own through an alias, a FETCH or a loop.
"""

from itertools import groupby

from dpone_impact_dagster.dialects import Dialect, Token, tokenize, unquote

_SET_NOTHING: tuple[list[str], ...] = ([], ["END"], ["END", "IF"], ["RETURN", "NEW"])


def columns_set_by(body: str, dialect: Dialect) -> set[str] | None:
    """None unless it is only `NEW.column := …`, IF and `RETURN NEW`. No expression can set one."""
    tokens = [token for token in tokenize(body, dialect) if token.kind != "comment"]
    if [token.key for token in tokens[:2]] == ["#", "VARIABLE_CONFLICT"]:
        tokens = tokens[3:]
    columns = set()
    for is_end, run in groupby(tokens, lambda token: token.key == ";"):
        statement = [] if is_end else _past_branching(list(run))
        match keys := [token.key for token in statement]:
            case ["NEW", ".", _, ":" | "=", *_]:
                name = statement[2]
                columns.add(dialect.fold(unquote(name, dialect), quoted=name.kind == "name"))
            case _ if keys not in _SET_NOTHING:
                return None
    return columns


def _past_branching(tokens: list[Token]) -> list[Token]:
    """As PL/pgSQL reads it, a condition ends at the first THEN outside brackets."""
    in_condition, depth = False, 0
    for at, token in enumerate(tokens):
        if in_condition:
            depth += (token.key in ("(", "[")) - (token.key in (")", "]"))
            in_condition = token.key != "THEN" or depth != 0
        elif token.key in ("IF", "ELSIF"):
            in_condition = True
        elif token.key not in ("BEGIN", "ELSE"):
            return tokens[at:]
    return tokens if in_condition else []
