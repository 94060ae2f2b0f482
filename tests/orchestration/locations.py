"""A code location for a test's project, on a real Dagster instance."""

from contextlib import contextmanager
from textwrap import dedent

import dagster as dg

from dpone_impact_dagster.orchestration.stepper import Stepper
from tests.shop import write

HEADER = """
from pathlib import Path
import dagster as dg
from dpone_impact_dagster import TargetResource, build_definitions
HERE = Path(__file__).parent
"""


@contextmanager
def located(shop, source="defs = build_definitions(HERE)"):
    file = write(shop.root / "location.py", HEADER + dedent(source))
    with dg.instance_for_test() as instance:
        yield Stepper(file, instance)


def jobs(runs):
    return [(run.job_name, run.is_success) for run in runs if run.job_name != "plan_job"]


def approve(dagster, name, by="finance", **typed):
    return dagster.follow(dagster.shown("gate_verdict", name)["approve"], approved_by=by, **typed)
