"""`approve`, `reject`, `revoke` and `acknowledge`."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
import typer
import yaml
from msgspec.structs import replace
from typer import Option

from dpone_impact_dagster.cli import options as flag
from dpone_impact_dagster.cli.opening import Asked, hints, opened
from dpone_impact_dagster.cli.options import Format
from dpone_impact_dagster.cli.output import (
    Output,
    as_json,
    at_terminal,
    refuse_to_overwrite,
    save,
    say,
    show_on_stderr,
)
from dpone_impact_dagster.gate import Gate, HandedPlan, Proposal, Seen, Terms, read_handed
from dpone_impact_dagster.impact.decisions import Approval, ResponseKind, parse_approval
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.policy import same_person
from dpone_impact_dagster.model.documents import read_document
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.report.page import Notes, Page
from dpone_impact_dagster.report.review import plan_page, verdict_page


def approve(
    by: flag.By,
    migration: flag.Named = None,
    pack: flag.Pack = None,
    rollback: flag.Rollback = False,
    dbt_base: flag.DbtBase = None,
    dbt_head: flag.DbtHead = None,
    plan_id: Annotated[
        str | None,
        Option(metavar="ID", help="Approve only this plan; 12 digits of its id will do."),
    ] = None,
    impact: flag.Impact = None,
    risks: Annotated[
        list[str] | None,
        Option("--risk", metavar="RISK", help="By default, all that are required."),
    ] = None,
    expires: Annotated[
        str | None, Option(metavar="WHEN", help="A duration or a time; 7d by default.")
    ] = None,
    not_before: Annotated[
        str | None, Option(metavar="WHEN", help="It counts only from then.")
    ] = None,
    through_phase: Annotated[
        str | None, Option(metavar="PHASE", help="Apply stops after this phase.")
    ] = None,
    accept_loss: Annotated[
        list[str] | None, Option(metavar="SCHEMA.TABLE.COLUMN", help="Let a cast change values.")
    ] = None,
    emergency: Annotated[
        bool, Option("--emergency", help="For one hour, without the owners.")
    ] = False,
    reason: flag.Reason = "",
    sign: Annotated[Path | None, Option(metavar="KEY", help="Sign with this SSH key.")] = None,
    manifest: flag.Manifest = None,
    engine: flag.Engine = None,
    environment: flag.Environment = None,
    format: flag.As = Format.TEXT,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="Write the approval: YAML, or JSON by name.")
    ] = None,
) -> None:
    """Approve the plan that you reviewed, and no other."""
    with Output(format) as out:
        name = Asked(migration, pack, dbt_base, dbt_head, rollback)
        gate, proposal, handed = _opened(name, impact, environment, manifest, engine, output)
        if not (gate.project.declared or ((handed or (rollback and plan_id)) and output)):
            raise InputError("Outside a project, approve needs --impact and --output.")
        refuse_to_overwrite(output, sign)
        terms = Terms(
            by=by,
            risks=tuple(risks or ()),
            expires=expires,
            through_phase=through_phase,
            not_before=not_before,
            accept_loss=tuple(accept_loss or ()),
            emergency=emergency,
            reason=reason,
            key=sign,
        )
        seen = Seen(plan_file=handed, plan_id=plan_id, confirm=_confirm if at_terminal() else None)
        approval, review = gate.approve(
            proposal, terms, seen, partial(_save, output) if output else None
        )
        if review.unrecorded:
            say(f"Not recorded. {review.unrecorded.message}")
        page = verdict_page(
            review.plan, review.verdict, [f"The approval is in {output}."] if output else []
        )
        out.show(
            approval.document(),
            lambda: replace(page, headline=f"Approved by {by}. {page.headline}"),
        )


def _responder(kind: ResponseKind, name: str, summary: str) -> Callable[..., None]:
    def command(
        by: flag.By,
        migration: flag.Named = None,
        pack: flag.Pack = None,
        rollback: flag.Rollback = False,
        dbt_base: flag.DbtBase = None,
        dbt_head: flag.DbtHead = None,
        reason: flag.Reason = "",
        impact: flag.Impact = None,
        manifest: flag.Manifest = None,
        engine: flag.Engine = None,
        environment: flag.Environment = None,
        format: flag.As = Format.TEXT,
        output: flag.OutputFile = None,
    ) -> None:
        with Output(format, output) as out:
            given = Asked(migration, pack, dbt_base, dbt_head, rollback)
            gate, proposal, _ = _opened(given, impact, environment, manifest, engine, output)
            response, doubts = gate.respond(proposal, kind, by, reason)
            notes = [doubt.message for doubt in doubts]
            document = {
                "command": name,
                "status": kind,
                "migration": proposal.name,
                **msgspec.to_builtins(response),
                "notes": notes,
            }
            facts = [("pack_id", proposal.pack_id), ("Recorded in", gate.project.store.location)]
            headline = f"{proposal.name}: {kind} by {response.by}"
            out.show(
                document, lambda: Page(headline, "plain", facts, [Notes("Notes", notes, "warning")])
            )

    command.__name__, command.__doc__ = name, summary
    return command


reject = _responder(
    "rejected", "reject", "Block a migration until you approve or revoke, or its SQL changes."
)
revoke = _responder("revoked", "revoke", "Withdraw your approval or your rejection.")
acknowledge = _responder(
    "acknowledged", "acknowledge", "Confirm a deprecation notice, or review an emergency approval."
)


def _opened(
    migration: Asked,
    impact: Path | None,
    environment: str | None,
    manifest: Path | None,
    engine: str | None,
    output: Path | None,
) -> tuple[Gate, Proposal, HandedPlan | None]:
    handed = read_handed(impact) if impact else None
    if handed and handed.plan:
        environment = environment or handed.plan.environment
    refuse_to_overwrite(output, impact)
    return *opened(migration, environment, hints(manifest, engine, handed=handed), output), handed


def _confirm(plan: Plan) -> bool:
    show_on_stderr(plan_page(plan))
    return typer.confirm(f"Approve this plan, {short(plan.impact_plan_id)}?", err=True)


def _approval_in(file: Path) -> Approval | None:
    try:
        return parse_approval(read_document(file), file) if file.is_file() else None
    except InputError:
        return None


def _save(file: Path, approval: Approval) -> Path:
    other = _approval_in(file)
    if other and not same_person(other.approved_by, approval.approved_by):
        say(f"This replaces the approval by {other.approved_by} in {file}. Each needs a file.")
    text = as_json(approval.document())
    if file.suffix.lower() != ".json":
        text = yaml.safe_dump(json.loads(text), sort_keys=False, allow_unicode=True, width=1000)
    save(file, text)
    return file
