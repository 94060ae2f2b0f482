"""Stored values that the projects beside this file do not hold."""

from dpone_impact_dagster.apply.ledger.events import Digest
from dpone_impact_dagster.evidence.objections import noted_objections
from tests.shop import write


def test_a_checksum_that_was_kept_as_a_double_still_matches_its_table():
    kept = Digest(2, "1.8446744073709552e+19")
    assert kept.matches(Digest(2, "18446744073709551557"))
    assert not kept.matches(Digest(2, "18446749073709551557"))
    assert not Digest(2, "18446744073709551556").matches(Digest(2, "18446744073709551557"))


def test_queued_objections_of_version_1(shop):
    stored = '{"runs":{"drop":"7c1e"},"schema_version":"dpone_impact.objections.v1"}'
    write(shop.root / ".dpone-impact/evidence/queue/objections.json", stored)
    assert noted_objections(shop.gate().project.store) == {"drop": "7c1e"}
