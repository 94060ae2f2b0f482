"""A seeded part of benchmarks/crash.py."""

import random

import pytest

from tests.apply.crashes import SCENARIOS, Crashes
from tests.engines import ENGINES


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize("engine", ENGINES)
def test_a_killed_applier_is_finished_by_the_next(engine, scenario, request):
    server = request.getfixturevalue("postgres_server") if engine == "postgres" else None
    crashes, chance = Crashes(engine, scenario, 5_000, server), random.Random(scenario)
    allowed = {"same", "unknown"} if (engine, scenario) == ("clickhouse", "in_place") else {"same"}
    killed, result = crashes.trial(boundary=chance.randrange(crashes.boundaries))
    assert killed
    assert result in allowed
    assert crashes.trial(after_seconds=chance.random() * crashes.seconds)[1] in allowed
