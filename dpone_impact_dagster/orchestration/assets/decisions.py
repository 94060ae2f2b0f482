"""The `approval` asset, and the jobs that reject, revoke and acknowledge."""

from collections.abc import Iterator, Sequence
from typing import Literal

import dagster as dg

from dpone_impact_dagster.gate import decisions as deciding
from dpone_impact_dagster.gate.notices import announce
from dpone_impact_dagster.gate.proposals import Proposal
from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.gate.verdicts import verdict_on
from dpone_impact_dagster.impact.decisions import Approval
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.times import spoken
from dpone_impact_dagster.orchestration import metadata
from dpone_impact_dagster.orchestration.assets.review import Result, published_plan
from dpone_impact_dagster.orchestration.deployment import Deployment, Step, failure, proposal_of
from dpone_impact_dagster.orchestration.materialized import DIGESTS

# A run with this tag materializes approvals that exist already, or that policy grants.
ADOPT_TAG = "dpone-impact/adopt"


class Decision(dg.Config):
    approved_by: str
    pack_id: str
    impact_plan_id: str
    risks: list[str] | None = None
    expires: str | None = None
    through_phase: str | None = None
    not_before: str | None = None
    accept_loss: list[str] | None = None
    emergency: bool = False
    reason: str | None = None


class ApprovalConfig(dg.Config):
    decision: Decision | None = None


class ResponseConfig(dg.Config):
    by: str
    pack_id: str
    reason: str = ""


def approval_asset(deployment: Deployment) -> dg.AssetsDefinition:
    @deployment.asset("approval", after=["gate_verdict"], output_required=False)
    def approval(context: dg.AssetExecutionContext, config: ApprovalConfig) -> Iterator[Result]:
        """A person's approval of one exact plan. Use the link on gate_verdict."""
        with deployment.working(context) as bench:
            proposal = proposal_of(context, bench)
            plan = published_plan(context, deployment, bench, proposal)
            if config.decision:
                _require_a_person(context)
                approvals = [_decided(bench, proposal, plan, config.decision)]
            elif ADOPT_TAG in context.run.tags:
                shown = deployment.materialized(context.instance).of(proposal.name)
                approvals = [a for a in _adoptable(bench, proposal, plan) if a.digest not in shown]
            else:
                link = deployment.launchpad(context, bench.project.dagster_url).approve(plan)
                context.log.info(f"Nothing was approved. To approve, open {link}")
                return
            for one in approvals:
                deciding.keep_approval(bench, proposal.name, one)
                if one.emergency:
                    announce(bench, proposal, plan, "emergency", f"{one.approved_by}: {one.reason}")
        if approvals:
            yield dg.MaterializeResult(metadata=_described(plan, approvals))

    return approval


def response_jobs(deployment: Deployment) -> list[dg.JobDefinition]:
    return [
        _response_job(deployment, "reject", "rejected", "Block a migration, with a reason."),
        _response_job(deployment, "revoke", "revoked", "Withdraw your approval or rejection."),
        _response_job(
            deployment, "acknowledge", "acknowledged", "Say that you have seen a notice."
        ),
    ]


def _response_job(
    deployment: Deployment,
    verb: str,
    kind: Literal["rejected", "revoked", "acknowledged"],
    description: str,
) -> dg.JobDefinition:
    @dg.op(
        name=deployment.op_name(verb),
        required_resource_keys=deployment.resource_keys,
        out=dg.Out(dg.Nothing),
    )
    def respond(context: dg.OpExecutionContext, config: ResponseConfig) -> None:
        _require_a_person(context)
        with deployment.working(context) as bench:
            proposal = proposal_of(context, bench)
            if config.pack_id != proposal.pack_id:
                raise failure(f"{proposal.name} has been edited. Use the link on its new verdict.")
            if kind == "revoked" and not deciding.has_decided(bench, proposal.pack_id, config.by):
                raise failure(f"{config.by} has no decision on {proposal.name} to revoke.")
            deciding.respond(bench, proposal, kind, config.by, config.reason)
        facts = {f"{kind}_by": config.by, "reason": config.reason}
        context.log_event(
            dg.AssetObservation(deployment.key("approval"), partition=proposal.name, metadata=facts)
        )

    @dg.job(
        name=deployment.name(f"{verb}_job"),
        description=description,
        partitions_def=deployment.partitions,
        executor_def=dg.in_process_executor,
    )
    def job() -> None:
        respond()

    return job


def _require_a_person(step: Step) -> None:
    if "dagster/backfill" in step.run.tags or step.run.parent_run_id:
        raise failure(
            "A backfill or a re-execution would repeat a decision that nobody has just made. "
            "Launch a new run from the link on gate_verdict."
        )


def _decided(bench: Workbench, proposal: Proposal, plan: Plan, decision: Decision) -> Approval:
    if (stage := bench.stage(proposal)).finished:
        raise failure(f"{proposal.name} is {stage}, so there is nothing to approve.")
    deciding.require_seen(bench, plan, decision.pack_id, decision.impact_plan_id)
    terms = deciding.Terms(
        by=decision.approved_by,
        risks=tuple(decision.risks or ()),
        expires=decision.expires,
        through_phase=decision.through_phase,
        not_before=decision.not_before,
        accept_loss=tuple(decision.accept_loss or ()),
        emergency=decision.emergency,
        reason=decision.reason,
    )
    return deciding.draft_approval(bench, proposal, plan, terms)


def _adoptable(bench: Workbench, proposal: Proposal, plan: Plan) -> Sequence[Approval]:
    verdict = verdict_on(bench, proposal, plan)
    if deciding.deserves_automatic_approval(bench, proposal, plan, verdict):
        return [deciding.automatic_approval(bench, plan)]
    return verdict.approvals


def _described(plan: Plan, approvals: Sequence[Approval]) -> metadata.Metadata:
    risks = dict.fromkeys(risk for approval in approvals for risk in approval.approved_risks)
    return {
        "approved_by": ", ".join(approval.approved_by for approval in approvals),
        "approved_risks": ", ".join(risks) or "none",
        "expires_at": spoken(min(approval.expires_at for approval in approvals)),
        **metadata.ids(plan),
        DIGESTS: " ".join(approval.digest for approval in approvals),
    }
