"""Running the SQL of a contract's own quality rule."""

import re
from typing import Any

from dpone_impact_dagster.contracts.checks import Check
from dpone_impact_dagster.dialects import split_script, tokenize, unquote
from dpone_impact_dagster.quality.checked_table import CannotRun, CheckedTable

_PLACEHOLDER = re.compile(r"\$?\{(object|table|model|property|column|field)\}")


def rule_result(checked: CheckedTable, check: Check) -> Any:
    statements = split_script(_filled(checked, check), checked.dialect)
    if len(statements) != 1:
        raise CannotRun(f"its query holds {len(statements)} statements; expected one SELECT")
    query = _located(checked, statements[0].sql)
    # Nothing but a query is valid in this place, and `stream` keeps nothing that it does.
    rows = list(checked.database.stream(f"SELECT * FROM (\n{query}\n) AS quality_rule LIMIT 2"))
    if len(rows) != 1 or len(rows[0]) != 1:
        raise CannotRun("its query must give one row with one value")
    [(value,)] = rows
    if value is None:
        raise CannotRun("its query gives NULL")
    # An average of exactly 1.6 comes as 1.5999999999999999 from some engines.
    return float(f"{value:.15g}") if isinstance(value, float) else value


def _filled(checked: CheckedTable, check: Check) -> str:
    def meaning(match: re.Match[str]) -> str:
        if match[1] in ("object", "table", "model"):
            return checked.sql
        if not check.columns:
            raise CannotRun(f"{match[0]} needs a column, and the rule is on the table")
        first, *members = check.columns[0].split(".")
        if checked.find(check.columns[0]):
            return checked.column(check.columns[0])
        return ".".join((checked.column(first), *map(checked.dialect.quote, members)))

    return _PLACEHOLDER.sub(meaning, check.arguments["query"])


def _located(checked: CheckedTable, query: str) -> str:
    """Point a table that the query names outright to where it is, or to its staging table."""
    tokens = [token for token in tokenize(query, checked.dialect) if token.kind != "comment"]
    depth = 0
    for token in tokens:
        depth += (token.key == "(") - (token.key == ")")
        if depth < 0:
            raise CannotRun("its query closes a bracket that it did not open")
    keys = [token.key for token in tokens] + [""]
    own_names = {
        unquote(token, checked.dialect).lower()
        for i, token in enumerate(tokens)
        if keys[i + 1 : i + 3] == ["AS", "("]
    }
    for first in reversed(range(1, len(tokens))):
        if keys[first - 1] not in ("FROM", "JOIN"):
            continue
        last = first
        while keys[last + 1] == "." and last + 2 < len(tokens):
            last += 2
        name = ".".join(unquote(t, checked.dialect) for t in tokens[first : last + 1 : 2]).lower()
        for table in checked.contract.tables:
            place = checked.locate(table)
            if name not in own_names and name in (
                table.label.lower(),
                place.name.lower(),
                str(place).lower(),
            ):
                sql = checked.sql if table is checked.table else checked.dialect.quote_table(place)
                query = query[: tokens[first].start] + sql + query[tokens[last].end :]
                break
    return query
