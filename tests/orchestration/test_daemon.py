import os
import sys
from pathlib import Path

from tests import packs
from tests.engines import new_clickhouse
from tests.processes import eventually, running
from tests.shop import Shop, write

WORKSPACE = Path(__file__).parents[2] / "workspace.yaml"


def test_the_real_daemon_applies_a_rebuild(tmp_path):
    shop = Shop(tmp_path / "shop", new_clickhouse(tmp_path))
    rows = "INSERT INTO shop.orders (id, customer_id) SELECT number, 3 - number FROM numbers(3)"
    shop.db.run(*packs.setup_sql(), rows)
    packs.write_pack(shop.root / "migrations/orders.json", packs.shadow_pack())
    shop.approve("orders", "--output", "approvals/orders.yaml")
    home = write(tmp_path / "home/dagster.yaml", {"telemetry": {"enabled": False}}).parent
    variables = {"DAGSTER_HOME": str(home), "DPONE_IMPACT_PROJECT": str(shop.root)}
    command = [Path(sys.executable).with_name("dagster-daemon"), "run", "-w", WORKSPACE]
    with running(command, log := tmp_path / "daemon.log", env=os.environ | variables):
        applied = eventually(lambda: shop.gate().history.latest("orders", ["applied"]), log)
    assert applied.run_id
    tables = "SELECT sorting_key, total_rows FROM system.tables WHERE database = 'shop'"
    assert shop.db.rows(tables) == [("customer_id, id", 3)]
