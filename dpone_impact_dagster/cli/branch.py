"""`review`: all that a branch changes, for CI."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple
from urllib.parse import quote

import typer
from msgspec.structs import replace
from typer import Option

from dpone_impact_dagster.cli import options as flag
from dpone_impact_dagster.cli.opening import gate_near, hints
from dpone_impact_dagster.cli.options import Format
from dpone_impact_dagster.cli.output import Output, as_json, refuse_to_overwrite, save, say
from dpone_impact_dagster.gate import Gate, Proposal, changed_on_branch
from dpone_impact_dagster.impact.verdict import gate_document
from dpone_impact_dagster.model.errors import ImpactError, InputError
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.reviews import PullReviews
from dpone_impact_dagster.notify.comments import keep_comment
from dpone_impact_dagster.notify.github import PullRequest
from dpone_impact_dagster.notify.rest import ApiError
from dpone_impact_dagster.project.project import DBT_MODELS
from dpone_impact_dagster.report.branch import branch_comment, overview
from dpone_impact_dagster.report.comment import comment_page
from dpone_impact_dagster.report.html import as_html
from dpone_impact_dagster.report.page import Notes, Page
from dpone_impact_dagster.report.review import harm, notes, plan_page, ruling, verdict_page
from dpone_impact_dagster.report.terminal import as_text


class _Reviewed(NamedTuple):
    exit_code: int
    document: object
    page: Page
    comment: Page


def review(
    base: Annotated[
        str | None,
        Option(metavar="REF", help="The branch to merge into; in CI, the pull request's."),
    ] = None,
    dbt_base: flag.DbtBase = None,
    dbt_head: flag.DbtHead = None,
    gated: Annotated[
        bool, Option("--gate", help="Also exit 2 until each change is approved.")
    ] = False,
    approvals: flag.Approvals = None,
    comment: Annotated[
        bool, Option("--comment", help="Write one comment on the pull request, or update it.")
    ] = False,
    reviews: Annotated[
        bool, Option("--reviews", help="Count the pull request's GitHub reviews as decisions.")
    ] = False,
    pages: Annotated[
        Path | None, Option(metavar="DIR", help="Write an HTML page for each change there.")
    ] = None,
    environment: flag.Environment = None,
    format: flag.As = Format.TEXT,
    output: flag.OutputFile = None,
) -> None:
    """Review every migration, contract and dbt model that this branch changes."""
    with Output(format, output) as out:
        gate = gate_near(None, environment)
        if not (dbt_base or gate.project.declared) or (dbt_head and not dbt_base):
            raise InputError("Pass --dbt-base, or run inside a project that has migrations.")
        refuse_to_overwrite(output, dbt_base, dbt_head, gate.project.file, *approvals or ())
        found, pull = [], _pull_reviews() if reviews else None
        for name, read in _changes(gate, base, dbt_base, dbt_head):
            try:
                proposal = read()
                if not proposal.dbt or proposal.changes or proposal.migration.warnings:
                    uncounted = gate.count_reviews(proposal, pull) if pull else []
                    found.append(
                        _reviewed(gate, proposal, gated, approvals or [], pages, uncounted)
                    )
            except ImpactError as error:
                found.append(_unreviewed(name, error))
        text = branch_comment([one.comment for one in found])
        if format == Format.JSON:
            out.write(as_json({"command": "review", "changes": [one.document for one in found]}))
        elif format == Format.MD:
            out.write(text)
        else:
            shown = [one.page for one in found] or [overview([])]
            out.write("\n".join(as_text(page, ruled=format == Format.TABLE) for page in shown))
        if comment:
            _comment(gate, text, is_news=bool(found))
    codes = {one.exit_code for one in found}
    raise typer.Exit(1 if 1 in codes else max(codes, default=0))


def _changes(
    gate: Gate, base: str | None, dbt_base: Path | None, dbt_head: Path | None
) -> Iterator[tuple[str, Callable[[], Proposal]]]:
    """Each by itself, as it will be applied, so that an approval given now counts then."""
    for file in changed_on_branch(gate.project, base):
        yield file.name, partial(gate.proposals.read, file)
    if dbt_base:
        yield DBT_MODELS, partial(gate.dbt.between, dbt_base, dbt_head, hints(None))


def _reviewed(
    gate: Gate,
    proposal: Proposal,
    gated: bool,
    approvals: list[Path],
    pages: Path | None,
    uncounted: list[Finding],
) -> _Reviewed:
    made = gate.review(proposal, approvals) if gated else gate.plan(proposal)
    plan, verdict = made.plan, made.verdict
    if made.unrecorded:
        say(f"Not recorded. {made.unrecorded.message}")
    choices = gate.briefings.choices(proposal, plan)
    if gated and verdict.status != "blocked":
        choices = replace(choices, save="", approve="", approve_link="")
    briefing = gate.briefings.of(proposal, plan, choices)
    if pages:
        save(pages / f"{quote(proposal.name, safe=' +')}.html", as_html(plan, verdict, briefing))
    if gated:
        page = verdict_page(plan, verdict, choices.lines())
        page = replace(page, headline=f"{plan.migration}: {ruling(verdict)}; {harm(plan)}")
    else:
        page = plan_page(plan, choices.lines())
    page = replace(page, blocks=[notes("Reviews", uncounted, "warning"), *page.blocks])
    is_blocked = (verdict.status if gated else plan.status) == "blocked"
    document = gate_document(plan, verdict) if gated else plan
    return _Reviewed(2 if is_blocked else 0, document, page, comment_page(page, plan, briefing))


def _pull_reviews() -> PullReviews:
    if not (request := PullRequest.of_this_job()):
        raise InputError("--reviews works in a job of GitHub Actions for a pull request.")
    return request.reviews()


def _unreviewed(name: str, error: ImpactError) -> _Reviewed:
    """It has its place in the comment, or an earlier push's good news would stand for it."""
    headline = f"{name} could not be reviewed, so who is impacted is not known"
    page = Page(headline, "bad", blocks=[Notes("Why", [str(error)], "bad")])
    findings = {"blockers": error.findings, "warnings": []}
    document = {
        "migration": name,
        "status": "error",
        "blockers": [error.code],
        "findings": findings,
    }
    return _Reviewed(error.exit_code, document, page, page)


def _comment(gate: Gate, text: str, *, is_news: bool) -> None:
    subject = f"{gate.project.root.name}/{gate.project.environment}"
    try:
        keep_comment(text, subject, is_news=is_news)
    except ApiError as error:
        if error.status != 403:
            raise
        say(f"No comment was written. {error} A pull request from a fork has a read-only token.")
