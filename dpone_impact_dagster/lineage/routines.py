"""The database's own functions, and which of them a piece of SQL calls."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from dpone_impact_dagster.dialects import dialect_for, tokenize, unquote
from dpone_impact_dagster.dialects.names import split_name
from dpone_impact_dagster.lineage.names import Name, result_of, words
from dpone_impact_dagster.model.snapshots import Routine
from dpone_impact_dagster.model.tables import TableName

# An EXECUTE of a variable, or of a text that stops where a table's name should follow.
_COMPUTED_NAME = re.compile(
    r"\bexecute\s+\w+\s*(;|into\b|using\b|loop\b)"
    r"|\bexecute\b[^;]*?\b(from|join|update|into|table)\s+(\w+\.)?\w*(%|'\s*\|\|)",
    re.IGNORECASE,
)


def routine_id(name: TableName) -> str:
    """Overloads are one node, since a call is not resolved by the types of its arguments."""
    return ".".join(filter(None, (name.schema, name.name))) + "()"


def computes_table_names(routine: Routine) -> bool:
    """Whether it can read a table that its body never names."""
    return bool(_COMPUTED_NAME.search(routine.body))


class Routines:
    def __init__(self, routines: Iterable[Routine] = ()) -> None:
        self._named: dict[str, list[Routine]] = defaultdict(list)
        # The name that stands for each one's result, to the word by which callers are found.
        self.words: dict[Name, str] = {}
        for routine in routines:
            if routine.body:
                self._named[routine.name.name.lower()].append(routine)
                word = max(words(routine.name.name), key=len, default="")
                self.words[result_of(routine_id(routine.name))] = word
        self._words = set(self.words.values())

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._named

    def called_by(self, sql: str, engine: str) -> tuple[list[Name], list[list[str]]]:
        """Their results, and the texts that one of them may take for the name of a table."""
        called, dialect = self._called(sql, engine), dialect_for(engine)
        texts: list[str] = []
        if any(map(computes_table_names, called)):
            texts = [
                unquote(one, dialect) for one in tokenize(sql, dialect) if one.kind == "string"
            ]
        results = [result_of(routine_id(routine.name)) for routine in called]
        return results, list(filter(None, map(split_name, texts)))

    def with_all_called(self, code: Iterable[str], engine: str) -> list[str]:
        """The code, and the body of each function that it calls, directly or not."""
        found, pending = dict[str, None](), list(code)
        while pending:
            if (sql := pending.pop()) not in found:
                found[sql] = None
                pending += (routine.body for routine in self._called(sql, engine))
        return list(found)

    def _called(self, sql: str, engine: str) -> list[Routine]:
        if not self._words or self._words.isdisjoint(words(sql)):
            return []
        dialect = dialect_for(engine)
        tokens = [token for token in tokenize(sql, dialect) if token.kind != "comment"]
        called: list[Routine] = []
        for at, (token, following) in enumerate(pairwise(tokens)):
            if following.key == "(" and token.kind in ("word", "name"):
                qualified = at > 1 and tokens[at - 1].key == "."
                schema = unquote(tokens[at - 2], dialect) if qualified else ""
                called += self._meant_by(TableName(unquote(token, dialect), schema))
        return called

    def _meant_by(self, name: TableName) -> Iterator[Routine]:
        return (one for one in self._named.get(name.name.lower(), ()) if one.name.may_be(name))
