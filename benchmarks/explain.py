"""What `hotfire explain` costs: in a seeded simulation, and on the two real regressions of the quickstart.

Usage: python -m benchmarks.explain
"""

import json
import random
import statistics
import subprocess
import tempfile
import time

from benchmarks.measure import HOTFIRE
from hotfire.cli.explain import MOST_TRIALS
from tests.search.test_cure import search

RUNS = 2000
GROUPS = [range(2), range(2, 8)]


def simulate(failure_rate):
    rng = random.Random(failure_rate)

    def look_for(cures):
        return search(GROUPS, cures, fails=lambda: rng.random() < failure_rate, most_trials=MOST_TRIALS)

    curable = [look_for([run % 8]) for run in range(RUNS)]
    right = statistics.fmean(found == {run % 8} for run, (found, _) in enumerate(curable))
    trials = statistics.fmean(trials for _, trials in curable)
    made_up = statistics.fmean(look_for([])[0] is not None for _ in range(RUNS))
    print(f"fails {failure_rate:.0%}: {right:.1%} right in {trials:.1f} trials; with no cure, {made_up:.1%} name one")


def explain(matrix):
    with tempfile.TemporaryDirectory() as out:
        started = time.monotonic()
        command = [*HOTFIRE, "explain", "quickstart", "--only", f"matrix={matrix}", "--out", out, "--json"]
        command += ["--set", "stress=false"]
        found = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    print(f"{found['answer']}\n  {found['starts']} starts, {time.monotonic() - started:.0f} s; {found['smallest']}")


def main():
    for failure_rate in (1.0, 0.9, 0.5, 0.3):
        simulate(failure_rate)
    for matrix in ("streams", "memory"):
        explain(matrix)


if __name__ == "__main__":
    main()
