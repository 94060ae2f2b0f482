import pytest

from tests.orchestration.locations import located


@pytest.fixture
def dagster(shop):
    with located(shop) as stepper:
        yield stepper
