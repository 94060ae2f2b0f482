"""A phase's own checks: pairs of queries that must agree, and a last one that must be empty."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from decimal import Decimal

from dpone_impact_dagster.changes.parsing.queries import cursors
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.dialects import unquote
from dpone_impact_dagster.model.wording import counted, listed
from dpone_impact_dagster.targets import Target

Check = tuple[Step, ...]


def checks_in(validations: Sequence[Step]) -> Iterator[Check]:
    return (tuple(validations[at : at + 2]) for at in range(0, len(validations), 2))


def complaint(target: Target, check: Check) -> str | None:
    """Why the check fails, if it does. No value is quoted: results may hold personal data."""
    if len(check) == 1 and (problems := _named_problems(check[0])):
        rows_found = target.query(check[0].sql)
        found = [f"{row[0]} ({row[1]})" if row[0] in problems else "a row" for row in rows_found]
        return f"{check[0]} found: {listed(found, separator='; ')}" if found else None
    if len(check) == 1:
        rows = sum(1 for _ in target.stream(check[0].sql))
        return f"{check[0]} must return no rows, and returned {rows:,}" if rows else None
    if target.agree(check[0].sql, check[1].sql):
        return None
    (left, left_sum), (right, right_sum) = (_summary(target, step.sql) for step in check)
    if (left, left_sum) == (right, right_sum):
        return None
    how = "different values" if left == right else f"{counted(left, 'row')} and {right:,}"
    return f"{check[0]} and {check[1]} must agree, and returned {how}"


def _named_problems(step: Step) -> set[str]:
    """The words of each `SELECT 'words' AS problem, count(*) AS found`, which hold no row."""
    named = set()
    for cursor in cursors(step.sql, step.dialect):
        for select in cursor.find_all("SELECT _ AS PROBLEM , COUNT ( * ) AS FOUND FROM"):
            named.add(unquote(select.peek(1), step.dialect))
    return named


def _summary(target: Target, sql: str) -> tuple[int, int]:
    """The count and a checksum that ignores the order of the rows."""
    rows = checksum = 0
    for row in target.stream(sql):
        text = repr([_comparable(value) for value in row]).encode()
        checksum += int.from_bytes(hashlib.blake2b(text, digest_size=16).digest())
        rows += 1
    return rows, checksum


def _comparable(value: object) -> object:
    # 3, 3.0 and Decimal("3.00") are one number.
    if isinstance(value, int | float | Decimal) and math.isfinite(value):
        return Decimal(str(value) if isinstance(value, float) else value).as_integer_ratio()
    return value
