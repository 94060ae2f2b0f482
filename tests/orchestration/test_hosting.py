import warnings

import dagster as dg
import pytest

from dpone_impact_dagster import TargetResource, build_definitions
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.orchestration.resources import connection_in
from dpone_impact_dagster.targets import connection_from
from tests.orchestration.locations import located
from tests.shop import COLUMNS, DROP_NOTE


def started(shop, **options):
    repository = build_definitions(shop.root, **options).get_repository_def()
    every = (*repository.sensor_defs, *repository.schedule_defs)
    return {one.name for one in every if one.default_status.value == "RUNNING"}


def test_a_branch_deployment_plans_and_leaves_the_store_and_the_target_alone(shop, monkeypatch):
    shop.migration("drop", DROP_NOTE)
    shop.approve("drop")
    stored = set((shop.root / ".dpone-impact").rglob("*"))
    monkeypatch.setenv("DAGSTER_CLOUD_IS_BRANCH_DEPLOYMENT", "1")
    assert started(shop) == {"migration_sensor"}
    with located(shop) as dagster:
        assert [(run.job_name, run.is_success) for run in dagster.settle()] == [("plan_job", True)]
        assert dagster.shown("gate_verdict", "drop")["verdict"] == "allowed"
        assert dagster.tick("release_sensor") == []
        assert "branch deployment" in dagster.error_of(dagster.run("apply_job", "drop"))
    assert shop.columns() == COLUMNS
    assert set((shop.root / ".dpone-impact").rglob("*")) == stored


def test_default_status_decides_how_sensors_and_schedules_start(shop):
    assert {"release_sensor", "observe_schedule"} <= started(shop)
    assert started(shop, default_status=dg.DefaultSensorStatus.STOPPED) == set()
    assert started(shop, default_status="stopped") == set()
    with pytest.raises(InputError, match="RUNNING or STOPPED"):
        started(shop, default_status="off")


@pytest.mark.parametrize("variable", ["KUBERNETES_SERVICE_HOST", "DAGSTER_CLOUD_DEPLOYMENT_NAME"])
def test_the_default_store_is_warned_of_where_disks_do_not_last(shop, monkeypatch, variable):
    monkeypatch.setenv(variable, "set")
    with pytest.warns(UserWarning, match="Set `evidence`"):
        build_definitions(shop.root)
    shop.configure(evidence="shared/evidence")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "The evidence store")
        build_definitions(shop.root)


def test_a_resource_takes_a_url_and_the_wait_for_a_lock(tmp_path):
    resource = TargetResource(url="postgresql://ana:pw@db:5433/shop", lock_retry_timeout="5m")
    connection = connection_from(connection_in(resource), tmp_path, "the resource")
    assert (connection.host, connection.port, connection.lock_retry_timeout) == ("db", 5433, 300)
