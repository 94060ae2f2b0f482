"""Stored values that the projects beside this file do not hold."""

import re
from pathlib import Path

from dpone_impact_dagster.apply.ledger.events import Digest
from dpone_impact_dagster.evidence.objections import noted_objections
from tests.shop import write

STORED = Path(__file__).parent


def test_a_checksum_that_was_kept_as_a_double_still_matches_its_table():
    kept = Digest(2, "1.8446744073709552e+19")
    assert kept.matches(Digest(2, "18446744073709551557"))
    assert not kept.matches(Digest(2, "18446749073709551557"))
    assert not Digest(2, "18446744073709551556").matches(Digest(2, "18446744073709551557"))


def test_queued_objections_of_version_1(shop):
    stored = (STORED / "objections.v1.json").read_text()
    write(shop.root / ".dpone-impact/evidence/queue/objections.json", stored)
    assert noted_objections(shop.gate().project.store) == {"drop": "7c1e"}


def test_each_format_that_the_manual_lists_has_a_stored_sample():
    def formats(path):
        return set(re.findall(r"dpone_impact\.\w+\.v\d+", path.read_text(encoding="utf-8")))

    listed = formats(STORED.parents[1] / "docs/architecture.md")
    samples = [p for p in STORED.parent.glob("**/stored/**/*") if p.suffix in (".json", ".yaml")]
    assert listed == set().union(*map(formats, samples))
