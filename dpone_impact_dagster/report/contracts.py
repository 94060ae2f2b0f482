"""Pages about a contract: what it leaves unsaid, and how two versions differ."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dpone_impact_dagster.contracts import Difference, LintFinding
from dpone_impact_dagster.model.wording import counted
from dpone_impact_dagster.quality.reports import TableReport
from dpone_impact_dagster.report.page import Block, Listing, Notes, Page


def lint_page(source: object, findings: Sequence[LintFinding]) -> Page:
    errors = sum(finding.level == "error" for finding in findings)
    rows = [(str(f.line), f.level, f.rule, f.message) for f in findings]
    return Page(
        f"{source}: {counted(errors, 'error')}, {counted(len(findings) - errors, 'warning')}",
        "bad" if errors else "warning" if findings else "good",
        blocks=[Listing("Findings", ("Line", "Level", "Rule", "What"), rows)],
    )


def diff_page(versions: str, differences: Sequence[Difference]) -> Page:
    breaking = [d for d in differences if d.verdict == "breaking"]
    worst_first = [*breaking, *(d for d in differences if d.verdict != "breaking")]
    rows = [(d.verdict, d.rule, d.breaks, d.message) for d in worst_first]
    advice = dict.fromkeys(f"{d.rule}: {d.instead}" for d in worst_first if d.instead)
    found = counted(len(breaking), "breaking change") if breaking else "nothing breaks"
    return Page(
        f"{versions}: {found if differences else 'no change'}",
        "bad" if breaking else "good",
        blocks=[
            Listing("Changes", ("Verdict", "Rule", "Breaks", "What"), rows),
            Notes("What to do", list(advice)),
        ],
    )


def check_document(reports: list[TableReport], status: str) -> dict[str, Any]:
    return {
        "schema_version": "dpone_impact.contract_check.v1",
        "status": status,
        "load": reports[0].load,
        "checks": [
            {
                "table": str(report.table),
                "id": result.check.id,
                "dimension": result.check.dimension,
                "columns": result.check.columns,
                "status": result.status,
                "severity": result.check.severity,
                "observed": result.observed,
                "message": result.message,
                "breach_actions": result.check.actions,
            }
            for report in reports
            for result in report.results
        ],
        "actions": [action for report in reports for action in report.actions],
    }


def check_page(file: Path, reports: list[TableReport], status: str) -> Page:
    tally = Counter(result.status for report in reports for result in report.results)
    blocks: list[Block] = []
    for report in reports:
        results = sorted(report.results, key=lambda result: result.status)
        rows = [
            (r.status.replace("_", " "), r.check.dimension, r.check.id, r.message) for r in results
        ]
        taken = [(a.status, a.action, ", ".join(a.checks), a.message) for a in report.actions]
        blocks.append(Listing(str(report.table), ("Result", "Dimension", "Check", "Found"), rows))
        blocks.append(Listing("Breach actions", ("Result", "Action", "Checks", "What"), taken))
    return Page(
        f"{file}: {tally['failed']} failed, {tally['not_run']} not run, {tally['passed']} passed",
        "good" if status == "passed" else "bad" if status in ("failed", "error") else "warning",
        facts=[("Load", report.load) for report in reports if report.load],
        blocks=blocks,
    )
