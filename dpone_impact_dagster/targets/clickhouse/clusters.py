"""The clusters that statements reach, and which of them have several shards."""

import re
from collections.abc import Iterable

from dpone_impact_dagster.dialects import Dialect, tokenize, unquote
from dpone_impact_dagster.targets.target import Target


def cluster_named(sql: str, dialect: Dialect) -> str | None:
    """What follows ON CLUSTER."""
    if "cluster" not in sql.lower():
        return None
    tokens = [token for token in tokenize(sql, dialect) if token.kind != "comment"]
    for on, cluster, name in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if (on.key, cluster.key) == ("ON", "CLUSTER") and name.kind in ("word", "name", "string"):
            return unquote(name, dialect)
    return None


def sharded_cluster(target: Target, database: str, statements: Iterable[str]) -> str | None:
    """A cluster of several shards on which the statements change a table of `database`."""
    literal = target.dialect.literal
    names = [cluster_named(sql, target.dialect) for sql in statements]
    # A Replicated database sends each ALTER to a cluster of its own name.
    replicated = f"name = {literal(database)} AND engine = 'Replicated'"
    if target.query(f"SELECT 1 FROM system.databases WHERE {replicated}"):
        names.append(database)
    for written in filter(None, dict.fromkeys(names)):
        name = _with_macros(target, written)
        [(shards,)] = target.query(
            f"SELECT uniqExact(shard_num) FROM system.clusters WHERE cluster = {literal(name)}"
        )
        if shards != 1:  # one that this user cannot see may have any number
            return name
    return None


def _with_macros(target: Target, name: str) -> str:
    if "{" not in name:
        return name
    macros: dict[str, str] = dict(target.query("SELECT macro, substitution FROM system.macros"))
    return re.sub(r"\{(\w+)\}", lambda match: macros.get(match[1], match[0]), name)
