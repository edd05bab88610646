"""From each kind of file to a decision, on real llama.cpp. With a context of 1,024, build 6999 cuts streams short."""

import io
import json
from contextlib import contextmanager

import pytest

from hotfire.sources.builtin_models import write_model
from tests.project import failed
from tests.sources.services import registry

pytestmark = pytest.mark.engine

FLAGS = "--ctx-size 1024 --threads 1"
ONLY_THE_LOAD = ["--gate", "--only", "concurrency=8", "--set", "limits.speed_starts=0"]
ONLY_THE_LOAD += ["--set", "probes=false", "--set", "stress=false"]


@pytest.fixture
def project(project):
    write_model("builtin:tiny", project.folder / "models/tiny.gguf")
    return project


def decide(project, name, text, *options):
    (project.folder / name).write_text(text)
    started = project.hotfire("init", "--from", name, "--no-workflows", *options)
    assert started.code == 0, started
    return project.hotfire("run", "hotfire.yaml", *ONLY_THE_LOAD)


def assert_only_the_second_cuts_streams(run):
    old, new = run.cells
    # Now and then 6999 also aborts, when a prompt shares its start with one that was cut.
    assert (run.code, old["verdict"], failed(new) - {"alive"}) == (1, "pass", {"complete"}), run


def compose(**service):
    return json.dumps({"services": {"llm": {"volumes": ["./models:/models:ro"]} | service}})


def test_a_script_runs_in_its_container_and_nowhere_else(project, llama_images):
    script = f"""#!/bin/sh
echo "{{port}} is no placeholder" > {project.folder}/ran || echo "{{port}} is no placeholder"
exec llama-server -m /models/tiny.gguf {FLAGS} --host 0.0.0.0 --port "$LISTEN" --api-key "$KEY"
"""
    (project.folder / "start").write_text(script)
    (project.folder / "start").chmod(0o755)
    (project.folder / ".env").write_text("KEY=zq-open-sesame")
    text = compose(
        image=llama_images.replace("{version}", "6441"),
        entrypoint="/start",
        environment={"LISTEN": 9123, "KEY": "${KEY}"},
        volumes=["./models:/models:ro", "./start:/start:ro"],
    )
    run = decide(project, "compose.yaml", text, "--versions", "6441,6999")
    assert_only_the_second_cuts_streams(run)
    assert not (project.folder / "ran").exists()
    stored = "".join(path.read_text(errors="replace") for path in run.out.rglob("*") if path.is_file())
    assert ("{port} is no placeholder" in stored, "sesame" in stored) == (True, False)


@pytest.mark.long
def test_explain_adds_its_flags_to_an_inline_script(project, llama_images):
    script = f"echo starting && llama-server -m /models/tiny.gguf {FLAGS} --host 0.0.0.0; echo ended"
    text = compose(image=llama_images.format(version=6441), entrypoint=["sh", "-c", script])
    decide(project, "compose.yaml", text, "--versions", "6441,6999")
    explained = project.hotfire("explain", "hotfire.yaml", *ONLY_THE_LOAD[1:])
    assert "With `-kvu` every response is complete" in explained.stdout, explained


@pytest.mark.long
def test_ollama_starts_through_a_script_that_makes_its_model(project, ollama_images):
    script = """#!/bin/sh
ollama serve &
until ollama list; do sleep 1; done
sleep 3
ollama create mine -f /models/Modelfile
wait
"""
    (project.folder / "start.sh").write_text(script)
    (project.folder / "models/Modelfile").write_text("FROM /models/tiny.gguf\n")
    text = compose(
        image=ollama_images.format(version="0.12.10"),
        entrypoint=["sh", "/start.sh"],
        volumes=["./models:/models:ro", "./start.sh:/start.sh:ro"],
    )
    (project.folder / "compose.yaml").write_text(text)
    assert project.hotfire("init", "--from", "compose.yaml", "--no-workflows", "--versions", "0.12.10,0.24.0").code == 0
    # Ollama gives up on a response that repeats a token thirty times, which random weights could do.
    run = project.hotfire("run", "hotfire.yaml", *ONLY_THE_LOAD, "--set", "workload.max_tokens=24")
    assert (run.code, [cell["environment"]["engine_version"] for cell in run.cells]) == (0, ["0.12.10", "0.24.0"]), run


