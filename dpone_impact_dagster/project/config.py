"""The shape of `impact.yaml`."""

from datetime import datetime, timedelta
from typing import Any, Literal
from zoneinfo import ZoneInfo

from msgspec import Struct

from dpone_impact_dagster.impact.policy import Floor
from dpone_impact_dagster.model.times import parse_duration


class Window(Struct, frozen=True, kw_only=True):
    """Open in each minute that `cron` matches, or for `duration` from each of them."""

    cron: str
    zone: str
    duration: str | None = None

    def __post_init__(self) -> None:
        from croniter import croniter

        if len(self.cron.split()) != 5 or not croniter.is_valid(self.cron, strict=True):
            raise ValueError(f"{self.cron!r} is not a cron expression, such as '* 2-4 * * 1-5'")
        if self.duration is None and self.cron.split()[0] != "*":
            raise ValueError("this window would last one minute. Give it a duration, such as 2h.")
        try:
            ZoneInfo(self.zone)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{self.zone!r} is not a time zone, such as Europe/Berlin") from None
        if self.duration is not None:
            parse_duration(self.duration)

    def next_opening(self, now: datetime) -> datetime | None:
        """None while it is open."""
        from croniter import croniter

        length = parse_duration(self.duration) if self.duration else timedelta(minutes=1)
        since = (now - length).astimezone(ZoneInfo(self.zone))
        opening: datetime = croniter(self.cron, since).get_next(datetime)
        return opening if opening > now else None


class TargetConfig(Struct, frozen=True, kw_only=True):
    type: str
    # A connection file, or its content.
    connection: str | dict[str, Any] | None = None
    apply: Literal["execute", "external"] = "execute"
    command: tuple[str, ...] = ()
    window: Window | None = None
    release: Literal["automatic", "manual"] = "automatic"

    def __post_init__(self) -> None:
        if self.command and self.apply != "external":
            raise ValueError("a command runs only with `apply: external`")

    @property
    def has_ledger(self) -> bool:
        return self.apply == "execute" and self.connection is not None


class Folder(Struct, frozen=True):
    path: str
    target: str | None = None


class Generator(Struct, frozen=True, kw_only=True):
    """A command, such as `dpone schema migration plan`, that writes a pack from a manifest."""

    manifest: str
    pack: str
    command: tuple[str, ...]

    def __post_init__(self) -> None:
        if not any("{output}" in argument for argument in self.command):
            raise ValueError("the command must write its pack to {output}")


class EnvironmentConfig(Struct, frozen=True, kw_only=True):
    # Laid over the project's targets, key by key.
    targets: dict[str, dict[str, Any]] = {}
    evidence: str | None = None
    floor: Floor | None = None
    # Another environment, which must have applied a migration first.
    after: str | None = None
    dagster_url: str | None = None


class ProjectConfig(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    migrations: tuple[str | Folder, ...] = ()
    manifests: tuple[str, ...] = ()
    contracts: tuple[str | Folder, ...] = ()
    # Conform specs. Each one's table is an asset that loads new raw rows.
    conformed: tuple[str | Folder, ...] = ()
    generate: tuple[Generator, ...] = ()
    approvals: str | None = None
    schema_impact: dict[str, Any] | None = None
    targets: dict[str, dict[str, Any]] = {}
    evidence: str | None = None
    dagster_url: str | None = None
    environments: dict[str, EnvironmentConfig] = {}
