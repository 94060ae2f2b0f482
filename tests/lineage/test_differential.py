"""A seeded part of benchmarks/accuracy.py."""

import json

import duckdb
import pytest

from benchmarks.accuracy import project_score
from tests.lineage.generated import generate, graph_of
from tests.lineage.projects import write_dbt
from tests.lineage.rebuilds import Score


@pytest.mark.parametrize("seed", [1, 2])
def test_nobody_is_missed_and_few_are_listed_for_nothing(seed, tmp_path):
    warehouse = generate(seed, 24)
    trials = list(warehouse.trials())
    assert not warehouse.unsteady
    for catalog in (True, False):
        graph = graph_of(warehouse, tmp_path / str(catalog), catalog=catalog)
        score = Score(graph, warehouse, trials)
        assert score.hurt - score.listed == set()
        # Without a catalog, the other side of a union by name may still have the column.
        assert not catalog or score.broken - score.called_broken == set()
        assert not score.unknown
        assert len(score.hurt) > 200
        assert score.precision > 0.9


def test_a_users_own_project_is_scored(tmp_path):
    with duckdb.connect(tmp_path / "db.duckdb") as db:
        db.execute("create schema shop")
        db.execute("create table shop.orders as select range as id, 'x' as note from range(3)")
    models = {
        "ids": "select id from shop.orders",
        "stamped": "select id, random() as luck from shop.orders",
        # The plan can only call it unknown.
        "hidden": "select note from query_table('shop.orders')",
    }
    path = tmp_path / "manifest.json"
    write_dbt(tmp_path, models, tables={"orders": ["id", "note"]})
    manifest = json.loads(path.read_text())
    manifest["sources"]["source.orders"]["resource_type"] = "source"
    path.write_text(json.dumps(manifest))
    score = project_score(path, tmp_path / "db.duckdb")
    assert {(change.column, model) for change, model in score.broken} == {
        ("id", "ids"),
        ("id", "stamped"),
        ("note", "hidden"),
    }
    assert {model for _, model in score.hurt - score.broken} == {"ids", "hidden"}
    assert {model for _, model in score.broken - score.called_broken} == {"hidden"}
