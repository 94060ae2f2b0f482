import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.contracts.inbox import listening

os.environ.update(
    DAGSTER_DISABLE_TELEMETRY="1", DBT_SEND_ANONYMOUS_USAGE_STATS="false", DO_NOT_TRACK="1"
)
# With Dagster and dbt loaded, the collector's default pace takes a tenth of the suite's time.
gc.set_threshold(50_000)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The tests that start Dagster go first, so that no worker is left with them at the end."""
    items.sort(key=lambda item: item.path.parent.name not in ("demo", "orchestration"))


@pytest.fixture
def shop(tmp_path):
    from tests.shop import Shop

    return Shop(tmp_path / "a shop")


@pytest.fixture
def inbox(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with listening() as server:
        yield server
