"""Where a target is and how long to wait for it, as a person wrote it down."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from msgspec import Struct
from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.model.documents import read_document
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.settings import YES_OR_NO, Settings, one_of, read_settings
from dpone_impact_dagster.model.times import read_duration
from dpone_impact_dagster.model.variables import expand_variables
from dpone_impact_dagster.targets.urls import settings_in

SslMode = Literal["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]
_SYNONYMS = {
    "sink_type": "type",
    "username": "user",
    "dbname": "database",
    "sslrootcert": "ca_cert",
}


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
    port: int | None = None
    http_port: int | None = None
    database: str | None = None
    user: str | None = None
    password: Secret = Secret()
    secure: bool = False
    ca_cert: str | None = None
    sslmode: SslMode | None = None
    compression: bool | str = True
    connect_timeout: float = 10
    # How long to wait for another applier, a held file, or a table that is in use.
    lock_timeout: float = 10
    # The same for one try of a step, while others queue behind it. A written `lock_timeout` sets it
    # too. It is longer than the deadlock_timeout after which PostgreSQL cancels an autovacuum.
    lock_try: float = 2
    # For how long a step is tried again, after its first try.
    lock_retry_timeout: float = 120
    # 0 lets a statement run for ever.
    statement_timeout: float = 3600
    # The `hostName()` of the one ClickHouse replica that all appliers use.
    replicated_host: str | None = None
    # For engines added by entry point. Values are treated as secrets.
    options: dict[str, Secret] = {}

    @property
    def effective_sslmode(self) -> str | None:
        return self.sslmode or ("verify-full" if self.secure else None)

    @property
    def place(self) -> tuple[object, ...]:
        """Equal for two connections that are written as reaching one database."""
        if self.path:
            return self.type, Path(self.path).resolve()
        host = (self.host or "localhost").casefold().replace("127.0.0.1", "localhost")
        if self.type == "clickhouse":
            return self.type, host, self.http_port or (8443 if self.secure else 8123), self.database
        return self.type, host, self.port or 5432, self.database or self.user

    def redact(self, text: str) -> str:
        for secret in (self.password, *self.options.values()):
            if hidden := secret.reveal():
                text = re.sub(rf"(?<![^\W_]){re.escape(hidden)}(?![^\W_])", "***", text)
        return text


def _secret(written: object) -> Secret:
    if isinstance(written, bool) or not isinstance(written, str | int | float):
        raise ValueError("expected text; put it in quotes")
    return Secret(str(written))


def _seconds(written: object) -> float:
    if (duration := read_duration(written, "s")) is None:
        raise ValueError(f"expected a time such as 30s, 5m or 2h, found {written!r}")
    return duration.total_seconds()


_Port = Annotated[int, Field(ge=1, le=65535)]
_Secret = Annotated[Secret, PlainValidator(_secret)]
_Seconds = Annotated[float, BeforeValidator(_seconds)]


class _ConnectionFile(Settings):
    """What is left out takes the default of `Connection`."""

    type: str
    path: str | None = None
    host: str | None = None
    port: _Port | None = None
    http_port: _Port | None = None
    database: str | None = None
    user: str | None = None
    password: _Secret | None = None
    secure: bool | None = None
    ca_cert: str | None = None
    sslmode: Annotated[SslMode, one_of(*get_args(SslMode))] | None = None
    compression: Annotated[bool | str, YES_OR_NO] | None = None
    connect_timeout: _Seconds | None = None
    lock_timeout: _Seconds | None = None
    lock_retry_timeout: _Seconds | None = None
    statement_timeout: _Seconds | None = None
    replicated_host: str | None = None
    options: dict[str, _Secret] | None = None

    @model_validator(mode="after")
    def _names_one_place(self) -> Self:
        engine = dialect_for(self.type).engine
        if self.path == ":memory:":
            raise ValueError("path: a database in memory cannot keep a ledger")
        if engine == "duckdb" and not self.path:
            raise ValueError("the key 'path' is required: the DuckDB file")
        if engine == "postgres" and self.path:
            raise ValueError("path: PostgreSQL is reached by 'host', 'port' and 'database'")
        if self.path and self.host:
            raise ValueError(
                "give 'path' for an embedded database or 'host' for a server, not both"
            )
        if self.host and re.search(r"[,@\s]|://|^[^:]+:\d+$", self.host):
            # Not echoed: a URL may hold a password.
            raise ValueError(
                "host: expected one host name, without a scheme, a user or a port; "
                "a whole URL goes under 'url'"
            )
        return self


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
        if isinstance(value, str | Path) and key != "password":
            value = str(value).strip() or None
        if value is not None and given.setdefault(key, value) != value:
            raise InputError(f"{source}: {key} is given twice, under two names; keep one")
    if url := given.pop("url", None):
        given = _beneath(given, settings_in(str(url), source), source)
    checked = read_settings(given, _ConnectionFile, source)
    settings = {key: value for key, value in checked if value is not None}
    for key in settings.keys() & {"path", "ca_cert"}:
        settings[key] = str((base / Path(settings[key]).expanduser()).absolute())
    if checked.lock_timeout is not None:
        settings["lock_try"] = checked.lock_timeout
    return Connection(**settings | {"type": dialect_for(checked.type).engine})


def _beneath(given: dict[str, Any], from_url: dict[str, Any], source: object) -> dict[str, Any]:
    """The URL's settings, with those that are written beside it laid over them."""
    engine = dialect_for(str(given.get("type", from_url["type"]))).engine
    if engine != from_url["type"]:
        raise InputError(f"{source}: the URL is for {from_url['type']}, and {engine} is needed")
    return {_SYNONYMS.get(key, key): value for key, value in from_url.items()} | given


def _expanded(value: object, source: object, key: str) -> object:
    if isinstance(value, Mapping):
        return {name: _expanded(item, source, f"{key}.{name}") for name, item in value.items()}
    return expand_variables(value, f"{source}: {key}") if isinstance(value, str) else value
