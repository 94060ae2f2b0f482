"""The text of a generated migration."""

import re
from collections.abc import Iterable, Sequence

from dpone_impact_dagster.dialects import Dialect

# The heading of every script says this.
SIGNATURE = "Written by `dpone-impact conform`"


class Script:
    def __init__(self, dialect: Dialect, *heading: str) -> None:
        self._lines = [*map(comment, heading), f"-- dpone-impact: engine {dialect.engine}"]

    def part(self, marker: str, statements: Iterable[str], why: str = "") -> None:
        self._lines += ["", f"-- dpone-impact: {marker}", *([comment(why)] if why else [])]
        for statement in statements:
            self._lines += [f"{statement};", *([""] if "\n" in statement else [])]

    def rollback(self, statements: Iterable[str]) -> None:
        """As comments, so that a client which runs the whole file does not undo it again."""
        self._lines.append("")
        for statement in statements:
            lines = re.split(r"\r\n?|\n", f"{statement};")
            self._lines += [f"-- dpone-impact: undo {line}" for line in lines]

    def __str__(self) -> str:
        return "\n".join(self._lines).replace("\n\n\n-- dpone", "\n\n-- dpone").rstrip() + "\n"


def comment(text: str) -> str:
    """One line that starts with our words, so that a name can neither end it nor mark a phase."""
    return "-- " + " ".join(text.split())


def indented(items: Sequence[str], remarks: Sequence[str] = ()) -> str:
    lines = [f"    {item}," for item in items[:-1]] + [f"    {items[-1]}"]
    for i, remark in enumerate(remarks):
        lines[i] += f"  {comment(f'as {remark}')}" if remark else ""
    return "\n".join(lines)


def where(*conditions: str) -> str:
    given = [condition for condition in conditions if condition]
    return f" WHERE {' AND '.join(given)}" if given else ""


def problems(dialect: Dialect, cases: Iterable[tuple[str, str]]) -> str:
    """A query that is empty when all is well. Each case is a problem and the rows that have it."""
    return "\nUNION ALL\n".join(
        f"SELECT {dialect.literal(problem)} AS problem, count(*) AS found\n"
        f"FROM {rows} HAVING count(*) > 0"
        for problem, rows in cases
    )
