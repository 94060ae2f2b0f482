"""Where a target is and how long to wait for it, as a person wrote it down."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.model.documents import read_document
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.settings import read_settings
from dpone_impact_dagster.model.variables import expand_variables

_Port = Annotated[int, Meta(ge=1, le=65535)]
_SYNONYMS = {"sink_type": "type", "username": "user", "dbname": "database"}
_TIMEOUTS = ("connect_timeout", "lock_timeout", "statement_timeout")
_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600}
_DURATION = re.compile(r"(\d{1,6}(?:\.\d+)?)\s*(ms|s|min|m|h|)", re.IGNORECASE)


class Secret:
    """Text that neither prints nor serialises."""

    def __init__(self, text: str = "") -> None:
        self._text = text

    def reveal(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return "***"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and other._text == self._text

    def __hash__(self) -> int:
        return hash(self._text)


class Connection(Struct, frozen=True, kw_only=True):
    """dpone's target connection, and our own settings beside it. Timeouts are in seconds."""

    type: str
    # The file or folder of an embedded engine.
    path: str | None = None
    host: str | None = None
    port: _Port | None = None
    http_port: _Port | None = None
    database: str | None = None
    user: str | None = None
    password: Secret = Secret()
    secure: bool = False
    ca_cert: str | None = None
    sslmode: Literal["disable", "allow", "prefer", "require", "verify-ca", "verify-full"] | None = (
        None
    )
    compression: bool | str = True
    connect_timeout: float = 10
    # How long to wait for another applier, a held file, or a table that is in use.
    lock_timeout: float = 10
    # 0 lets a statement run for ever.
    statement_timeout: float = 3600
    # The `hostName()` of the one ClickHouse replica that all appliers use.
    replicated_host: str | None = None
    # For engines added by entry point. Values are treated as secrets.
    options: dict[str, Secret] = {}

    @property
    def effective_sslmode(self) -> str | None:
        return self.sslmode or ("verify-full" if self.secure else None)

    def redact(self, text: str) -> str:
        for secret in (self.password, *self.options.values()):
            if hidden := secret.reveal():
                text = re.sub(rf"(?<![^\W_]){re.escape(hidden)}(?![^\W_])", "***", text)
        return text


def read_connection(path: Path) -> Connection:
    return connection_from(read_document(path), path.parent, path)


def connection_from(mapping: object, base: Path, source: object) -> Connection:
    """`${VAR}` reads the environment, and a relative path starts at `base`."""
    if not isinstance(mapping, Mapping):
        raise InputError(
            f"{source}: expected a target connection, "
            'such as {"type": "duckdb", "path": "warehouse.duckdb"}'
        )
    given: dict[str, Any] = {}
    for written, raw in mapping.items():
        key = _SYNONYMS.get(written, str(written))
        value = _expanded(raw, source, written)
        if isinstance(value, str) and key != "password":
            value = value.strip() or None
        if value is not None and given.setdefault(key, value) != value:
            raise InputError(f"{source}: {key} is given twice, under two names; keep one")
    connection = read_settings(_prepared(given, base, source), Connection, source)
    _check(connection, source)
    return connection


def _expanded(value: object, source: object, key: str) -> object:
    if isinstance(value, Mapping):
        return {name: _expanded(item, source, f"{key}.{name}") for name, item in value.items()}
    return expand_variables(value, f"{source}: {key}") if isinstance(value, str) else value


def _prepared(given: dict[str, Any], base: Path, source: object) -> dict[str, Any]:
    if isinstance(given.get("type"), str):
        given["type"] = dialect_for(given["type"]).engine
    for key in given.keys() & {"path", "ca_cert"}:
        if given[key] == ":memory:":
            raise InputError(f"{source}: {key}: a database in memory cannot keep a ledger")
        if isinstance(given[key], str | Path):
            given[key] = str((base / os.path.expanduser(given[key])).absolute())  # noqa: PTH111
    for key in given.keys() & _TIMEOUTS:
        given[key] = _seconds(given[key], source, key)
    if "password" in given:
        given["password"] = _secret(given["password"], source, "password")
    if "options" in given:
        if not isinstance(given["options"], dict):
            raise InputError(f"{source}: options: expected a mapping")
        given["options"] = {
            name: _secret(value, source, f"options.{name}")
            for name, value in given["options"].items()
        }
    return given


def _secret(value: object, source: object, key: str) -> Secret:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InputError(f"{source}: {key}: expected text; put it in quotes")
    return Secret(str(value))


def _seconds(value: object, source: object, key: str) -> float:
    if not (match := _DURATION.fullmatch(str(value))):
        raise InputError(f"{source}: {key}: expected a time such as 30s, 5m or 2h, found {value!r}")
    return float(match[1]) * _SECONDS[match[2].lower()]


def _check(connection: Connection, source: object) -> None:
    problem = None
    if connection.type == "duckdb" and not connection.path:
        problem = "the key 'path' is required: the DuckDB file"
    elif connection.type == "postgres" and connection.path:
        problem = "path: PostgreSQL is reached by 'host', 'port' and 'database'"
    elif connection.path and connection.host:
        problem = "give 'path' for an embedded database or 'host' for a server, not both"
    elif connection.host and re.search(r"[,@\s]|://|^[^:]+:\d+$", connection.host):
        # Not echoed: a URL may hold a password.
        problem = "host: expected one host name, without a scheme, a user or a port"
    if problem:
        raise InputError(f"{source}: {problem}")
