"""The commands, and what a user sees when one goes wrong."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from dpone_impact_dagster.cli import (
    applying,
    bookkeeping,
    conforming,
    contracts,
    deciding,
    reviewing,
    starting,
    status,
)
from dpone_impact_dagster.cli.output import say
from dpone_impact_dagster.model.errors import ImpactError

DEBUG_VARIABLE = "DPONE_IMPACT_DEBUG"

_COMMANDS: dict[str, Sequence[Callable[..., None]]] = {
    "Start": (starting.init, starting.demo, starting.schema),
    "Review": (reviewing.plan, reviewing.gate, reviewing.consumers, applying.rehearse),
    "Decide": (deciding.approve, deciding.reject, deciding.revoke, deciding.acknowledge),
    "Apply": (applying.apply, applying.rollback, status.status, status.summary),
    "Contracts": (conforming.conform,),
    "Keep the books": (
        bookkeeping.mark_applied,
        bookkeeping.abandon,
        bookkeeping.settle,
        bookkeeping.unlock,
        bookkeeping.snapshot,
    ),
}

app = typer.Typer(
    name="dpone-impact",
    help="See who a warehouse migration will hurt, hold it until they approve, then apply it once.",
    epilog="Exit codes: 0 is fine, 2 is blocked or refused, 1 is bad input or a failure.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _panel, _functions in _COMMANDS.items():
    for _function in _functions:
        app.command(rich_help_panel=_panel)(_function)
app.add_typer(contracts.contract, name="contract", rich_help_panel="Contracts")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(version("dpone-impact-dagster"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def run(arguments: Sequence[str]) -> int:
    """Return the exit code. A usage error is 1, because 2 means that the gate said no."""
    try:
        return int(
            app(list(arguments) or ["--help"], prog_name="dpone-impact", standalone_mode=False) or 0
        )
    except ImpactError as error:
        say(f"{'Refused' if error.exit_code == 2 else 'Error'}: {error}")
        return error.exit_code
    except typer.Abort:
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


def main() -> None:
    sys.exit(run(sys.argv[1:]))
