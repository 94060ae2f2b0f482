"""The pull request that mends the shop's dbt project for a rename, told step by step."""

from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from textwrap import indent

from msgspec.structs import replace

from dpone_impact_dagster.demo.shop_files import run_dbt
from dpone_impact_dagster.gate import Gate
from dpone_impact_dagster.model.comparisons import described
from dpone_impact_dagster.project.project import Project

# As in CI, the branch is compiled beside the manifest that is deployed.
_BRANCH = "target-branch"
_IN_BRANCH = ("--target-path", _BRANCH)
_MARGIN = " " * 8


def fix_and_rehearse(
    shop: Path, migration: str, say: Callable[[str], None], expect: Callable[[object, str], None]
) -> None:
    gate = Gate(Project.at(shop))
    proposal = gate.proposal(migration)
    patch = gate.fix(proposal)
    with chdir(shop):
        say(indent(patch.diff(), _MARGIN).rstrip())
    patch.write()
    expect(len(patch.files) == 1 and not patch.left, "fix mends the one model that breaks")
    run_dbt(shop / "dbt", ["compile", "--no-populate-cache", *_IN_BRANCH])
    sources = proposal.policy.sources.but(
        dbt_manifest=str(shop / "dbt" / _BRANCH / "manifest.json")
    )
    mended = replace(proposal, policy=proposal.policy.but(sources=sources))
    rehearsal = Gate(Project.at(shop)).rehearse(mended, sample_rows=10_000)
    say(indent("\n".join(described(rehearsal.comparisons)), _MARGIN))
    results = [comparison.identical for comparison in rehearsal.comparisons]
    expect(results and all(results), f"rehearsed with its fix on {rehearsal.sample}: identical")


def build_mended(shop: Path) -> None:
    run_dbt(shop / "dbt", ["run", *_IN_BRANCH])
