"""Kill an applier at every boundary and at seeded random moments, and apply again.

python -m benchmarks.crash [--moments 200] [--rows 50000] [ENGINE ...]
"""

import argparse
import random
import sys
from collections import Counter
from contextlib import nullcontext

from dpone_impact_dagster.targets.postgres.cluster import throwaway_server
from tests.apply.crashes import SCENARIOS, Crashes
from tests.engines import ENGINES, free_port, memory_folder


def trials(crashes, moments):
    for boundary in range(crashes.boundaries):
        yield "boundary", crashes.trial(boundary=boundary)[1]
    chance = random.Random(f"{crashes.engine} {crashes.scenario}")
    while moments:
        killed, result = crashes.trial(after_seconds=chance.random() * crashes.seconds)
        # A run that ended before its moment came is no crash, and is drawn again.
        if killed:
            moments -= 1
            yield "random", result


def measure(engine, scenario, server, options):
    """Print one row of the table, and return the number of wrong results."""
    crashes = Crashes(engine, scenario, options.rows, server)
    allowed = ("same",) if scenario == "shadow" else ("same", "unknown")
    tally = Counter()
    for kind, result in trials(crashes, options.moments // len(SCENARIOS)):
        tally.update([kind, result if result in allowed else "wrong"])
        if result not in allowed:
            print(f"{engine}, {scenario}, {kind}: {result}", file=sys.stderr, flush=True)
    counts = (tally[key] for key in ("boundary", "random", "same", "unknown", "wrong"))
    print("|", " | ".join(map(str, (engine, scenario, *counts))), "|", flush=True)
    return tally["wrong"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engines", nargs="*", default=ENGINES, metavar="ENGINE")
    parser.add_argument("--moments", type=int, default=200, help="random kills for each engine")
    parser.add_argument("--rows", type=int, default=50_000)
    options = parser.parse_args()
    if unknown := set(options.engines) - set(ENGINES):
        parser.error(f"unknown engine {unknown.pop()}; choose from {', '.join(ENGINES)}")
    print("| Engine | Migration | Boundary kills | Random kills | Same | Outcome unknown | Wrong |")
    print("|---|---|---|---|---|---|---|")
    wrong = 0
    for engine in options.engines:
        postgres = engine == "postgres"
        with (
            throwaway_server(free_port(), memory_folder()) if postgres else nullcontext() as server
        ):
            wrong += sum(measure(engine, scenario, server, options) for scenario in SCENARIOS)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
