"""A conform spec: which contracts describe which tables, and where they come together."""

from enum import StrEnum
from itertools import pairwise
from pathlib import Path
from typing import Annotated

from msgspec import Struct

from dpone_impact_dagster.contracts import Contract, read_contract
from dpone_impact_dagster.contracts.contract import Table
from dpone_impact_dagster.dialects import Dialect, dialect_for, tokenize
from dpone_impact_dagster.dialects.registry import SQL_ENGINES
from dpone_impact_dagster.model.documents import read_document
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.settings import FormatVersion, Settings, one_of, read_settings
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.model.wording import suggestion

VERSION_COLUMN = "schema_version"


class Strategy(StrEnum):
    NEW_DATASET = "new_dataset"
    VERSIONED_RECORDS = "versioned_records"
    EXPAND_CONTRACT = "expand_contract"


class Version(Struct, frozen=True, kw_only=True):
    """One version of the contract, and the raw table that holds its rows."""

    contract: Contract
    table: Table
    source: TableName
    version_column: str | None = None
    # SQL over the raw table, by the name of the column that it fills.
    expressions: dict[str, str] = {}

    @property
    def label(self) -> str:
        return self.contract.version

    @property
    def major(self) -> int:
        return self.contract.major or 0


class Spec(Struct, frozen=True, kw_only=True):
    """The target exists already and holds the first `held` versions, or else `held` is 0."""

    source: str
    dialect: Dialect
    strategy: Strategy
    target: TableName
    versions: tuple[Version, ...]
    held: int = 0

    @property
    def has_version_column(self) -> bool:
        """Whether the target has one before this migration."""
        described = self.versions[0].table.field(VERSION_COLUMN) is not None
        return self.held > 1 or (self.held == 1 and described)

    @property
    def served(self) -> str:
        """Goes into a comment in the database. It is how the gate knows what is available."""
        return " ".join(serving(version.contract) for version in self.versions)


class _WrittenVersion(Settings):
    contract: str
    table: str | None = None
    # Which of the contract's tables, where it has several.
    object: str | None = None
    version_column: str | None = None
    expressions: dict[str, str] = {}


class _WrittenSpec(Settings):
    version: FormatVersion = 1
    strategy: Annotated[Strategy, one_of(*Strategy)]
    target: str
    versions: tuple[_WrittenVersion, ...]
    version_column: str | None = None
    extends: str | None = None


def serving(contract: Contract) -> str:
    return f"Serves {contract.id} {contract.version}."


def sql_dialect(engine: str) -> Dialect:
    if (dialect := dialect_for(engine)).engine not in SQL_ENGINES:
        raise InputError(f"conform cannot write for {engine!r}. {suggestion(engine, SQL_ENGINES)}")
    return dialect


def read_spec(path: Path, engine: str) -> Spec:
    written, dialect = read_settings(read_document(path), _WrittenSpec, path), sql_dialect(engine)
    target = dialect.parse_table(written.target, f"{path}: target")
    versions = tuple(
        _version(entry, written, target, dialect, path, f"{path}: versions[{i}]")
        for i, entry in enumerate(written.versions)
    )
    if not versions:
        raise InputError(f"{path}: versions: list each contract with its table, oldest first")
    for older, newer in pairwise(versions):
        if older.contract.version_numbers >= newer.contract.version_numbers:
            raise InputError(
                f"{path}: versions: {newer.label} follows {older.label}. List them oldest first, "
                "each once."
            )
    spec = Spec(
        source=str(path),
        dialect=dialect,
        strategy=written.strategy,
        target=target,
        versions=versions,
        held=_held(written, versions, target, path),
    )
    if spec.strategy != Strategy.EXPAND_CONTRACT:
        _check_sources(spec)
    return spec


def _version(
    entry: _WrittenVersion,
    spec: _WrittenSpec,
    target: TableName,
    dialect: Dialect,
    path: Path,
    place: str,
) -> Version:
    contract = read_contract(path.parent / entry.contract.replace("\\", "/"))
    if contract.major is None:
        raise InputError(f"{contract.source}: the version {contract.version!r} has no number")
    named = dialect.parse_table(entry.table, f"{place}.table") if entry.table else None
    table = contract.table(entry.object or (named.name if named else ""))
    if table is None and named and not entry.object:
        table = contract.table(str(named))
    if table is None and len(contract.tables) == 1 and not entry.object:
        table = contract.tables[0]
    if table is None or not table.fields:
        names = [table.name for table in contract.tables if table.fields]
        raise InputError(
            f"{place}: say with 'object' which table of {entry.contract} this is. "
            + suggestion(entry.object or "", names)
        )
    source = named or raw_table(contract, table, dialect)
    in_place = source.may_be(target)
    if in_place and entry.version_column:
        raise InputError(f"{place}: rows that are in the target already take no version_column")
    return Version(
        contract=contract,
        table=table,
        source=source,
        version_column=None if in_place else entry.version_column or spec.version_column,
        expressions={
            name: _expression(sql, dialect, f"{place}.expressions.{name}")
            for name, sql in entry.expressions.items()
        },
    )


def raw_table(contract: Contract, table: Table, dialect: Dialect) -> TableName:
    name = contract.location(table, dialect.engine)
    return TableName(name.name, name.schema)


def _expression(sql: str, dialect: Dialect, place: str) -> str:
    depth = 0
    for token in tokenize(sql, dialect):
        depth += (token.key in ("(", "[")) - (token.key in (")", "]"))
        ends = token.key == ";" or (token.key == "," and not depth)
        if ends or depth < 0 or token.kind in ("comment", "broken"):
            depth = -1
            break
    if depth or not sql.strip():
        raise InputError(f"{place}: expected one whole SQL expression, with no comment")
    return sql.strip()


def _held(spec: _WrittenSpec, versions: tuple[Version, ...], target: TableName, path: Path) -> int:
    if spec.extends is None:
        return int(versions[0].source.may_be(target))
    labels = [version.label for version in versions[:-1]]
    if spec.extends not in labels:
        raise InputError(f"{path}: extends: {suggestion(spec.extends, labels)}")
    return labels.index(spec.extends) + 1


def _check_sources(spec: Spec) -> None:
    if spec.held and spec.strategy == Strategy.NEW_DATASET:
        raise InputError(
            f"{spec.source}: new_dataset leaves every table as it is, so its target must be a new "
            f"one. Use versioned_records to extend {spec.target} in place."
        )
    for i, version in enumerate(spec.versions):
        if i and version.source.may_be(spec.target):
            raise InputError(f"{spec.source}: only the oldest version's table can be the target")
        for other in spec.versions[:i]:
            told_apart = version.version_column and other.version_column
            if other.source.may_be(version.source) and not (
                told_apart and other.major != version.major
            ):
                raise InputError(
                    f"{spec.source}: {other.label} and {version.label} are both in "
                    f"{version.source}, and nothing says which row is of which. Give each its own "
                    "table, or name a version_column that holds the major version."
                )
