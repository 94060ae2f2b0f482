"""The commands, and what a user sees when one goes wrong."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from typing import Annotated, Any

import typer

from dpone_impact_dagster.cli.output import say
from dpone_impact_dagster.model.errors import ImpactError

DEBUG_VARIABLE = "DPONE_IMPACT_DEBUG"

# By panel of the help page, each command with the module that holds it.
_COMMANDS = {
    "Start": {"init": "start", "demo": "start", "schema": "start"},
    "Review": {
        "plan": "review",
        "gate": "review",
        "review": "branch",
        "consumers": "review",
        "fix": "fix",
        "rehearse": "apply",
        "drift": "drift",
    },
    "Decide": dict.fromkeys(("approve", "reject", "revoke", "acknowledge"), "decide"),
    "Apply": {
        "apply": "apply",
        "rollback": "apply",
        "status": "status",
        "summary": "status",
        "audit": "audit",
    },
    "Contracts": {"contract": "contracts", "conform": "conform"},
    "Keep the books": dict.fromkeys(
        ("mark-applied", "abandon", "settle", "unlock", "snapshot"), "records"
    ),
}


@cache
def _command(asked: str) -> Callable[..., Any]:
    """Only the command that was asked for is imported, because start-up is part of every answer."""
    app = typer.Typer(
        help="See who a migration will hurt, hold it until they approve, then apply it once.",
        epilog="Exit codes: 0 is fine, 2 is blocked or refused, 1 is bad input or a failure.",
        callback=_options,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    every = [(panel, *entry) for panel, entries in _COMMANDS.items() for entry in entries.items()]
    for panel, name, module in [entry for entry in every if entry[1] == asked] or every:
        command = getattr(import_module(f"{__package__}.{module}"), name.replace("-", "_"))
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, rich_help_panel=panel)
        else:
            app.command(name, rich_help_panel=panel)(command)
    return typer.main.get_command(app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(version("dpone-impact-dagster"))
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def run(arguments: Sequence[str]) -> int:
    """Return the exit code. A usage error is 1, because 2 means that the gate said no."""
    try:
        words = list(arguments) or ["--help"]
        return int(_command(words[0])(words, prog_name="dpone-impact", standalone_mode=False) or 0)
    except ImpactError as error:
        say(f"{'Refused' if error.exit_code == 2 else 'Error'}: {error}")
        return error.exit_code
    except typer.Abort:
        say("Interrupted. `dpone-impact status` says where each migration stands.")
        return 1
    except BrokenPipeError:
        return 1
    except Exception as error:
        if usage := getattr(error, "format_message", None):
            say(f"Error: {usage()} Try --help.")
        elif os.environ.get(DEBUG_VARIABLE):
            raise
        else:
            say(f"Error: unexpected {type(error).__name__}: {error}")
            say(f"This is a bug. Set {DEBUG_VARIABLE}=1 to see where, and please report it.")
        return 1
