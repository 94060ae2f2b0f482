"""`defs` for the project that DPONE_IMPACT_PROJECT names, or else for the example shop."""

import os
import runpy
from pathlib import Path

from dpone_impact_dagster import build_definitions
from dpone_impact_dagster.demo import write_shop

if project := os.environ.get("DPONE_IMPACT_PROJECT"):
    defs = build_definitions(project)
else:
    shop = write_shop(Path(__file__).parent / ".demo")
    defs = runpy.run_path(str(shop / "definitions.py"))["defs"]
