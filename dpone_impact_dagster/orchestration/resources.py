"""A target's connection as a Dagster resource."""

import dagster as dg

from dpone_impact_dagster.model.variables import escape_variables


class TargetResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """Replaces the connection that `impact.yaml` gives a target. Any field takes `dg.EnvVar`."""

    url: str | None = None
    path: str | None = None
    host: str | None = None
    port: int | None = None
    http_port: int | None = None
    database: str | None = None
    user: str | None = None
    password: str | None = None
    secure: bool | None = None
    ca_cert: str | None = None
    sslmode: str | None = None
    connect_timeout: str | None = None
    lock_timeout: str | None = None
    lock_retry_timeout: str | None = None
    statement_timeout: str | None = None
    replicated_host: str | None = None


def connection_in(resource: TargetResource) -> dict[str, object]:
    """Dagster has read the environment already, so `${` in a value is only text."""
    values = {name: getattr(resource, name) for name in TargetResource.model_fields}
    return {
        name: escape_variables(value) if isinstance(value, str) else value
        for name, value in values.items()
        if value is not None
    }
