"""Pages about a contract: what it leaves unsaid, and how two versions differ."""

from collections.abc import Sequence

from dpone_impact_dagster.contracts import Difference, LintFinding
from dpone_impact_dagster.model.wording import counted
from dpone_impact_dagster.report.page import Listing, Notes, Page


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
