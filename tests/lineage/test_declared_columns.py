import pytest

from dpone_impact_dagster.lineage import blast_radius, load_graph
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.settings import read_settings
from dpone_impact_dagster.model.sources import Sources
from tests.lineage.projects import dbt_graph, drop, effects, parents, retype

MODELS = {"sales": "select id, amount, status from shop.orders"}


def with_exposure(folder, declared):
    board = parents("sales") | {"config": {"meta": {"dpone_impact": declared}}}
    return dbt_graph(folder, MODELS, exposures={"board": board})


@pytest.mark.parametrize(
    ("declared", "reached_by"),
    [
        ({"columns": {"sales": ["AMOUNT"]}}, ["amount"]),
        ({"sql": "select id from marts.sales where amount > 0"}, ["amount"]),
        ({"sql": 'select amount from "sales"'}, ["amount"]),
        ({"sql": "select * from marts.sales"}, ["amount", "status"]),
        ({"sql": "select id from marts.sales", "columns": {"sales": ["status"]}}, ["status"]),
        ({"sql": "select amount from dev.sales"}, ["amount", "status"]),
        ({"sql": "select amount from marts.sales where ((("}, ["amount", "status"]),
        ({"columns": {"sails": ["amount"]}}, ["amount", "status"]),
        ({"columns": ["amount"]}, ["amount", "status"]),
        (None, ["amount", "status"]),
    ],
)
def test_an_exposure_is_spared_only_what_it_clearly_does_not_read(tmp_path, declared, reached_by):
    graph = with_exposure(tmp_path, declared)
    assert [c for c in ("amount", "status") if "board" in effects(graph, retype(c))] == reached_by


def test_a_spared_exposure_still_goes_stale_behind_a_broken_model(tmp_path):
    graph = with_exposure(tmp_path, {"columns": {"sales": ["amount"]}})
    assert [one.id for one in blast_radius(graph, [drop("status")]).stale] == ["board"]


def test_the_coverage_names_a_declaration_that_cannot_be_read(tmp_path):
    radius = blast_radius(with_exposure(tmp_path, {"colums": {}}), [retype("status")])
    assert "colums" in " ".join(radius.coverage.reasons)


def test_a_manual_consumer_is_traced_through_its_sql():
    def sources(**entry):
        return read_settings({"manual": {"consumers": [{"id": "board", **entry}]}}, Sources, "file")

    graph = load_graph(sources(sql="select id from shop.orders where amount > 0"), "duckdb")
    assert effects(graph, drop("amount")) == {"board": "breaks"}
    assert effects(graph, drop("status")) == {}
    with pytest.raises(InputError, match="needs `reads`, or its `sql`"):
        sources()
