"""The flags that several commands share."""

import getpass
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dpone_impact_dagster.gate import person_named
from dpone_impact_dagster.model.errors import InputError


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    MD = "md"
    TABLE = "table"
    HTML = "html"


_MIGRATION = "A dpone pack or a .sql file; inside a project, also a migration's name."

Named = Annotated[str | None, Argument(metavar="[MIGRATION]", help=_MIGRATION, show_default=False)]
Pack = Annotated[
    str | None, Option("--pack", "--plan", metavar="FILE", help="The same as MIGRATION.")
]
Manifest = Annotated[
    Path | None, Option(metavar="FILE", help="The manifest that holds the policy.")
]
DbtBase = Annotated[
    Path | None, Option(metavar="FILE", help="Production's dbt manifest: judge what differs.")
]
DbtHead = Annotated[
    Path | None, Option(metavar="FILE", help="The new dbt manifest; by default the project's.")
]
Impact = Annotated[Path | None, Option(metavar="FILE", help="The plan that was reviewed, as JSON.")]
Approvals = Annotated[
    list[Path] | None, Option("--approval", metavar="FILE", help="An approval; repeat for more.")
]
TargetConnection = Annotated[
    Path | None, Option(metavar="FILE", help="The database to connect to.")
]
Environment = Annotated[
    str | None, Option(metavar="NAME", help="One of the project's environments.")
]
Engine = Annotated[
    str | None, Option(metavar="NAME", help="The engine, where nothing else names it.")
]
By = Annotated[str, Option(metavar="NAME", help="Who decides.", show_default=False)]
Operator = Annotated[
    str | None, Option("--by", metavar="NAME", help="Who does it; by default your login.")
]
Reason = Annotated[
    str, Option(metavar="TEXT", help="Why; it is kept in the history.", show_default=False)
]
Rollback = Annotated[bool, Option("--rollback", help="Decide on the migration's rollback instead.")]
Execute = Annotated[bool, Option("--execute", help="Really run it. Otherwise it is a dry run.")]
As = Annotated[Format, Option("--format", case_sensitive=False, help="html is for plan and gate.")]
OutputFile = Annotated[
    Path | None, Option("--output", metavar="FILE", help="Also write it to a file.")
]


def the_migration(named: str | None, pack: str | None) -> str:
    if bool(named) == bool(pack):
        raise InputError("Name one migration, as an argument or with --pack.")
    return named or pack or ""


def operator(given: str | None) -> str:
    try:
        return person_named(given or getpass.getuser())
    except (KeyError, OSError):
        raise InputError("Say who you are with --by.") from None
