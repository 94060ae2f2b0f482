"""Placeholders in a script: Flyway's `${name}`, and `{{ name }}` of Go's and Jinja's templates."""

import re
from collections.abc import Iterator, Mapping

from dpone_impact_dagster.dialects import Dialect, tokenize, unquote
from dpone_impact_dagster.model.variables import expand_variables

_ANY = re.compile(r"\$\{([^{}\n]+)\}|\{\{([^{}\n]+)\}\}")
# In a string, `{{a}}` is as likely to be an array or a stored template, so it is taken for data.
_IN_STRING = re.compile(r"\$\{[A-Za-z_][\w:.-]*\}|\{\{(?: +[A-Za-z_]| *\.\w|index )[^{}\n,]*\}\}")


def fill(text: str, values: Mapping[str, str]) -> str:
    """Replace each placeholder that has a value, wherever it stands, as those tools do."""
    known = {_spelling(name): name for name in values}

    def value_of(match: re.Match[str]) -> str:
        name = known.get(_spelling(match[1] or match[2]))
        return match[0] if name is None else expand_variables(values[name], f"placeholders.{name}")

    return _ANY.sub(value_of, text) if values else text


def unfilled(sql: str, dialect: Dialect, *, in_strings: bool = True) -> Iterator[str]:
    """The placeholders that are left in a statement, as they are written."""
    # By its first brace, since the `$` may be read as the end of a word: `orders_${region}`.
    braces = {match.start() + match[0].index("{"): match[0] for match in _ANY.finditer(sql)}
    if not braces:
        return
    for token in tokenize(sql, dialect):
        if token.kind in ("string", "rows"):
            yield from _IN_STRING.findall(unquote(token, dialect)) if in_strings else ()
        elif token.kind == "name":
            yield from (match[0] for match in _ANY.finditer(token.text))
        elif token.key == "{" and token.start in braces:
            yield braces[token.start]


def name_of(placeholder: str) -> str:
    """The key that gives it a value."""
    return placeholder.removeprefix("$").strip("{} ").removeprefix(".")


def _spelling(name: str) -> str:
    return " ".join(name.split()).removeprefix(".").casefold()
