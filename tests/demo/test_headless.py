import subprocess
import sys

from tests.engines import Database
from tests.shop import cli


def test_the_story_ends_with_both_databases_changed(tmp_path):
    shop = tmp_path / "a new shop"
    command = [sys.executable, "-m", "dpone_impact_dagster.cli", "demo", shop, "--headless"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "finance.daily_margin" in done.stdout
    warehouse = Database({"type": "duckdb", "path": "data/warehouse.duckdb"}, shop)
    analytics = Database({"type": "clickhouse", "path": "data/clickhouse"}, shop)
    assert "landed_cost" in warehouse.columns("raw.order_items")
    tables = "SELECT name, sorting_key, total_rows FROM system.tables WHERE database = 'analytics'"
    assert analytics.rows(tables) == [("orders", "customer_id, order_id", 300)]


def test_a_folder_with_somebodys_files_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", {})
    (tmp_path / "impact.yaml").write_text("mine")
    assert "is not empty" in cli("demo", ".", "--headless", cwd=tmp_path).err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
