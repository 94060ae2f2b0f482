"""A ClickHouse change that ALTER cannot make, as a shadow table, a backfill and an EXCHANGE."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from dpone_impact_dagster.conform.script import SIGNATURE, Script
from dpone_impact_dagster.dialects import Dialect, tokenize
from dpone_impact_dagster.model.changes import Change, LayoutPart
from dpone_impact_dagster.model.errors import InputError, Refusal
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.targets import Target
from dpone_impact_dagster.targets.clickhouse.catalog import where

CLAUSES = {LayoutPart.SORT_KEY: "ORDER BY", LayoutPart.PARTITION_KEY: "PARTITION BY"}
_IN_ORDER = ("ENGINE", "PARTITION BY", "PRIMARY KEY", "ORDER BY", "SAMPLE BY", "TTL", "SETTINGS")
_UNREPEATABLE = re.compile(r"(?i)\b(now|today|yesterday|rand|generate|dictGet|joinGet|host)\w*\(")


def needs_a_shadow(changes: Sequence[Change]) -> bool:
    is_of_one_table = len({change.table for change in changes}) == 1
    return is_of_one_table and all(c.layout in CLAUSES and c.after and c.table for c in changes)


def shadow_rebuild(name: str, table: TableName, changes: Sequence[Change], target: Target) -> str:
    dialect, table = target.dialect, target.locate(table)
    clauses, comment = _definition(name, table, target)
    for change in changes:
        if change.layout is LayoutPart.SORT_KEY and "PRIMARY KEY" in clauses:
            # It must be the start of the sort key, and the shadow would inherit the old one.
            clauses["PRIMARY KEY"] = f"({change.after})"
        clauses[CLAUSES[change.layout or LayoutPart.SORT_KEY]] = f"({change.after})"
    old = dialect.quote_table(table)
    shadow = dialect.quote_table(replace(table, name=f"{table.name}__shadow"))
    layout = [f"{word} {clauses[word]}" for word in _IN_ORDER if word in clauses]
    layout += [f"COMMENT {dialect.literal(comment)}"] if comment else []
    exchange = f"EXCHANGE TABLES {old} AND {shadow}"
    script = Script(
        dialect,
        f"Rebuilds {table} for {name}. {SIGNATURE}.",
        "Approve it with `--through-phase cutover` to keep the old rows for a while.",
    )
    create = "\n".join([f"CREATE TABLE {shadow} AS {old}", *layout])
    script.part("phase backfill", [create, f"INSERT INTO {shadow} SELECT * FROM {old}"])
    script.part("phase cutover", [exchange], "Apply compares the two tables just before this.")
    script.part("phase contract", [f"DROP TABLE {shadow}"])
    script.rollback([exchange])
    return str(script)


def _definition(name: str, table: TableName, target: Target) -> tuple[dict[str, str], str]:
    tables = target.query(
        "SELECT engine, engine_full, comment FROM system.tables"
        f" WHERE database = {target.dialect.literal(table.schema)}"
        f" AND name = {target.dialect.literal(table.name)}"
    )
    if not tables:
        raise InputError(f"{table} is not in the target, so there is nothing to rebuild")
    [(engine, definition, comment)] = tables
    computed = target.query(
        "SELECT name, default_expression FROM system.columns"
        f" WHERE {where(target, table)} AND default_kind = 'MATERIALIZED'"
    )
    reason = None
    if not engine.endswith("MergeTree") or engine.startswith(("Replicated", "Shared")):
        reason = f"{table} is a {engine} table, and only a MergeTree on one server is rebuilt"
    for column, expression in computed:
        if _UNREPEATABLE.search(expression):
            reason = f"a copy would compute {column} anew, as {expression}, and lose its values"
    if reason:
        raise Refusal(Code.CONFORM_CANNOT_REWRITE.finding(migration=name, reason=reason))
    return _clauses(f"ENGINE = {definition}", target.dialect), comment


def _clauses(definition: str, dialect: Dialect) -> dict[str, str]:
    """ClickHouse prints its keywords in capitals, and in a fixed order."""
    starts, depth, left = dict[str, int](), 0, list(_IN_ORDER)
    for token in tokenize(definition, dialect):
        depth += (token.key == "(") - (token.key == ")")
        if depth or token.kind != "word":
            continue
        for word in left:
            if definition.startswith(f"{word} ", token.start):
                starts[word], left = token.start, left[left.index(word) + 1 :]
                break
    ends = [*list(starts.values())[1:], len(definition)]
    return {
        word: definition[start + len(word) : end].strip()
        for (word, start), end in zip(starts.items(), ends, strict=True)
    }
