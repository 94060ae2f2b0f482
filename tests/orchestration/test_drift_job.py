import dagster as dg

from tests.orchestration.locations import located
from tests.shop import DROP_AMOUNT

LOCATION = """
@dg.asset(key=["shop", "orders"])
def orders(): ...

@dg.asset(deps=[orders])
def report(): ...

load = dg.define_asset_job("load", [orders, report], executor_def=dg.in_process_executor)
own = dg.Definitions(assets=[orders, report], jobs=[load])
defs = dg.Definitions.merge(own, build_definitions(HERE, own_assets=[orders, report]))
"""


def test_drift_fails_the_sources_check_which_holds_what_is_downstream(shop):
    def verdicts(run):
        events = dagster.instance.all_logs(run.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
        checks = [event.dagster_event.event_specific_data for event in events]
        return [check.passed for check in checks if check.check_name == "drift"]

    with located(shop, LOCATION) as dagster:
        assert dagster.repository.get_schedule_def("drift_schedule").job_name == "drift_job"
        assert verdicts(dagster.run("drift_job")) == [True]
        shop.db.run(DROP_AMOUNT)
        assert verdicts(dagster.run("drift_job")) == [False]
        assert not dagster.run("load").is_success
        assert dagster.instance.get_latest_materialization_event(dg.AssetKey("report")) is None
        shop.cli("drift", "--accept", "--by", "ana")
        assert dagster.run("load").is_success
