"""The tests run with every extra installed, and most users have few or none."""

import subprocess
import sys

IMPORT_ALL = """
import importlib, pathlib, sys
extras = "psycopg chdb s3fs dbt dagster_dbt dagster_webserver django dlt"
sys.modules.update(dict.fromkeys(extras.split()))
import dpone_impact_dagster as package
root = pathlib.Path(package.__file__).parent
for file in sorted(root.rglob("*.py")):
    parts = file.relative_to(root).with_suffix("").parts
    if parts[-1] != "__main__" and parts[:2] != ("demo", "shop"):
        try:
            importlib.import_module(".".join((root.name, *parts)).removesuffix(".__init__"))
        except ImportError:
            print("/".join(parts))
"""


def test_only_the_modules_that_drive_postgresql_need_an_extra():
    done = subprocess.run([sys.executable, "-c", IMPORT_ALL], capture_output=True, text=True)
    drivers = [f"targets/postgres/{name}" for name in ("messages", "pooling", "session")]
    assert done.stdout.split() == drivers, done.stderr
