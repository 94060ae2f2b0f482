"""`apply`, `rollback` and `rehearse`."""

from collections.abc import Sequence
from textwrap import shorten
from typing import Annotated, NoReturn

import typer
from msgspec import to_builtins

from dpone_impact_dagster.cli import options as flag
from dpone_impact_dagster.cli.opening import Asked, hints, opened
from dpone_impact_dagster.cli.options import Format
from dpone_impact_dagster.cli.output import Output, refuse_to_overwrite, say
from dpone_impact_dagster.gate import Request
from dpone_impact_dagster.model.execution import Outcome, StepReport
from dpone_impact_dagster.report.page import Block, Notes
from dpone_impact_dagster.report.results import (
    outcome_document,
    outcome_page,
    rehearsal_document,
    rehearsal_page,
)
from dpone_impact_dagster.report.review import consumers_listing, impact_blocks

_EXIT_CODES = {"blocked": 2, "outcome_unknown": 2, "failed": 1}


def apply(
    migration: flag.Named = None,
    pack: flag.Pack = None,
    manifest: flag.Manifest = None,
    approvals: flag.Approvals = None,
    target_connection: flag.TargetConnection = None,
    phase: Annotated[str | None, typer.Option(metavar="NAME", help="Run only this phase.")] = None,
    execute: flag.Execute = False,
    engine: flag.Engine = None,
    environment: flag.Environment = None,
    format: flag.As = Format.TEXT,
    output: flag.OutputFile = None,
) -> None:
    """Judge a migration again under the target's lock, then run what is left of it, once."""
    with Output(format, output) as out:
        known = hints(manifest, engine, target_connection)
        gate, proposal = opened(flag.the_migration(migration, pack), environment, known, output)
        refuse_to_overwrite(output, *approvals or ())
        request = Request(
            execute=execute, phase=phase, approval_files=approvals or (), on_step=_show_step
        )
        outcome, review = gate.apply(proposal, request)
        more: list[Block] = []
        if review and review.verdict.blockers:
            step = "Review it with `dpone-impact plan`, which shows how to approve it."
            more = [consumers_listing(review.plan), Notes("Next", [step])]
        finish(out, "apply", outcome, more)


def rollback(
    migration: flag.Named = None,
    pack: flag.Pack = None,
    manifest: flag.Manifest = None,
    approvals: flag.Approvals = None,
    target_connection: flag.TargetConnection = None,
    execute: flag.Execute = False,
    by: flag.Operator = None,
    engine: flag.Engine = None,
    environment: flag.Environment = None,
    format: flag.As = Format.TEXT,
    output: flag.OutputFile = None,
) -> None:
    """Plan and judge a migration's own rollback, and run it while that is still possible."""
    with Output(format, output) as out:
        known = hints(manifest, engine, target_connection)
        gate, proposal = opened(flag.the_migration(migration, pack), environment, known, output)
        refuse_to_overwrite(output, *approvals or ())
        outcome, review = gate.rollbacks.run(
            proposal, flag.operator(by), execute=execute, approval_files=approvals or ()
        )
        if review is None:
            finish(out, "rollback", outcome)
        more = impact_blocks(review.plan)
        if review.verdict.blockers:
            more.append(Notes("Next", gate.briefings.choices(review.proposal, review.plan).lines()))
        document = {**outcome_document(outcome, "rollback"), "plan": to_builtins(review.plan)}
        out.show(document, lambda: outcome_page(outcome, more))
    raise typer.Exit(_EXIT_CODES.get(outcome.status, 0))


def rehearse(
    migration: flag.Named = None,
    pack: flag.Pack = None,
    manifest: flag.Manifest = None,
    target_connection: flag.TargetConnection = None,
    sample_rows: Annotated[int, typer.Option(min=0, help="Rows of each table to copy.")] = 0,
    dbt_base: flag.DbtBase = None,
    dbt_head: flag.DbtHead = None,
    engine: flag.Engine = None,
    environment: flag.Environment = None,
    format: flag.As = Format.TEXT,
    output: flag.OutputFile = None,
) -> None:
    """Run a migration in a scratch copy, and see which consumers really fail."""
    with Output(format, output) as out:
        known = hints(manifest, engine, target_connection)
        asked = Asked(migration, pack, dbt_base, dbt_head)
        gate, proposal = opened(asked, environment, known, output)
        rehearsal = gate.rehearse(proposal, sample_rows)
        out.show(
            rehearsal_document(proposal.name, rehearsal),
            lambda: rehearsal_page(proposal.name, rehearsal),
        )
    raise typer.Exit(2 if rehearsal.blockers else 0)


def finish(out: Output, command: str, outcome: Outcome, more: Sequence[Block] = ()) -> NoReturn:
    out.show(outcome_document(outcome, command), lambda: outcome_page(outcome, more))
    raise typer.Exit(_EXIT_CODES.get(outcome.status, 0))


def _show_step(step: StepReport) -> None:
    if step.status == "started":
        say(f"{step.phase}, step {step.number}: {shorten(step.sql, 80, placeholder=' …')}")
