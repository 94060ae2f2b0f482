"""The dbt manifest in force, and a resource that holds back the models which differ from it."""

from dataclasses import dataclass

import dagster as dg

from dpone_impact_dagster.gate import Gate
from dpone_impact_dagster.model.errors import ImpactError
from dpone_impact_dagster.orchestration.deployment import Deployment
from dpone_impact_dagster.orchestration.hosting import is_branch_deployment


@dataclass(frozen=True)
class DbtHold:
    deployment: Deployment

    def arguments(self) -> list[str]:
        """To add to `dbt build`. There are none while no change waits."""
        # A branch deployment is there to try the changed models out.
        held = [] if is_branch_deployment() else Gate(self.deployment.project()).dbt.held()
        if held:
            dg.get_dagster_logger().warning(f"Held until dbt.models is applied: {' '.join(held)}")
        return ["--exclude", " ".join(held)] if held else []


def note_first_manifest(gate: Gate, tick: dg.SensorEvaluationContext) -> None:
    try:
        if not is_branch_deployment():
            gate.dbt.put_first_in_force()
    except ImpactError as error:
        # The migrations must still be planned, and each plan says what is wrong with the manifest.
        tick.log.error(f"No dbt manifest is in force yet. {error}")


def hold_resources(deployment: Deployment) -> dict[str, dg.ResourceDefinition]:
    hold = dg.ResourceDefinition.hardcoded_resource(DbtHold(deployment))
    return {deployment.name("dbt_hold"): hold}
