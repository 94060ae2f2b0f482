"""`init`, `demo` and `schema`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from dpone_impact_dagster.cli import options as flag
from dpone_impact_dagster.cli.options import Format
from dpone_impact_dagster.cli.output import Output
from dpone_impact_dagster.dialects.registry import KNOWN_ENGINES
from dpone_impact_dagster.gate import Gate, Hints
from dpone_impact_dagster.model.wording import counted, listed
from dpone_impact_dagster.project.drafts import draft_of_source, draft_of_table, start_contracts
from dpone_impact_dagster.project.init import project_schema, write_project
from dpone_impact_dagster.project.project import Project
from dpone_impact_dagster.report.page import Notes, Page


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="The repository.")] = Path(),
    engine: flag.Engine = None,
    contract: Annotated[
        list[str] | None,
        typer.Option(metavar="TABLE", help="Draft a contract for this dbt source or live table."),
    ] = None,
    target_connection: flag.TargetConnection = None,
    format: flag.As = Format.TEXT,
) -> None:
    """Find the dbt project, manifests and migrations, and write an impact.yaml that observes."""
    with Output(format) as out:
        found = write_project(
            folder, engine, _ask_engine if format == Format.TEXT else lambda _: None
        )
        project = Project.at(folder)
        past = list(project.migrations())
        steps = [] if project.root == Path.cwd().resolve() else [f"cd {shlex.quote(str(folder))}"]
        unknown = [project.relative(path) for path, one in found.engine_of.items() if not one]
        if unknown:
            steps.append(
                f"Nothing says which engine {listed(unknown)} is for. Name it under `targets` in "
                "impact.yaml, and list the folder as {path: ..., target: ...}."
            )
        elif not found.engines:
            steps.append("Name your engine under `targets` in impact.yaml.")
        above = (
            folder for folder in project.root.parents if (folder / "dbt_project.yml").is_file()
        )
        if not found.dbt_manifests and (dbt_project := next(above, None)):
            steps.append(
                f"This folder is inside a dbt project. To use that, run init in {dbt_project}."
            )
        if found.dbt_manifests and not found.dbt_manifests[0].is_file():
            steps.append("Write the dbt manifest and catalog: dbt docs generate")
        if past and not (
            format == Format.TEXT and found.engines and not unknown and _baselined(project, past)
        ):
            last = {file.target: name for name, file in project.migrations().items()}
            command = " && ".join(
                f"dpone-impact mark-applied --through {shlex.quote(name)}" for name in last.values()
            )
            steps.append(
                f"Name the last migration that has run. If all {len(past):,} have: {command}"
            )
        if contract:
            drafts = {
                table: draft_of_source(found.dbt_manifests[0], table)
                if found.dbt_manifests and not target_connection
                else draft_of_table(project, table, engine, target_connection)
                for table in contract
            }
            steps += [
                f"Fill in the draft: dpone-impact contract lint {file}"
                for file in start_contracts(project, drafts)
            ]
        steps.append("See who reads a table: dpone-impact consumers SCHEMA.TABLE")
        steps.append("Get a verdict on a new migration: dpone-impact gate FILE.sql")
        facts = {
            "Migrations": counted(len(past), "file"),
            "dbt manifest": listed([str(path) for path in found.dbt_manifests[:1]]) or "none found",
            "dpone manifests": str(len(found.manifests)),
            "Engine": listed(found.engines) or "not known",
        }
        warnings = list(project.passed_over().values())
        blocks = [Notes("Warnings", [w.message for w in warnings], "warning"), Notes("Next", steps)]
        document = {"command": "init", "file": str(project.file), "migrations": past, "next": steps}
        out.show(
            document | {"warnings": warnings},
            lambda: Page(f"Wrote {project.file}", "good", [*facts.items()], blocks),
        )


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write it.")] = Path(
        "impact-demo"
    ),
    headless: Annotated[
        bool, typer.Option("--headless", help="Run the whole story and exit.")
    ] = False,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The UI's port.")] = 3000,
) -> None:
    """Write an example shop, and open it in Dagster on this machine."""
    from dpone_impact_dagster.demo import run_demo

    run_demo(folder, headless=headless, port=port, say=typer.echo)


def schema() -> None:
    """Print the JSON Schema of impact.yaml, for editors."""
    typer.echo(project_schema(), nl=False)


def _ask_engine(folder: str) -> str | None:
    if not _has_terminal():
        return None
    question = f"Which engine is {folder} for? ({', '.join(KNOWN_ENGINES)})"
    return str(typer.prompt(question, default="", show_default=False)).strip()


def _has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def _baselined(project: Project, past: list[str]) -> bool:
    question = f"Have all {len(past):,} migrations, through {past[-1]}, been applied already?"
    if not (_has_terminal() and typer.confirm(question)):
        return False
    Gate(project).records.baseline(None, None, Hints(), flag.operator(None), "baseline")
    return True
