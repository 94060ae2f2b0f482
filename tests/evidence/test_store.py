import uuid

import pytest

from dpone_impact_dagster.evidence.records import RecordKind
from dpone_impact_dagster.model.errors import ImpactError
from tests.shop import COLUMNS, DROP_NOTE


@pytest.fixture(autouse=True)
def drop(shop):
    shop.migration("drop", DROP_NOTE)


@pytest.mark.parametrize(
    ("pattern", "old", "new"),
    [
        ("history/drop/*.approved.*", "finance", "someone"),
        ("plans/*.json", '"breaks"', '"changes"'),
    ],
)
def test_an_edited_file_is_not_trusted(shop, pattern, old, new):
    shop.approve("drop")
    (path,) = (shop.root / ".dpone-impact/evidence").glob(pattern)
    path.write_text(path.read_text().replace(old, new))
    history = shop.gate().history
    with pytest.raises(ImpactError, match="cannot be trusted"):
        (history.latest_plan("drop"), history.records("drop"))


def test_a_store_that_cannot_be_written_stops_an_apply_but_not_a_review(shop):
    shop.approve("drop", "--output", "approvals/drop.yaml")
    shop.configure(evidence="impact.yaml/not-a-folder")
    assert shop.cli("gate", "drop").code == 0
    assert shop.cli("apply", "drop", "--execute").code == 1
    assert shop.columns() == COLUMNS


def test_an_object_store_holds_the_whole_flow(shop):
    shop.configure(evidence=f"memory://{uuid.uuid4().hex}/evidence")
    shop.policy(sources={"database": True})
    shop.cli("snapshot")
    shop.approve("drop")
    assert shop.apply("drop")["status"] == "applied"
    assert not (shop.root / ".dpone-impact").exists()


@pytest.mark.parametrize("name", ["..", "a/b", "größe 100%"])
def test_any_name_stays_inside_the_store_and_comes_back(shop, name):
    shop.gate().history.add(RecordKind.PLANNED, name, "sha256:" + "0" * 64)
    assert shop.gate().history.migrations == [name]
