"""Where the versions come from, for a deployment that names no plain image."""

import json
import re
from pathlib import Path

import pytest
import yaml

from hotfire.common.errors import UserError
from hotfire.deployment.dockerfile import with_base
from hotfire.matrix.command import build_command
from hotfire.matrix.deployed import Current
from hotfire.report.plan import plan_as_text
from tests.matrix.planning import cells_of, problems_of

SERVES = '\nCMD ["vllm", "serve", "a/b"]'


@pytest.mark.parametrize(
    ("dockerfile", "image", "pip", "args"),
    [
        ("FROM --platform=linux/amd64 vllm/vllm-openai:v1 AS a\nFROM a", "vllm/vllm-openai:v2", (), {}),
        ("FROM mirror/ours:v1", "mirror/ours:v2", (), {}),
        ("FROM vllm/vllm-openai:v1 AS a\nFROM ubuntu:24.04\nCOPY --from=a /a /a", "vllm/vllm-openai:v2", (), {}),
        ("FROM vllm/vllm-openai:v1\nRUN pip install vllm[audio]", "vllm/vllm-openai:v2", (), {}),
        ("FROM vllm/vllm-openai:v1\nRUN pip install vllm==1.1", "vllm/vllm-openai:v1", ("vllm==2",), {}),
        ("FROM python:3.12\nCOPY r.txt .\nRUN pip install -r r.txt", "python:3.12", ("vllm==2",), {}),
        (
            "FROM nvidia/cuda:12.4\nARG VLLM_REF=v1\nRUN git clone -b $VLLM_REF x",
            "nvidia/cuda:12.4",
            (),
            {"VLLM_REF": "v2"},
        ),
    ],
)
def test_a_version_replaces_what_gives_a_dockerfile_its_engine(planned, dockerfile, image, pip, args):
    cell = planned(dockerfile + SERVES, "versions: [v2]", **{"r.txt": "numpy\nvllm>=1\n"})
    assert (cell.settings.image, cell.settings.pip, cell.build.args) == (image, pip, args)
    rebased = with_base(dockerfile, cell.build, "other:1").splitlines()
    assert ("other:1" in rebased[0].split(), rebased[1:]) == (True, dockerfile.splitlines()[1:])


def test_a_dockerfile_that_names_no_version_is_not_compared_by_its_base(tmp_path):
    (tmp_path / "server").write_text("FROM ubuntu:24.04\nRUN cmake --build ." + SERVES)
    assert "nothing in its Dockerfile names" in problems_of(tmp_path, "deployment: server\nversions: [1, 2]")


@pytest.mark.parametrize("name", ["server", "patch.py"])
def test_against_builds_the_baseline_from_the_files_of_then(changed, name):
    files = {"server": "FROM vllm/vllm-openai:v1\nCOPY patch.py /" + SERVES, "patch.py": "old"}
    old, new = changed(files, {name: files[name] + "\n# new"})
    paths = [Path(cell.build.dockerfile if name == "server" else f"{cell.build.context}/{name}") for cell in (old, new)]
    assert (["# new" in path.read_text() for path in paths], new.doubts) == ([False, True], ())


UNIT = """[Service]
Environment=PATH=/srv/venv/bin PYTHONPATH=/srv/vllm VLLM_CACHE_ROOT=/srv/cache KEPT=1
ExecStart=/srv/venv/bin/python3.12 -m vllm.entrypoints.openai.api_server --model a/b --download-dir /srv/hub
"""


def test_a_process_of_another_version_has_nothing_of_productions_install(planned):
    cell = planned(UNIT, "versions: [v2]")
    command = build_command(cell)
    assert (cell.settings.pip, cell.settings.env, command.words[0]) == (("vllm==2",), {"KEPT": "1"}, "python")
    assert "/srv" not in " ".join(command.words)
    assert build_command(planned(UNIT)).words[0] == "/srv/venv/bin/python3.12"


def test_a_drop_in_replaces_the_units_command(tmp_path):
    (tmp_path / "a.service").write_text(UNIT)
    (tmp_path / "a.service.d").mkdir()
    (tmp_path / "a.service.d/own.conf").write_text("[Service]\nExecStart=\nExecStart=/bin/sh -c 'vllm serve c/d'")
    assert cells_of(tmp_path, "deployment: a.service")[0].model == "c/d"


def test_ollama_as_a_process_gets_a_gpu_and_not_productions_store(planned):
    cell = planned("[Service]\nEnvironment=OLLAMA_MODELS=/srv/models OLLAMA_NUM_PARALLEL=4", "models: [a]")
    assert (cell.gpus, cell.settings.env) == (1, {"OLLAMA_NUM_PARALLEL": "4"})


