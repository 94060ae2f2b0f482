"""The `approval` asset, and the jobs that reject, revoke and acknowledge."""

from collections.abc import Iterator, Sequence

import dagster as dg

from dpone_impact_dagster.gate import Proposal, Seen, Terms
from dpone_impact_dagster.impact.decisions import Approval, ResponseKind
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.findings import sentences
from dpone_impact_dagster.model.times import spoken
from dpone_impact_dagster.orchestration import metadata
from dpone_impact_dagster.orchestration.assets.review import reviewed
from dpone_impact_dagster.orchestration.deciders import decider, proof
from dpone_impact_dagster.orchestration.deployment import (
    Deployment,
    failure,
    proposal_of,
)
from dpone_impact_dagster.orchestration.instance import DIGESTS, step_gate
from dpone_impact_dagster.report.links import OBJECTION_PRIORITY, brief

# A run with this tag materializes approvals that exist already, or that policy grants.
ADOPT_TAG = "dpone-impact/adopt"


class Decision(dg.Config):
    approved_by: str
    impact_plan_id: str
    pack_id: str | None = None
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
    @deployment.asset("approval", after="gate_verdict")
    def approval(
        context: dg.AssetExecutionContext, config: ApprovalConfig
    ) -> Iterator[dg.MaterializeResult[None]]:
        """A person's approval of one exact plan. Use the link on gate_verdict."""
        with step_gate(deployment, context, proof=proof() if config.decision else None) as gate:
            proposal, approvals = proposal_of(context, gate), []
            if config.decision:
                by = decider(context, proposal.policy, config.decision.approved_by)
                given, review = gate.approve(proposal, *_translated(config.decision, by, proposal))
                if review.unrecorded:
                    raise failure(review.unrecorded.message)
                approvals = [given]
            elif ADOPT_TAG in context.run.tags:
                review = reviewed(context, deployment, gate, proposal)
                approvals = gate.adopt(review)
            else:
                launchpad = deployment.launchpad(context, gate.project.dagster_url)
                link = launchpad.approve(gate.details(proposal, None).plan)
                context.log.info(f"Nothing was approved. To approve, open {link}")
        if approvals:
            yield dg.MaterializeResult(metadata=_described(review.plan, approvals))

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
    kind: ResponseKind,
    description: str,
) -> dg.JobDefinition:
    @dg.op(
        name=deployment.op_name(verb),
        required_resource_keys=deployment.resource_keys,
        out=dg.Out(dg.Nothing),
    )
    def respond(context: dg.OpExecutionContext, config: ResponseConfig) -> None:
        with step_gate(deployment, context, proof=proof()) as gate:
            proposal = proposal_of(context, gate)
            by = decider(context, proposal.policy, config.by)
            seen = _whole(config.pack_id, proposal)
            response, doubts = gate.respond(proposal, kind, by, config.reason, seen)
        if doubts:
            raise failure(sentences(doubts))
        facts = {f"{kind}_by": by, "reason": response.reason}
        context.log_event(
            dg.AssetObservation(deployment.key("approval"), partition=proposal.name, metadata=facts)
        )

    @dg.job(
        name=deployment.name(f"{verb}_job"),
        description=description,
        partitions_def=deployment.partitions,
        executor_def=dg.in_process_executor,
        tags={"dagster/priority": OBJECTION_PRIORITY},
    )
    def job() -> None:
        respond()

    return job


def _whole(pack_id: str | None, proposal: Proposal) -> str | None:
    return proposal.pack_id if pack_id == brief(proposal.pack_id) else pack_id


def _translated(decision: Decision, by: str, proposal: Proposal) -> tuple[Terms, Seen]:
    terms = Terms(
        by=by,
        risks=tuple(decision.risks or ()),
        expires=decision.expires,
        through_phase=decision.through_phase,
        not_before=decision.not_before,
        accept_loss=tuple(decision.accept_loss or ()),
        emergency=decision.emergency,
        reason=decision.reason,
    )
    return terms, Seen(plan_id=decision.impact_plan_id, pack_id=_whole(decision.pack_id, proposal))


def _described(plan: Plan, approvals: Sequence[Approval]) -> metadata.Metadata:
    risks = dict.fromkeys(risk for approval in approvals for risk in approval.approved_risks)
    return {
        "approved_by": ", ".join(approval.approved_by for approval in approvals),
        "approved_risks": ", ".join(risks) or "none",
        "expires_at": spoken(min(approval.expires_at for approval in approvals)),
        **metadata.ids(plan),
        DIGESTS: " ".join(approval.digest for approval in approvals),
    }
