"""The shape of `impact.yaml`."""

import re
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, model_validator

from dpone_impact_dagster.impact.policy import Floor
from dpone_impact_dagster.model.settings import Duration, FormatVersion, Settings, one_of
from dpone_impact_dagster.model.times import parse_duration

PROJECT_FILE = "impact.yaml"
# A value that goes into SQL, where YAML's `true` is the same word.
_AsWritten = Annotated[str, BeforeValidator(lambda v: str(v).lower() if isinstance(v, bool) else v)]


class Window(Settings):
    """Open in each minute that `cron` matches, or for `duration` from each of them."""

    cron: str
    zone: str
    duration: Duration | None = None

    @model_validator(mode="after")
    def _can_open(self) -> Self:
        if len(self.cron.split()) != 5 or not _ever_matches(self.cron):
            raise ValueError(f"{self.cron!r} is not a cron expression, such as '* 2-4 * * 1-5'")
        if self.duration is None and self.cron.split()[0] != "*":
            raise ValueError("this window would last one minute. Give it a duration, such as 2h.")
        try:
            ZoneInfo(self.zone)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{self.zone!r} is not a time zone, such as Europe/Berlin") from None

        return self

    def next_opening(self, now: datetime) -> datetime | None:
        """None while it is open."""
        from croniter import croniter

        length = parse_duration(self.duration) if self.duration else timedelta(minutes=1)
        since = (now - length).astimezone(ZoneInfo(self.zone))
        opening: datetime = croniter(self.cron, since).get_next(datetime)
        return opening if opening > now else None


def _ever_matches(cron: str) -> bool:
    """`0 0 31 2 *` is well formed, and never comes."""
    from croniter import CroniterError, croniter

    try:
        croniter(cron).get_next()
    except CroniterError:
        return False
    return True


class TargetConfig(Settings):
    type: str
    # A connection file, or its content.
    connection: str | dict[str, Any] | None = None
    apply: Annotated[Literal["execute", "external"], one_of("execute", "external")] = "execute"
    command: tuple[str, ...] = ()
    # Where a table is when a migration names it without a schema.
    default_schema: str = ""
    placeholders: dict[str, _AsWritten] = {}
    window: Window | None = None
    release: Annotated[Literal["automatic", "manual"], one_of("automatic", "manual")] = "automatic"

    @model_validator(mode="after")
    def _command_is_external(self) -> Self:
        if self.command and self.apply != "external":
            raise ValueError("a command runs only with `apply: external`")
        return self


class ProjectTarget(TargetConfig):
    """A target as one environment has it, under its name."""

    name: str

    @property
    def has_ledger(self) -> bool:
        return self.apply == "execute" and self.connection is not None

    def connected_by(self, file: Path | None) -> "ProjectTarget":
        return self.but(connection=str(file.resolve())) if file else self


class Folder(Settings):
    path: str
    target: str | None = None


class MigrationFolder(Folder):
    """With a `tool`, it holds that ORM's revisions, and `command` prints the SQL of one."""

    tool: Annotated[Literal["alembic", "django"], one_of("alembic", "django")] | None = None
    command: tuple[str, ...] = ()
    run_in: str = "."

    @model_validator(mode="after")
    def _command_prints_one_revision(self) -> Self:
        if self.command and not self.tool:
            raise ValueError("a command needs `tool: alembic` or `tool: django`")
        line, needed = " ".join(self.command), "{range}" if self.tool == "alembic" else "{name}"
        # One argument can be a whole command, for `sh -c` or `ssh`.
        words = re.split(r"[\s;&|'\"]+", line)
        if self.command and needed not in line:
            raise ValueError(f"the command must name the revision with {needed}")
        if "upgrade" in words and "--sql" not in words:
            raise ValueError("without --sql, this command would apply the revision")
        if "migrate" in words and self.tool == "django":
            raise ValueError("this command would apply the migration; use sqlmigrate")
        return self


class Generator(Settings):
    """A command, such as `dpone schema migration plan`, that writes a pack from a manifest."""

    manifest: str
    pack: str
    command: tuple[str, ...]

    @model_validator(mode="after")
    def _writes_its_pack(self) -> Self:
        if not any("{output}" in argument for argument in self.command):
            raise ValueError("the command must write its pack to {output}")
        return self


class EnvironmentConfig(Settings):
    # Laid over the project's targets, key by key.
    targets: dict[str, dict[str, Any]] = {}
    evidence: str | None = None
    floor: Floor | None = None
    # Another environment, which must have applied a migration first.
    after: str | None = None
    dagster_url: str | None = None


class ProjectConfig(Settings):
    version: FormatVersion = 1
    migrations: tuple[str | MigrationFolder, ...] = ()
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

    @property
    def orm_folders(self) -> list[MigrationFolder]:
        return [f for f in self.migrations if isinstance(f, MigrationFolder) and f.tool]
