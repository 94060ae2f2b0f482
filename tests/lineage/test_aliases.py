"""Patterns in `aliases`, and names without a schema."""

import pytest
from pydantic import ValidationError

from dpone_impact_dagster.lineage import blast_radius, load_graph
from dpone_impact_dagster.model.changes import Change, Hazard
from dpone_impact_dagster.model.sources import Sources
from dpone_impact_dagster.model.tables import TableName

REPLICAS = {"postgres.public.*": "postgres.raw.app_*"}


def traced(changed, datasets, aliases=None, default_schema=""):
    consumers = [{"id": f"reads {name}", "reads": [{"dataset": name}]} for name in datasets]
    graph = load_graph(Sources(manual={"consumers": consumers}, aliases=aliases or {}), "postgres")
    table = TableName(*reversed(changed.split(".")))
    change = Change(kind="drop_table", table=table, summary="", hazard=Hazard.TABLE_GONE)
    radius = blast_radius(graph, [change], default_schema)
    is_assumed = any("schema_assumed" in notice.code for notice in radius.notices)
    return {consumer.id.removeprefix("reads ") for consumer in radius.consumers}, is_assumed


@pytest.mark.parametrize("changed", ["parcels", "public.parcels", "public.*"])
def test_a_pattern_reaches_the_replica_and_every_spelling_of_the_table_itself(changed):
    meant = {"raw.app_parcels", "public.parcels", "app.public.parcels", "parcels"}
    assert traced(changed, [*meant, "marts.parcels"], REPLICAS) == (meant, False)


@pytest.mark.parametrize(
    ("aliases", "replica"),
    [
        (REPLICAS | {"public.parcels": "raw.boxes"}, "raw.boxes"),
        (REPLICAS | {"public.par*": "snowflake.raw.*_v2"}, "snowflake.raw.cels_v2"),
        ({"public.*": "public.app_*"}, "public.app_parcels"),
    ],
)
def test_the_alias_that_says_most_counts_and_is_applied_once(aliases, replica):
    assert traced("parcels", [replica, "raw.app_parcels"], aliases)[0] == {replica}


@pytest.mark.parametrize(
    ("known", "default_schema", "expected"),
    [
        (["public.parcels"], "", ({"public.parcels"}, False)),
        (["public.parcels", "marts.parcels"], "", ({"public.parcels"}, True)),
        (["public.parcels", "marts.parcels"], "marts", ({"marts.parcels"}, False)),
        (["marts.parcels"], "public", (set(), False)),
        (["marts.parcels"], "", ({"marts.parcels"}, True)),
    ],
)
def test_a_bare_name_is_never_silently_another_table(known, default_schema, expected):
    assert traced("parcels", known, default_schema=default_schema) == expected


def test_a_star_in_the_schema_is_refused():
    with pytest.raises(ValidationError, match="is no pattern"):
        Sources(aliases={"postgres.*.*": "raw.*"})
