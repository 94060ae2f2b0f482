import re
from pathlib import Path

from tests.shop import DROP_NOTE, write

ADOPTING = Path(__file__).parents[2] / "docs/adopting.md"


def test_the_source_in_the_docs_works_once_it_is_installed(shop, tmp_path, monkeypatch):
    source = re.search(r"# report_catalog.py\n(.*?)```", ADOPTING.read_text("utf-8"), re.DOTALL)[1]
    site = write(tmp_path / "site/report_catalog.py", source).parent
    write(site / "reports-1.dist-info/METADATA", "Name: reports\nVersion: 1\n")
    entry = "[dpone_impact.sources]\nreports = report_catalog\n"
    write(site / "reports-1.dist-info/entry_points.txt", entry)
    monkeypatch.syspath_prepend(site)
    rows = "report,owner,schema,table,column\nhit,a,shop,orders,note\nmiss,b,shop,orders,id\n"
    shop.policy(sources={"plugins": {"reports": {"file": str(write(site / "r.csv", rows))}}})
    shop.migration("drop", DROP_NOTE)
    impacted = {consumer["id"] for consumer in shop.json("plan", "drop")["impacted_consumers"]}
    assert impacted == {"hit", "margin", "lookup"}
