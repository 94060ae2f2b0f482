"""`approve`, `reject`, `revoke` and `acknowledge`."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import yaml
from typer import Option

from dpone_impact_dagster.cli import options as flag
from dpone_impact_dagster.cli.options import Format
from dpone_impact_dagster.cli.output import Output, as_json, refuse_to_overwrite, save
from dpone_impact_dagster.cli.setting import hints, if_writable, opened
from dpone_impact_dagster.gate.decisions import (
    Terms,
    draft_approval,
    has_decided,
    keep_approval,
    require_seen,
    respond,
)
from dpone_impact_dagster.gate.notices import announce
from dpone_impact_dagster.gate.plan_files import read_handed
from dpone_impact_dagster.gate.plans import plan_of, publish
from dpone_impact_dagster.gate.verdicts import verdict_on
from dpone_impact_dagster.model.errors import InputError, Refusal
from dpone_impact_dagster.report.page import Notes, Page
from dpone_impact_dagster.report.review import verdict_page


def approve(
    by: flag.By,
    migration: flag.Named = None,
    pack: flag.Pack = None,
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
        handed = read_handed(impact) if impact else None
        environment = environment or (handed.plan.environment if handed and handed.plan else None)
        known = hints(manifest, engine, handed=handed)
        bench, proposal = opened(flag.the_migration(migration, pack), environment, known, output)
        if not (bench.project.declared or (handed and output)):
            raise InputError("Outside a project, approve needs --impact and --output.")
        refuse_to_overwrite(output, impact, sign)
        plan = plan_of(bench, proposal)
        if handed and (mismatch := handed.mismatch(plan)):
            raise Refusal(mismatch[0].message, code=mismatch[0].code)
        if not handed:
            seen = bench.history.latest_plan(proposal.name)
            if seen is None:
                raise Refusal(
                    f"Review {proposal.name} first: run `dpone-impact plan`.",
                    code="schema_impact.not_reviewed",
                )
            require_seen(bench, plan, seen.pack_id, seen.impact_plan_id)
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
        approval = draft_approval(bench, proposal, plan, terms)
        document = approval.document()
        if output:
            is_json = output.suffix.lower() == ".json"
            save(output, as_json(document) if is_json else _as_yaml(document))
        with if_writable() if output else nullcontext():
            publish(bench, proposal, plan)
            keep_approval(bench, proposal.name, approval)
            if emergency:
                announce(bench, proposal, plan, "emergency", f"{by}: {reason}")

        def page() -> Page:
            verdict = verdict_on(
                bench,
                proposal,
                plan,
                approval_files=[output] if output and output.is_file() else [],
            )
            standing = verdict_page(
                plan, verdict, [f"The approval is in {output}."] if output else []
            )
            return msgspec.structs.replace(
                standing, headline=f"Approved by {by}. {standing.headline}"
            )

        out.show(document, page)


def _responder(
    kind: Literal["rejected", "revoked", "acknowledged"], name: str, summary: str
) -> Callable[..., None]:
    def command(
        by: flag.By,
        migration: flag.Named = None,
        pack: flag.Pack = None,
        reason: flag.Reason = "",
        impact: flag.Impact = None,
        manifest: flag.Manifest = None,
        engine: flag.Engine = None,
        environment: flag.Environment = None,
        format: flag.As = Format.TEXT,
        output: flag.OutputFile = None,
    ) -> None:
        with Output(format, output) as out:
            handed = read_handed(impact) if impact else None
            environment = environment or (
                handed.plan.environment if handed and handed.plan else None
            )
            known = hints(manifest, engine, handed=handed)
            bench, proposal = opened(
                flag.the_migration(migration, pack), environment, known, output
            )
            refuse_to_overwrite(output, impact)
            notes = []
            if kind == "revoked" and not has_decided(bench, proposal.pack_id, by):
                notes.append(
                    f"No decision by {by} is on record, and revoking withdraws only one's own. "
                    "To stop the migration whoever approved it, reject it."
                )
            response = respond(bench, proposal, kind, by, reason)
            document = {
                "command": name,
                "status": kind,
                "migration": proposal.name,
                **msgspec.to_builtins(response),
                "notes": notes,
            }
            facts = [("pack_id", proposal.pack_id), ("Recorded in", bench.project.store.location)]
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


def _as_yaml(document: object) -> str:
    builtins = msgspec.json.decode(msgspec.json.encode(document))
    return yaml.safe_dump(builtins, sort_keys=False, allow_unicode=True, width=1000)