def test_a_binary_of_unknown_origin_is_asked_about(tmp_path):
    (tmp_path / "server").write_text("#!/bin/sh\n./build/bin/llama-server -m a.gguf")
    assert 'add conda: "llama.cpp =={version}", or image' in problems_of(tmp_path, "deployment: server\nversions: [1]")


def test_a_script_gets_its_arguments_and_a_flag_that_it_computes_can_be_given(tmp_path):
    (tmp_path / "server").write_text('#!/bin/sh\nvllm serve "$1" --seed $(date +%s) --port $(free-port)')
    (cell,) = cells_of(tmp_path, "deployment: server")
    assert [each.partition(":")[0] for each in cell.deployed.missing] == [
        "the script's argument 1",
        "what $(date) prints, since hotfire runs no script",
    ]
    (cell,) = cells_of(tmp_path, "deployment: {file: server, args: a/b}\nargs: --seed 1")
    assert (cell.model, cell.settings.args, cell.deployed.missing) == ("a/b", ("--seed", "1"), ())


def test_what_a_script_reads_from_an_env_file_is_withheld(planned):
    script = "#!/bin/sh\nset -a; . ./.env; set +a\nvllm serve a/b --team $TEAM --max-model-len $WINDOW"
    shown = plan_as_text([planned(script, **{".env": "TEAM=of-sesame\nWINDOW=4096\nOTHER=sesame-too"})])
    assert ("sesame" in shown, "--max-model-len 4096" in shown) == (False, True)


@pytest.fixture
def running(monkeypatch):
    found = Current("vllm/vllm-openai@sha256:abc", False, "what runs")
    monkeypatch.setattr("hotfire.matrix.plan.find_current", lambda *_: found)
    return found.image


def test_a_pull_request_that_pins_a_floating_tag_is_compared_with_what_runs(changed, running):
    cells = changed({"server": "docker run vllm/vllm-openai a/b"}, {"server": "docker run vllm/vllm-openai:v2 a/b"})
    assert [cell.settings.image for cell in cells] == [running, "vllm/vllm-openai:v2"]


def test_and_is_refused_where_nothing_runs(changed):
    with pytest.raises(UserError, match=r"floating tag, so git does not show .* pin it"):
        changed({"server": "docker run vllm/vllm-openai a/b"}, {"server": "docker run vllm/vllm-openai:v2 a/b"})


def test_current_can_be_compared_with_any_release(tmp_path, running):
    (tmp_path / "server").write_text("docker run vllm/vllm-openai a/b")
    cells = cells_of(tmp_path, "deployment: server\nversions: [current, v2]", to_run=True)
    assert [cell.settings.image for cell in cells] == [running, "vllm/vllm-openai:v2"]


def test_init_takes_versions_with_no_deployment(project):
    assert project.hotfire("init", "--engine", "ollama", "--versions", "1.1,1.2", "--no-workflows").code == 0
    images = {cell["image"] for cell in project.hotfire("plan", "hotfire.yaml", "--json").json["cells"]}
    assert images == {"ollama/ollama:1.1", "ollama/ollama:1.2"}


def services(**named):
    return yaml.safe_dump({"services": named})


ENGINE = {"image": "vllm/vllm-openai:${TAG:-v1}", "command": "a/b --seed 1"}


@pytest.mark.parametrize(
    "files",
    [
        {
            "compose.yaml": services(llm=ENGINE),
            "docker-compose.override.yml": services(llm={"command": "a/b --seed 2"}),
        },
        {
            "compose.yaml": services(llm=ENGINE),
            "prod.yaml": services(llm={"command": "a/b --seed 2"}),
            ".env": "COMPOSE_FILE=compose.yaml:prod.yaml",
        },
        {
            "compose.yaml": services(llm={"extends": {"file": "in/b.yaml", "service": "b"}}),
            "in/b.yaml": services(b=ENGINE | {"command": "a/b --seed 2"}),
        },
        {
            "compose.yaml": "include: [in/b.yaml]",
            "in/b.yaml": services(llm=ENGINE | {"command": "a/b --seed ${N}", "profiles": ["gpu"]}),
            "in/.env": "N=2",
        },
        {
            "compose.yaml": services(
                llm=ENGINE | {"command": "a/b --seed 2 --port ${PORT}", "ports": ["${BIND_IP}:${PORT}:${PORT}"]},
                web={"image": "web", "env_file": "none", "command": "${A:?}", "volumes": ["${DATA}:/d"]},
            )
        },
    ],
    ids=["override", "COMPOSE_FILE", "extends", "include", "what only others need"],
)
def test_compose_runs_what_compose_up_would_now_and_at_a_ref(changed, tmp_path, files):
    (tmp_path / "in").mkdir()
    then = files | {"matrix": "deployment: compose.yaml"}
    cells = changed(then, {name: re.sub(r"(seed |N=)2", r"\g<1>3", text) for name, text in files.items()})
    assert [(cell.settings.args, cell.deployed.missing) for cell in cells] == [(("--seed", n), ()) for n in "23"]


