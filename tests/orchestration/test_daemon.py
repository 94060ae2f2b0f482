import os
import shutil
import sys
from pathlib import Path

from dpone_impact_dagster.changes import read_migration
from tests.engines import new_clickhouse
from tests.needs import SHARED, needs_shared
from tests.processes import eventually, running
from tests.shop import Shop, write

WORKSPACE = Path(__file__).parents[2] / "workspace.yaml"


@needs_shared
def test_the_real_daemon_applies_a_pack_that_dpone_wrote(tmp_path):
    case = SHARED / "packs/14_order_by_shadow"
    shop = Shop(tmp_path / "shop", new_clickhouse(tmp_path))
    setup = read_migration(case / "setup.sql", "clickhouse").phases[0].operations
    shop.db.run(*(statement.sql for statement in setup))
    shutil.copyfile(case / "pack.json", shop.root / "migrations/orders.json")
    shop.configure(manifests=[str(case / "manifest.yaml")])
    shop.approve("orders", "--output", "approvals/orders.yaml")
    home = write(tmp_path / "home/dagster.yaml", {"telemetry": {"enabled": False}}).parent
    variables = {"DAGSTER_HOME": str(home), "DPONE_IMPACT_PROJECT": str(shop.root)}
    command = [Path(sys.executable).with_name("dagster-daemon"), "run", "-w", WORKSPACE]
    with running(command, log := tmp_path / "daemon.log", env=os.environ | variables):
        applied = eventually(lambda: shop.gate().history.latest("orders", ["applied"]), log)
    assert applied.run_id
    tables = "SELECT sorting_key, total_rows FROM system.tables WHERE database = 'analytics'"
    assert shop.db.rows(tables) == [("customer_id, order_id", 3)]
