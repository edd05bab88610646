"""The walk-through is followed on real llama.cpp in Docker, and prints what the manual shows."""

import json
import re
import shlex

import pytest

from hotfire.sources.builtin_models import write_model
from tests.deployment.test_against import commit
from tests.project import ROOT


def squeezed(text):
    return re.sub(r"\s+", "", text)


@pytest.mark.engine
@pytest.mark.long
def test_the_walk_through_shows_real_output(project, llama_images):
    def blocks(page):
        text = (ROOT / page).read_text().replace("ghcr.io/ggml-org/llama.cpp", llama_images.rpartition(":")[0])
        return re.findall(r"(?s)```(\w+)\n(.*?)```", text.replace("server-b", ""))

    (_, compose), *steps = blocks("docs/walk-through.md")
    write_model("builtin:tiny", project.folder / "models/model.gguf")
    commit(project.folder, **{"compose.yaml": compose})
    upgraded = compose.replace(":6441", ":6999")
    edits, codes, printed = [upgraded, upgraded.replace("--threads 1", "--threads 1 -kvu --cache-ram 0")], [], ""
    for (_, commands), (_, shown) in zip(steps[::2], steps[1::2], strict=True):
        output = ""
        for _, name, *words in (shlex.split(line, comments=True) for line in commands.splitlines()):
            if name == "run":
                (project.folder / "compose.yaml").write_text(edits.pop(0))
                words += ["--set", "limits.speed_starts=0"]
            if name == "explain":
                # Or each of its trials would take a minute. The two runs have the whole stress.
                others = "context, sequences, kv_pool, aborts, features, mixed"
                words += ["--set", f"stress.skip=[{others}]", "--set", "stress.replay_starts=0"]
            ran = project.hotfire(name, *words)
            output += ran.stdout
            codes.append(ran.code)
        assert [line for line in shown.splitlines() if squeezed(line) not in squeezed(output)] == [], output
        printed += output
    assert codes == [0, 0, 0, 1, 0, 0]
    found = json.loads((project.folder / "hotfire-explain/explain.json").read_text())
    assert {"name": "slots", "good": "1", "bad": "4"} in found["settings"]
    assert found["workaround"]["unchecked"] == ["speed"]
    assert (found["smallest"]["concurrency"] <= 4, found["starts"] <= 30) == (True, True), found
    assert [
        words
        for words in ("-kvu (--kv-unified), by its --help", "no cure: with `--parallel 1`")
        if words not in printed
    ] == []
    (in_readme,) = [text for kind, text in blocks("README.md") if kind == "text"]
    assert [line for line in in_readme.splitlines() if line not in printed] == []
