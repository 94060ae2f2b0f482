"""The scripts in `cases/`. Each follows a line `--= KIND ...` with the kinds of change it makes."""

import re
from pathlib import Path
from typing import NamedTuple

from dpone_impact_dagster.changes import find_changes, parse_script


class Case(NamedTuple):
    engine: str
    sql: str
    kinds: frozenset


def _cases(path):
    parts = re.split(r"(?m)^--=(.*)\n", path.read_text(encoding="utf-8"))[1:]
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return [Case(path.stem, sql.strip(), frozenset(kinds.split())) for kinds, sql in pairs]


CASES = [
    c for path in sorted(Path(__file__).with_name("cases").glob("*.sql")) for c in _cases(path)
]


def changes_of(sql, engine="postgres"):
    return find_changes(parse_script(sql, "change", engine))


def risks_of(changes):
    return {risk.value for change in changes for risk in change.risks}
