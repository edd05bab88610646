"""Deployments in which two versions could silently be one engine, or a secret could show."""

import json
from pathlib import Path

import pytest

from hotfire.common.errors import UserError
from hotfire.matrix.command import build_command
from hotfire.report.plan import plan_as_json
from tests.matrix.planning import cells_of, problems_of

SERVES = '\nCMD ["vllm", "serve", "a/b"]'
OFFICIAL = "FROM vllm/vllm-openai:v1\n"
CLONE = "git clone https://example.com/llama.cpp"


@pytest.mark.parametrize(
    ("dockerfile", "args", "pip"),
    [
        (f"FROM ubuntu\nARG LLAMA_CUDA_VERSION=12\nARG LLAMA_REF=b1\nRUN {CLONE} -b $LLAMA_REF", ["LLAMA_REF"], ()),
        ("FROM python\nARG VLLM_VERSION=1\nENV V=$VLLM_VERSION\nRUN pip install vllm==$V", ["VLLM_VERSION"], ()),
        ("FROM python\nARG VLLM_VERSION=1\nLABEL v=$VLLM_VERSION\nRUN pip install vllm==1", [], ("vllm==2",)),
        (f"{OFFICIAL}RUN pip install git+https://example.com/vllm.git@main", [], ("vllm==2",)),
        (f"{OFFICIAL}ARG LLAMA_REF=b1\nRUN {CLONE} -b $LLAMA_REF", ["LLAMA_REF"], ()),
        ("FROM python\nRUN pip install vllm && \\\n python - <<END\nfrom a import b\nEND", [], ("vllm==2",)),
        (f"{OFFICIAL}RUN pip install /wheels/vllm-0.1+cu128-cp38-abi3.whl", [], ("vllm==2",)),
    ],
)
def test_the_version_goes_where_the_engine_comes_from(planned, dockerfile, args, pip):
    cell = planned(dockerfile + SERVES, "versions: ['2']")
    assert (list(cell.build.args), cell.settings.pip, cell.settings.image.endswith(":2")) == (args, pip, False)


@pytest.mark.parametrize(
    ("server", "why"),
    [
        (f"FROM ubuntu\nRUN {CLONE} && git switch --detach b1{SERVES}", "nothing in its Dockerfile"),
        ("FROM ollama/ollama AS a\nFROM ubuntu\nRUN curl ollama.example/install.sh | sh" + SERVES, "nothing in its"),
        ("docker run --entrypoint sh vllm/vllm-openai:v1 -c 'pip install vllm==1 && vllm serve a/b'", "installs"),
        ("docker run python:3.12 sh -c 'pip install vllm && vllm serve a/b'", "installs the engine"),
        ("docker run -v .:/usr/lib/dist-packages/vllm vllm/vllm-openai:v1 a/b", "holds the engine"),
    ],
)
def test_an_engine_that_no_version_would_change_is_refused(tmp_path, server, why):
    (tmp_path / "server").write_text(server)
    assert why in problems_of(tmp_path, "deployment: server\nversions: [1, 2]")


@pytest.mark.parametrize("versions", ["", "\nversions: ['0.9', '0.11']"])
def test_against_follows_what_a_script_installs(changed, versions):
    script = "#!/bin/sh\npip install vllm=={} transformers==4.1\nvllm serve a/b"
    then = {"matrix": f"deployment: server{versions}", "server": script.format("0.10")}
    cells = changed(then, {"server": script.format("0.12")})
    assert [cell.settings.pip for cell in cells] == [
        (f"vllm=={each}", "transformers==4.1") for each in ("0.10", "0.12")
    ]


def test_against_does_not_let_versions_stand_in_for_another_program(changed):
    then = {"matrix": "deployment: server\nversions: [1, 2]", "server": "#!/bin/sh\n. /a/bin/activate\nvllm serve a/b"}
    with pytest.raises(UserError, match="replace its program"):
        changed(then, {"server": then["server"].replace("/a/", "/b/")})


def test_against_does_not_pass_an_override_that_git_lacks(changed):
    compose = "services: {llm: {image: 'vllm/vllm-openai:v1', command: a/b}}"
    then = {"matrix": "deployment: compose.yaml", "compose.yaml": compose}
    with pytest.raises(UserError, match=r"git does not hold compose\.override\.yaml"):
        changed(then, {"compose.override.yaml": compose.replace("v1", "v2")})


@pytest.mark.parametrize(
    ("server", "untracked"),
    [
        ("#!/bin/sh\n. ./setup-env.sh\ndocker run vllm/vllm-openai:v1 a/b", "setup-env.sh"),
        (f"{OFFICIAL}COPY env.yaml /{SERVES}", "env.yaml"),
        (f"{OFFICIAL}COPY . /app{SERVES}", "sitecustomize.py"),
        ("docker run -v ./:/app vllm/vllm-openai:v1 a/b", "sitecustomize.py"),
    ],
    ids=["a script with env in its name", "a copied file", "in a copied folder", "in a mounted folder"],
)
def test_against_does_not_pass_a_file_that_git_lacks(changed, server, untracked):
    with pytest.raises(UserError, match=f"git does not hold {untracked}"):
        changed({"server": server}, {untracked: "true"})