@pytest.mark.long
def test_a_dockerfile_is_built_on_each_version(project, llama_images, daemon):
    project.env["HOTFIRE_CACHE"] = str(project.folder / "cache")
    dockerfile = f"""ARG TAG=6441
FROM {llama_images.replace("{version}", "${TAG}")}
COPY models/tiny.gguf /baked/
RUN echo "{FLAGS}" > /flags
ENTRYPOINT read flags < /flags; exec llama-server -m /baked/tiny.gguf $flags
"""
    try:
        assert_only_the_second_cuts_streams(decide(project, "Dockerfile", dockerfile, "--versions", "6441,6999"))
    finally:
        pruned = project.hotfire("clean", "--prune")
    assert pruned.stdout.count("image hotfire-overlay:") >= 2, pruned


def test_a_unit_runs_with_no_container(project, llama_prefix):
    unit = f"""[Service]
WorkingDirectory={project.folder}
Environment="MORE={FLAGS}" LD_LIBRARY_PATH={llama_prefix("6441")}/lib CUDA_VISIBLE_DEVICES=
ExecStartPre=/usr/bin/touch {project.folder}/ran
ExecStart={llama_prefix("6441")}/bin/llama-server -m models/tiny.gguf --port 1 \\
    --log-file {project.folder}/ran $MORE
"""
    assert_only_the_second_cuts_streams(decide(project, "llm.service", unit, "--versions", "b6441,b6999"))
    assert not (project.folder / "ran").exists()


@contextmanager
def production(daemon, image, **options):
    container = daemon.containers.run(image, detach=True, **options)
    try:
        yield container
    finally:
        container.remove(force=True)


def publish(daemon, image, name):
    """Gives the registry this image under the name, and leaves the name on this host with it."""
    daemon.images.get(image).tag(name)
    assert '"error"' not in daemon.images.push(name)
    return daemon.images.get(name).id


@pytest.mark.long
def test_a_floating_tag_on_real_builds(project, llama_images, daemon, image_name, tmp_path_factory):
    with registry(tmp_path_factory.mktemp("registry")) as address:
        name, (old, new) = image_name("latest", f"{address}/"), (llama_images.format(version=n) for n in (6441, 6999))
        publish(daemon, old, name)
        publish(daemon, new, name)
        daemon.images.get(old).tag(name)
        run = decide(project, "compose.yaml", compose(image=name, command=f"-m /models/tiny.gguf {FLAGS}"))
    assert_only_the_second_cuts_streams(run)
    assert "Do not upgrade to llama.cpp latest: it breaks responses, and current does not" in run.stdout


def test_what_runs_is_the_baseline_of_a_floating_tag_and_the_tag_stays(
    project, double_image, daemon, image_name, tmp_path_factory
):
    def release(flags):
        recipe = f"FROM {double_image}\nCMD {json.dumps(['--host', '0.0.0.0', *flags])}"
        return daemon.images.build(fileobj=io.BytesIO(recipe.encode()), tag=image_name(f"r{len(flags)}"), rm=True)[0].id

    with registry(tmp_path_factory.mktemp("registry")) as address:
        name = image_name("latest", f"{address}/")
        running = publish(daemon, release([]), name)
        with production(daemon, name):
            up_to_date = decide(project, "compose.yaml", compose(image=name))
            # Someone has pulled a release since, and has not restarted.
            on_this_host = publish(daemon, release(["--port=8000"]), name)
            newest = publish(daemon, release(["--fault", "exit"]), name)
            daemon.images.get(on_this_host).tag(name)
            run = project.hotfire("run", "hotfire.yaml", *ONLY_THE_LOAD)
        assert daemon.images.get(name).id == on_this_host
    assert (up_to_date.code, up_to_date.stdout.startswith("Nothing changed")) == (0, True), up_to_date
    assert [(cell["version"], cell["environment"]["source_id"]) for cell in run.cells] == [
        ("current", running),
        ("latest", newest),
    ]
    assert (run.code, "alive" in failed(run.cells[1])) == (1, True), run


def test_init_says_which_releases_are_newer(project, double_image, daemon, image_name, tmp_path_factory):
    with registry(tmp_path_factory.mktemp("registry")) as address:
        for tag in ("v0.9.0", "v0.10.2", "v0.11.0", "v0.12.0", "v0.13.0rc1", "v0.14.0-cu130", "latest"):
            publish(daemon, double_image, image_name(tag, f"{address}/"))
        (project.folder / "compose.yaml").write_text(compose(image=image_name("v0.10.2", f"{address}/")))
        said = project.hotfire("init", "--from", "compose.yaml", "--no-workflows").stdout
    assert "2 releases after v0.10.2: v0.11.0, v0.12.0\n" in said
    assert "hotfire run hotfire.yaml --gate --versions v0.10.2,v0.12.0\n" in said
