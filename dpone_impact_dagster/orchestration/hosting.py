"""Where Dagster is running, as its environment says."""

import os
import warnings

from dpone_impact_dagster.project.project import Project

ONLY_PLANS = (
    "This is a branch deployment. Its code is not merged, and it may hold production's "
    "connections, so it only plans. Merge the branch, and do this in the full deployment."
)


def is_branch_deployment() -> bool:
    said = os.environ.get("DAGSTER_CLOUD_IS_BRANCH_DEPLOYMENT", "")
    return said.strip().lower() not in ("", "0", "false")


def is_dagster_plus() -> bool:
    return bool(os.environ.get("DAGSTER_CLOUD_DEPLOYMENT_NAME"))


def warn_of_a_local_store(project: Project) -> None:
    """A path that somebody chose may be a shared volume. The default never is."""
    on_kubernetes = "KUBERNETES_SERVICE_HOST" in os.environ
    if project.settings.evidence or project.config.evidence:
        return
    if is_dagster_plus() or on_kubernetes:
        warnings.warn(
            f"The evidence store is the local folder {project.store.location}. On "
            f"{'Dagster+' if is_dagster_plus() else 'Kubernetes'} each run has a disk of its own, "
            f"so plans, approvals and rejections will be lost. Set `evidence` in {project.file} "
            "to an object store, such as s3://bucket/impact, or to a shared volume.",
            stacklevel=3,
        )