def test_an_env_file_is_read_as_compose_reads_it(planned):
    variables = "A=one\nB='${A}'\nC=$A$$\nD=${NONE-x}"
    cell = planned(
        services(llm=ENGINE | {"env_file": ["vars", {"path": "raw", "format": "raw"}]}), vars=variables, raw="E='$A'"
    )
    assert cell.settings.env == {"A": "one", "B": "${A}", "C": "one$", "D": "x", "E": "'$A'"}


def test_composes_message_quotes_no_line_of_an_env_file(tmp_path):
    (tmp_path / "server").write_text(services(llm=ENGINE))
    (tmp_path / ".env").write_text('A=1\nKEY="open-sesame')
    said = problems_of(tmp_path, "deployment: server")
    assert (said.startswith(".env:2: "), "sesame" in said) == (True, False), said


POD = {"containers": [{"name": "c", "image": "vllm/vllm-openai:v1", "args": ["a/b"]}]}


def test_kustomize_renders_an_overlay_with_the_base_of_each_side(changed, tmp_path):
    def base(seed):
        containers = [POD["containers"][0] | {"args": ["a/b", "--seed", seed]}]
        return json.dumps(
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": containers}}
        )

    for folder in ("base", "prod"):
        (tmp_path / folder).mkdir()
    files = {
        "matrix": "deployment: prod",
        "base/kustomization.yaml": "resources: [pod.yaml]",
        "base/pod.yaml": base("1"),
        "prod/kustomization.yaml": "resources: [../base]\nimages: [{name: vllm/vllm-openai, newTag: v7}]",
    }
    cells = changed(files, {"base/pod.yaml": base("2")})
    assert [(cell.version, cell.settings.args[1]) for cell in cells] == [("v7@HEAD", "1"), ("v7", "2")]


def test_a_chart_that_runs_away_is_stopped(tmp_path):
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: a, version: 1.0.0}")
    (tmp_path / "templates/a.yaml").write_text('{{ repeat 2000000000 "x" }}')
    assert "Chart.yaml: filled in, it takes over 512 MiB" in problems_of(tmp_path, "deployment: Chart.yaml")


def test_a_config_map_in_the_next_file_is_found(planned):
    container = POD["containers"][0] | {"envFrom": [{"configMapRef": {"name": "m"}}]}
    server = json.dumps({"kind": "Own", "spec": {"groups": [{"template": {"spec": {"containers": [container]}}}]}})
    cell = planned(server, **{"map.yaml": "{kind: ConfigMap, metadata: {name: m}, data: {A: b}}"})
    assert (cell.settings.env, Path(cell.deployed.files[0]).name) == ({"A": "b"}, "map.yaml")


@pytest.mark.parametrize(
    ("line", "model", "gpus"),
    [("vllm serve a/b -tp 2 -pcp 2", "a/b", 4), ("sglang serve a/b --tp 2", "a/b", 2)],
)
def test_newer_ways_to_name_the_model_and_the_gpus(planned, line, model, gpus):
    cell = planned(f"docker run --entrypoint '' own:1 {line}")
    assert (cell.model, cell.gpus, build_command(cell).words.count(model)) == (model, gpus, 1)


def test_a_settings_file_that_the_script_writes_is_given_to_the_engine(planned):
    script = 'cat > v.yaml <<END\nmodel: "a/b"\ntensor-parallel-size: ${TP:-2}\nEND\n'
    for line in ("vllm serve --config v.yaml", "docker run -v ./v.yaml:/v.yaml vllm/vllm-openai --config /v.yaml"):
        cell = planned(f"#!/bin/sh\n{script}{line}")
        assert (cell.model, cell.gpus, cell.deployed.missing) == ("a/b", 2, ())


def test_a_script_that_a_dockerfile_writes_is_read(planned):
    steps = "RUN echo '#!/bin/sh' > /s && echo 'vllm serve a/b --port 9' >> /s"
    cell = planned(f'FROM vllm/vllm-openai:v1\n{steps}\nENTRYPOINT ["/s"]')
    assert (cell.model, cell.profile.port) == ("a/b", 9)


def test_a_clone_of_the_engine_is_made_at_the_versions_tag(planned):
    dockerfile = "FROM ubuntu:24.04\nRUN git clone https://example.org/a/llama.cpp && make\nCMD llama-server -m /a.gguf"
    assert "git clone --branch b6999 https:" in with_base(
        dockerfile, planned(dockerfile, "versions: [6999]").build, "a"
    )


def test_a_size_that_the_script_counts_takes_every_gpu(planned):
    assert planned("docker run --gpus 4 --entrypoint sh x -c 'vllm serve a/b -tp $(nvidia-smi -L | wc -l)'").gpus == 4