def test_against_minds_no_results_notes_or_ignored_files_in_a_copied_folder(changed, tmp_path):
    (tmp_path / "out").mkdir()
    now = {"out/plan.json": "{}", "out/results.json": "{}", "notes.md": "a", "scratch.py": "a", ".env": "A=1"}
    assert len(changed({"server": f"{OFFICIAL}COPY . /app{SERVES}", ".gitignore": "scratch.py"}, now)) == 2


def test_the_baseline_is_built_with_old_binds_and_with_what_git_ignores(changed):
    then = {"server": f"{OFFICIAL}COPY *.gguf /\nRUN --mount=source=r.txt,target=/r cat /r{SERVES}", "r.txt": "old"}
    old, _ = changed(then, {"r.txt": "new", "a.gguf": "weights"})
    assert [Path(old.build.context, name).read_text() for name in ("r.txt", "a.gguf")] == ["old", "weights"]


@pytest.mark.parametrize("start", ["./llama-server -hf a/b", "./run.sh -m sglang.launch_server"])
def test_a_wrapper_is_followed_and_never_run(planned, start):
    wrapper = "#!/bin/sh\nrm -rf data\nexec /opt/llama-server -hf c/d"
    cell = planned(f"#!/bin/sh\n{start}", **{"llama-server": wrapper, "run.sh": wrapper})
    assert (build_command(cell).words[0], cell.model) == ("/opt/llama-server", "c/d")


def test_a_process_gets_none_of_productions_sockets_or_libraries(planned):
    script = "#!/bin/sh\nLD_PRELOAD=/srv/libvllm.so PROMETHEUS_MULTIPROC_DIR=/srv/m vllm serve a/b --uds /srv/v.sock"
    assert "/srv" not in str(build_command(planned(script, "versions: [1]")))


CHART = {
    "Chart.yaml": "apiVersion: v2\nname: a\nversion: 1.0.0",
    "templates/pod.yaml": "kind: Pod\nmetadata: {name: a}\nspec:\n  containers:\n  - {name: a, args: [a/b], "
    "image: 'vllm/vllm-openai:v1', env: [{name: LIC, value: '{{ .Values.a.lic }}'}]}",
}


@pytest.mark.parametrize(
    "files",
    [
        {"server": "services: {a: {build: {context: ., args: [LIC]}}}"},
        {"server": '#!/bin/sh\n. ./.env\ndocker build -t a --build-arg L="$LIC" .\ndocker run a'},
        {"server": "#!/bin/sh\n. ./.env\ndocker run -e A=${LIC#*:} -e B=${LIC^^} vllm/vllm-openai:v1 a/b"},
        {"server": "services: {a: {build: ., env_file: a.env}}", "a.env": "PASS=ab$sesame12"},
        CHART | {"secrets.yaml": "a: {lic: open-sesame}"},
    ],
)
def test_no_part_of_a_secret_shows(tmp_path, files):
    (tmp_path / "templates").mkdir()
    for name, text in ({".env": "LIC=me:open-sesame", "Dockerfile": f"{OFFICIAL}ARG LIC{SERVES}"} | files).items():
        (tmp_path / name).write_text(text)
    assert (
        b"sesame"
        not in plan_as_json(cells_of(tmp_path, f"deployment: {min(files.keys() & {'server', 'secrets.yaml'})}")).lower()
    )


def test_a_long_header_is_read_at_once(planned):
    assert planned("# a note\n\n" * 200 + "services: {a: {image: 'vllm/vllm-openai:v1', command: a/b}}").model == "a/b"


def test_the_file_that_is_named_wins_over_compose_file(tmp_path):
    for name in ("compose", "other"):
        (tmp_path / f"{name}.yaml").write_text(f"services: {{a: {{image: 'vllm/vllm-openai:v1', command: a/{name}}}}}")
    (tmp_path / ".env").write_text("COMPOSE_FILE=other.yaml")
    assert cells_of(tmp_path, "deployment: compose.yaml")[0].model == "a/compose"


def test_arithmetic_and_unset_variables_are_followed(planned):
    script = "#!/bin/bash\nN=1; ((N+=5)); let N++; for i in {1..2}; do ((N = N + i)); done\n"
    cell = planned(script + "export A=1 B=2 C=3; export -n A; env -u B vllm serve a/b --seed $N")
    assert (cell.settings.args, cell.settings.env) == (("--seed", "10"), {"C": "3"})


def test_an_installers_placeholder_is_asked_for_and_a_file_of_keys_is_not_needed(planned):
    cell = planned("[Service]\nExecStart=llama-server -hf a/b --api-key-file /etc/keys --lora @PREFIX@/a.gguf")
    assert (cell.deployed.missing[0].startswith("the variable PREFIX"), "/etc/keys" in cell.settings.args) == (
        True,
        False,
    )
    assert "--api-key" in cell.settings.args


def test_a_model_that_is_split_over_two_gpus_gets_two(planned):
    assert planned("docker run --gpus all ghcr.io/ggml-org/llama.cpp:server-cuda-b1 -hf a/b -ts 3,0,0.5").gpus == 2


def test_an_application_on_the_engines_image_is_not_the_engine(planned):
    services = {
        name: {"image": "vllm/vllm-openai:v1", "entrypoint": name} for name in ("uvicorn a:b", "vllm serve a/b")
    }
    assert planned(json.dumps({"services": dict(zip("ab", services.values(), strict=True))})).deployed.container == "b"
