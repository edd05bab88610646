import os
import subprocess
import sys
from pathlib import Path

import pytest

from hotfire.backends.process import free_port
from tests.project import DOUBLE, scenarios
from tests.sources.services import hub, make_wheel, serving_files


def reproduce(folder, script, **env):
    """With nothing of hotfire's: a shell, and a Python that sees only its standard library."""
    env = os.environ | {"PORT": str(free_port()), **env}
    with subprocess.Popen([folder / script], env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as engine:
        try:
            return subprocess.run(
                [sys.executable, "-I", "-S", folder / "send_requests.py"],
                env=env,
                capture_output=True,
                text=True,
                timeout=120,
            )
        finally:
            engine.terminate()


@pytest.mark.engine
@pytest.mark.long
def test_the_real_failure_reproduces_on_6999_and_not_on_6441(project, llama_images, needs_program):
    needs_program("docker")
    source = ["--set", "conda=", "--set", f"image={llama_images}"]
    project.hotfire("run", "quickstart", "--only", "matrix=streams", "--only", "concurrency=4", *source)
    folder = project.hotfire("repro", "hotfire-results", out="repro").out
    new, old = reproduce(folder, "start-engine.sh"), reproduce(folder, "start-baseline.sh")
    assert (new.returncode, "Context size has been exceeded" in new.stdout) == (1, True), new
    assert (old.returncode, old.stdout) == (0, "8 of 8: complete\n")
    issue = (folder / "ISSUE.md").read_text()
    assert issue.startswith("# llama.cpp 6999: 8 of 8 responses broke")
    assert all(words in issue for words in ("The image and its arguments", "- image: ", "300 tokens in"))
    assert "Context size has been exceeded" in issue.partition("## Log")[2]


def test_it_sends_the_same_requests_and_holds_no_secret_and_no_shell_code(project):
    odd = "$(touch ran) `touch ran`; '\""
    args = ["--api-key", "flag-sesame", "--say", odd, "--fault", "error", "--config", '{"hf_token": "json-sesame"}']
    project.run(
        args=args,
        env={"HF_TOKEN": "env-sesame", "ODD": odd, "OPENAI_KEY": "long-key-sesame", "HEADER": "Bearer bearer-sesame"},
        workload={"prompt_tokens": "40-90", "max_tokens": 8},
    )
    folder = project.hotfire("repro", out="repro").out
    assert "sesame" not in "".join(path.read_text() for path in folder.iterdir())
    sent = reproduce(folder, "start-engine.sh", API_KEY="another")
    assert (sent.returncode, "7 of 8: complete" in sent.stdout) == (1, True), sent
    prompts, again = [entry["prompt"] for entry in project.noted("prompt")], project.noted("start")[1]
    assert prompts[:8] == prompts[8:]
    assert (odd in again["arguments"], again["env"]["ODD"], list(project.folder.rglob("ran"))) == (True, odd, [])


def test_with_no_failure_there_is_nothing_to_reproduce(project):
    project.run()
    assert [
        project.hotfire("repro", *arguments).code for arguments in ([], ["hotfire-results", "absent"], ["absent"])
    ] == [2, 2, 2]


@pytest.mark.long
def test_it_fetches_the_wheel_and_the_gguf_file_that_the_trial_used(project, needs_program):
    needs_program("curl")
    project.env["HOTFIRE_CACHE"] = str(project.folder / "cache")
    wheel = make_wheel(project.folder / "nightly", "1.0+cu1.abc", "hello", "double_engine-1.0+cu1+abc-py3-none-any.whl")
    command = "double_engine --port {port} --journal journal --fault error --model {model}"
    (project.folder / "own.yaml").write_text(f"command: {command}\ngpus: 0\nweights: gguf\n")
    with serving_files(wheel.parent) as wheels, hub(["m-Q4_K_M.gguf"], ["a" * 40], []) as endpoint:
        project.env["HF_ENDPOINT"] = endpoint
        project.run(engine="own.yaml", command=None, models="org/name", pip=f"{wheels}/{wheel.name}?sig=url-sesame")
        folder = project.hotfire("repro", out="repro").out
        assert "sesame" not in "".join(path.read_text() for path in folder.iterdir())
        sent = reproduce(folder, "start-engine.sh", HF_ENDPOINT=endpoint, URL_SECRET="any")
    assert "7 of 8: complete" in sent.stdout, sent
    assert Path(project.noted("start")[1]["arguments"][-1]) == folder / "model/m-Q4_K_M.gguf"
    assert (folder / "model/m-Q4_K_M.gguf").read_text() == "m-Q4_K_M.gguf"


def test_by_default_it_is_for_the_candidate_and_not_for_a_baseline_that_fails_too(project):
    project.run(command=DOUBLE, versions=scenarios(old="--fault error", new="--fault exit"))
    assert "for new-c1." in project.hotfire("repro").stdout


@pytest.mark.long
def test_each_version_gets_its_own_wheel_on_top_of_the_image(project, daemon, double_image, image_name):
    project.env["HOTFIRE_CACHE"] = str(project.folder / "cache")
    for version in ("old", "new"):
        make_wheel(project.folder / version, "1.0", f"the {version} build", "nightly.whl")
    keys = {"image": double_image, "pip": "./{version}/nightly.whl", "pip_args": "--no-index"}
    name = image_name("reproduction")
    try:
        project.run(command="--host 0.0.0.0", versions=scenarios(old="", new="--fault error"), **keys)
        folder = project.hotfire("repro", out="repro").out
        assert "7 of 8: complete" in reproduce(folder, "start-engine.sh", IMAGE=name).stdout
        show = ["-c", "import double_engine; print(open(double_engine.__file__).read())"]
        assert b"the new build" in daemon.containers.run(name, show, entrypoint="python3", remove=True)
    finally:
        project.hotfire("clean", "--prune")
