"""What the check `stress` finds between real builds, and how often it raises a false alarm.

Usage: python -m benchmarks.stress pairs|ollama|itself [FOLDER [FIRST [LAST]]]

`pairs` compares each llama.cpp build with the next, `ollama` some pairs of Ollama, and `itself` 30 builds with
themselves beside a CPU hog. The results stay in FOLDER. FIRST and LAST choose some of the runs.
"""

import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from benchmarks.hogs import hogs
from hotfire.records.folder import read_record
from tests.project import HOTFIRE

BUILDS = (5649, 6191, 6402, 6441, 6999, 7126, 7327, 7423, 7700, 7880, 8224, 8606, 8646, 9222)
OLLAMAS = ("0.12.10", "0.13.5", "0.17.7", "0.20.7", "0.24.0")
# The other checks are off, so that a red is the stress's.
ONLY_STRESS = {"models": ["builtin:sharp"], "probes": False, "limits": {"speed_starts": 0, "capacity_drop": 1}}


def llama_cpp(*builds):
    versions = [
        {
            "name": f"{build}{'-again' * (build in builds[:at])}",
            "behaves_as": build,
            "conda": f"llama.cpp =={build} cpu*",
        }
        for at, build in enumerate(builds)
    ]
    keys = {"args": "--threads 1 --ctx-size 2048", "env": {"NAME": "{version}"}}
    return {"engine": "llama.cpp", "versions": versions} | keys | ONLY_STRESS


def ollama(*versions):
    env = {"OLLAMA_CONTEXT_LENGTH": "1024", "OLLAMA_NUM_PARALLEL": "2"}
    return {
        "engine": "ollama",
        "conda": "ollama =={version} cpu*",
        "versions": versions,
        "env": env,
        "gpus": 0,
    } | ONLY_STRESS


def run(matrix, folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "m.yaml").write_text(yaml.safe_dump(json.loads(json.dumps(matrix))))
    subprocess.run([*HOTFIRE, "run", "m.yaml", "--gate"], cwd=folder, capture_output=True)
    out = folder / "hotfire-results"
    results = json.loads((out / "results.json").read_text())
    old, new = results["cells"]
    stress = read_record(out / new["record"]).stress
    print(
        f"{old['version']} to {new['version']}: exit {results['exit_code']}, {results['engine_starts']} starts, "
        f"{stress.spent_s if stress else 0:.0f} s of stress, {new['checks']['stress']['verdict']}",
        flush=True,
    )
    for line in (new["checks"]["stress"]["message"], (new["stress"] or {}).get("reach"), *new["warnings"]):
        if line:
            print(f"  {line}", flush=True)


def main(which, folder=None, first=0, last=None):
    matrices = {
        "pairs": [llama_cpp(*pair) for pair in itertools.pairwise(BUILDS)],
        "ollama": [ollama(*pair) for pair in itertools.pairwise(OLLAMAS)],
        "itself": [llama_cpp(build, build) for build in itertools.islice(itertools.cycle(BUILDS), 30)],
    }[which]
    with tempfile.TemporaryDirectory() as spare, hogs(which == "itself"):
        for number, matrix in list(enumerate(matrices))[int(first) : last and int(last)]:
            run(matrix, Path(folder or spare, f"{which}-{number}"))


if __name__ == "__main__":
    main(*sys.argv[1:])
