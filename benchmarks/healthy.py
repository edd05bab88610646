"""How often a healthy upgrade of real llama.cpp passes the gate with the default settings, quiet and beside a CPU hog.

Usage: python -m benchmarks.healthy [RUNS]
"""

import json
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.hogs import hogs
from tests.project import HOTFIRE

# The loads and the shared engine are what init writes.
MATRIX = """
engine: llama.cpp
conda: llama.cpp =={version} cpu*
versions: [6402, 6441]
models: [builtin:tiny]
concurrency: [1, 8]
reuse_engine: true
stress: false   # benchmarks.stress has that
args: --threads 1 --ctx-size 4096 --parallel 4
"""


def gate():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "healthy.yaml").write_text(MATRIX)
        subprocess.run([*HOTFIRE, "run", "healthy.yaml", "--gate"], cwd=folder, capture_output=True)
        return json.loads(Path(folder, "hotfire-results/results.json").read_text())


def main(runs=30):
    for name, count in (("quiet", 0), ("beside a hog", 1)):
        with hogs(count):
            results = [gate() for _ in range(int(runs))]
        starts = [each["engine_starts"] for each in results]
        codes = Counter(each["exit_code"] for each in results)
        print(
            f"{name}: exit codes {dict(codes)}; {statistics.fmean(starts):.1f} starts, "
            f"3 in {starts.count(3)} runs and at most {max(starts)}",
            flush=True,
        )
        for each in (each for each in results if each["exit_code"]):
            print(f"  {each['headlines'][0]['lead']}: {each['headlines'][0]['reason']}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
