"""Sets a project up to re-enact a reported case from its shipped matrix."""

import os
import sys

from hotfire.matrix.plan import plan
from tests.project import ENGINE, ROOT

COMMIT = "c0ffee" + "0" * 34


def cache_model(project, name):
    folder = project.folder / "hub" / f"models--{name.replace('/', '--')}"
    for part in ("refs", f"snapshots/{COMMIT}"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    (folder / "refs/main").write_text(COMMIT)
    (folder / f"snapshots/{COMMIT}/config.json").write_text("{}")


def stage(project, case, *, is_stressed=False):
    """Only the source is replaced: the engine's own command now finds a double, and the weights are cached."""
    (matrix,) = (ROOT / "matrices").glob(f"case-{case}-*.yaml")
    programs = project.folder / "bin"
    programs.mkdir()
    for name in ("lmdeploy", "vllm", "python"):
        (programs / name).write_text(f'#!/bin/sh\nexec {sys.executable} -S {ENGINE.with_name("reported.py")} "$@"\n')
        (programs / name).chmod(0o755)
    model = plan([str(matrix)])[0].model
    if model.startswith("~/"):
        (project.folder / model[2:]).mkdir(parents=True)
    else:
        cache_model(project, model)
    project.env |= {
        "PATH": f"{programs}:{os.environ['PATH']}",
        "HOME": str(project.folder),
        "HF_HUB_OFFLINE": "1",
        "DOUBLE_CASE": str(case),
        "DOUBLE_JOURNAL": str(project.journal),
    }
    sets = ["image=", "pip=", "env.DOUBLE_VERSION={version}", *([] if is_stressed else ["stress=false"])]
    return [matrix.stem, *(word for each in sets for word in ("--set", each))]
