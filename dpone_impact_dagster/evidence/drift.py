"""Each target's drift baseline, and what the last look at it found."""

from collections.abc import Iterable
from urllib.parse import quote

import msgspec

from dpone_impact_dagster.evidence.store import Store
from dpone_impact_dagster.model.drift import Baseline, Drift, DriftReport


def baseline_of(store: Store, target: str) -> Baseline | None:
    return store.load(_file("baseline", target), Baseline)


def save_baseline(store: Store, target: str, baseline: Baseline) -> None:
    store.write(_file("baseline", target), msgspec.json.encode(baseline))


def last_report(store: Store, target: str) -> DriftReport | None:
    return store.load(_file("report", target), DriftReport)


def open_drift(store: Store, targets: Iterable[str]) -> list[Drift]:
    reports = (last_report(store, target) for target in targets)
    return [drift for report in reports if report for drift in report.drift]


def save_report(store: Store, report: DriftReport) -> None:
    store.write(_file("report", report.target), msgspec.json.encode(report))


def _file(kind: str, target: str) -> str:
    return f"drift/{kind}.{quote(target, safe='')}.json"
