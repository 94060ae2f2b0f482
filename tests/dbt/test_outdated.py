"""A manifest that is missing, or older than the models, must not pass for "nobody is hurt"."""

import os
import shutil

import pytest

from tests.dbt.projects import MODELS, manifest, save
from tests.shop import write

OUTDATED = "schema_impact.dbt_manifest.outdated"
UNKNOWN = "schema_impact.consumers_unknown"
WITHOUT_STATUS = MODELS | {"stg": "select id, customer_id, amount from {orders}"}


def compile_models(root, models, into="target"):
    """As dbt leaves it, a minute ago."""
    write(root / "dbt_project.yml", {"name": "shop"})
    entries = {}
    for name, sql in models.items():
        entries[name] = {"sql": sql, "original_file_path": f"models/{name}.sql"}
        write(root / f"models/{name}.sql", sql)
    file = save(root / into, manifest(entries))
    for path in (root / "models", *(root / "models").rglob("*"), file):
        os.utime(path, (0, file.stat().st_mtime - (60 if path == file else 120)))
    return file


@pytest.fixture
def shop(shop):
    compile_models(shop.root, MODELS)
    shop.policy(sources={"dbt_manifest": "target/manifest.json"})
    shop.migration("drop", "ALTER TABLE shop.orders DROP COLUMN status;")
    return shop


EDITS = {
    "edited": lambda models: write(models / "stg.sql", WITHOUT_STATUS["stg"]),
    "added": lambda models: write(models / "new/fresh.sql", "select status from shop.orders"),
    "deleted": lambda models: (models / "statuses.sql").unlink(),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_pull_request_that_was_not_compiled_is_refused(shop, edit):
    compile_models(shop.root, MODELS, "target/base")
    compile_models(shop.root, MODELS)
    flags = "--dbt-base", "target/base", "--dbt-head", "target"
    assert "changes no column or row" in shop.cli("plan", *flags).text
    EDITS[edit](shop.root / "models")
    result = shop.cli("plan", *flags)
    assert (result.code, "Run `dbt compile`" in result.text) == (1, True)


def test_the_base_may_be_compiled_last(shop):
    compile_models(shop.root, WITHOUT_STATUS)
    compile_models(shop.root, MODELS, "target/base")
    write(shop.root / "models/stg.sql", MODELS["stg"])
    plan = shop.json("plan", "--dbt-base", "target/base", "--dbt-head", "target")
    assert [subject["column"] for subject in plan["subjects"]] == ["status"]
    assert OUTDATED not in plan["warnings"]


def test_a_file_that_was_only_saved_again_and_a_manifest_kept_elsewhere_are_not_outdated(shop):
    (shop.root / "models/stg.sql").write_bytes(f"\ufeff{MODELS['stg']}\r\n".encode())
    assert OUTDATED not in shop.json("plan", "drop")["warnings"]
    shutil.copytree(shop.root / "target", shop.root / "production")
    EDITS["edited"](shop.root / "models")
    assert OUTDATED in shop.json("plan", "drop")["warnings"]
    shop.policy(sources={"dbt_manifest": "production/manifest.json"})
    assert OUTDATED not in shop.json("plan", "drop")["warnings"]


@pytest.mark.parametrize("rule", ["require_owners", "require_mended"])
@pytest.mark.parametrize("fault", [*EDITS, "cleaned"])
def test_a_policy_about_consumers_is_not_met_by_not_knowing_them(shop, rule, fault):
    shop.policy(approval={rule: True})
    if fault == "cleaned":
        shutil.rmtree(shop.root / "target")
    else:
        EDITS[fault](shop.root / "models")
    shop.approve("drop")
    assert shop.apply("drop")["blockers"] == [UNKNOWN]
    compile_models(shop.root, MODELS)
    shop.approve("drop")
    assert shop.apply("drop")["status"] == "applied"


def test_with_no_such_policy_or_no_risk_it_is_a_warning(shop):
    shutil.rmtree(shop.root / "target")
    shop.approve("drop")
    assert shop.apply("drop")["status"] == "applied"
    shop.policy(approval={"require_owners": True})
    shop.migration("more", "ALTER TABLE shop.orders ADD COLUMN channel TEXT;")
    assert shop.apply("more")["status"] == "applied"
