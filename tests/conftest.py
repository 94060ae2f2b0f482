import os

import pytest
from hypothesis import HealthCheck, settings

os.environ.update(
    DAGSTER_DISABLE_TELEMETRY="1", DBT_SEND_ANONYMOUS_USAGE_STATS="false", DO_NOT_TRACK="1"
)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def shop(tmp_path):
    from tests.shop import Shop

    return Shop(tmp_path / "a shop")
