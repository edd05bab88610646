"""--against: a git ref is the baseline."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

from hotfire.commands.init import scaffold
from hotfire.common.errors import UserError
from hotfire.matrix.plan import plan
from hotfire.report.plan import plan_as_text
from hotfire.sources.builtin_models import write_model
from tests.project import failed, scenarios


def commit(folder, **files):
    for name, text in files.items():
        (folder / name).write_text(text)
    for words in ("init", "add .", "-c user.name=a -c user.email=a@example.invalid commit -m a"):
        subprocess.run(["git", *words.split()], cwd=folder, check=True, capture_output=True)


def line(tag="v0.9.0", rest="a/b", options=""):
    return f"docker run {options} vllm/vllm-openai:{tag} {rest}"


def test_a_new_tag_is_compared_with_the_old_under_todays_load(changed):
    now = {"server": line("v0.10.0"), "matrix": "deployment: server\nconcurrency: [1, 4]\nworkload: {max_tokens: 9}"}
    cells = changed({"server": line()}, now)
    assert [(cell.id, cell.baseline_id) for cell in cells[2:]] == [
        ("v0.9.0-a/b-c4", None),
        ("v0.10.0-a/b-c4", "v0.9.0-a/b-c4"),
    ]
    assert [cell.settings.image[-6:] for cell in cells[2:]] == ["v0.9.0", "0.10.0"]
    assert {cell.settings.workload.max_tokens.high for cell in cells} == {9}


def test_the_plan_says_which_version_each_deployment_starts(changed):
    shown = plan_as_text(changed({"server": line()}, {"server": line("v0.10.0")}))
    assert [each.rpartition(", for ")[2] for each in shown.splitlines() if each.startswith("server:")] == [
        "v0.9.0",
        "v0.10.0",
    ]


def test_a_new_flag_and_model_are_compared_under_one_tag(changed):
    old, new = changed({"server": line()}, {"server": line(rest="a/c --enforce-eager")})
    assert (old.version, old.model, old.settings.args, old.is_baseline) == ("v0.9.0@HEAD", "a/b", (), True)
    assert (new.baseline_id, new.row, new.settings.args) == (old.id, old.row, ("--enforce-eager",))


@pytest.mark.parametrize(("now", "compared"), [("[1, 2, 3, 4]", ["2", "3", "4"]), ("[1, 2]", ["2@HEAD", "2"])])
def test_the_last_listed_version_is_the_baseline_of_the_new_ones(changed, now, compared):
    cells = changed(
        {"matrix": "image: a:{version}\nversions: [1, 2]"}, {"matrix": f"image: a:{{version}}\nversions: {now}"}
    )
    assert [cell.version for cell in cells] == compared


def test_the_baseline_gets_the_files_that_were_there(changed, tmp_path):
    (tmp_path / "etc").mkdir()
    server = line(rest="a/b --config /cfg/vllm.yaml", options="-v ./etc:/cfg --env-file vars")
    cells = changed(
        {"server": server, "etc/vllm.yaml": "seed: 1", "vars": "A=1"}, {"etc/vllm.yaml": "seed: 2", "vars": "A=2"}
    )
    mounted = [Path(cell.settings.docker.volumes[0].partition(":")[0], "vllm.yaml").read_text() for cell in cells]
    assert mounted == ["seed: 1", "seed: 2"]
    assert [(cell.config["--seed"], cell.settings.env["A"]) for cell in cells] == [("1", "1"), ("2", "2")]
    (tmp_path / "etc/weights").touch()
    (tmp_path / "etc/vllm.yaml").unlink()
    old, over = plan([str(tmp_path / "matrix")], against="HEAD")[0].settings.docker.volumes
    assert (over, Path(old.partition(":")[0], "vllm.yaml").read_text()) == (
        f"{tmp_path}/etc/weights:/cfg/weights",
        "seed: 1",
    )


@pytest.mark.parametrize("named_by_a_search", [None, "v1"])
def test_a_list_of_versions_does_not_hide_a_new_tag(changed, named_by_a_search):
    then = {"server": line(), "matrix": "deployment: server\nversions: [v0.9.0, v1]"}
    cells = changed(then, {"server": line("v1")}, versions=named_by_a_search)
    assert [cell.settings.image for cell in cells] == ["vllm/vllm-openai:v0.9.0", "vllm/vllm-openai:v1"]


def test_a_file_that_came_after_the_ref_is_not_the_baselines(changed, tmp_path):
    with pytest.raises(UserError, match=r"the image comes from ITS_TAG in \.env, which git does not hold"):
        changed({"server": "services: {a: {image: 'x:${ITS_TAG:-1}'}}"}, {".env": "ITS_TAG=2"})
    commit(tmp_path)
    assert [cell.version for cell in plan([str(tmp_path / "matrix")], against="HEAD~1")] == ["1", "2"]


def compose(service):
    return f"services: {{llm: {{image: 'vllm/vllm-openai:v0.9.0', {service}}}}}"


@pytest.mark.parametrize(
    ("server", "untracked", "words"),
    [
        (compose("command: 'a/b --max-model-len ${WINDOW:-9}'"), {".env": "WINDOW=5"}, r"hold WINDOW in \.env"),
        (compose("command: a/b, env_file: vars"), {"vars": "A=1"}, "hold A in vars"),
        (line(rest="a/b --chat-template /t", options="-v ./t.jinja:/t"), {"t.jinja": ""}, r"hold t\.jinja"),
        (line(rest="a/b --seed $ITS_SEED"), {}, "hold the shell's ITS_SEED"),
        (line("latest"), {}, "the tag latest moves"),
    ],
)
def test_nothing_changed_is_not_said_of_what_git_cannot_see(changed, monkeypatch, server, untracked, words):
    monkeypatch.setenv("ITS_SEED", "1")
    with pytest.raises(UserError, match=words):
        changed({"server": server}, untracked)


def test_an_untracked_secret_does_not_keep_a_change_from_being_tested(changed):
    then, now = (compose(f"command: a/b {flag}, env_file: vars") for flag in ("", "--enforce-eager"))
    assert len(changed({"server": then}, {"server": now, "vars": "HF_TOKEN=x"})) == 2


def test_nothing_changed_where_git_holds_it_all(changed, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "open-sesame")
    server = compose("command: a/b, env_file: vars, environment: [HF_TOKEN]")
    assert changed({"server": server, "vars": "A=1"}, {})[1].doubts == ("v0.9.0 starts just as it did at HEAD",)


@pytest.mark.parametrize(
    ("then", "now", "tested"),
    [
        ("[v0.7.0, v0.8.0]", "[v0.7.0, v0.8.0]", ["v0.9.0@HEAD", "v0.9.0"]),
        ("[v0.9.0, v0.10.0]", "[v0.9.0, v0.10.0]", ["v0.9.0@HEAD", "v0.9.0"]),
        ("[v0.8.0]", "[v0.7.0, v0.8.0, v0.10.0]", ["v0.9.0@HEAD", "v0.9.0", "v0.10.0"]),
    ],
)
@pytest.mark.parametrize("change", [{"server": line(rest="a/b --seed 1", options="-v ./t:/t")}, {"t": "new"}])
def test_a_changed_deployment_is_tested_on_the_tag_that_it_deploys(changed, change, then, now, tested):
    before = {"server": line(options="-v ./t:/t"), "t": "old", "matrix": f"deployment: server\nversions: {then}"}
    cells = changed(before, change | {"matrix": f"deployment: server\nversions: {now}"})
    assert [cell.version for cell in cells] == tested


def test_a_list_of_models_does_not_hide_a_new_model(changed):
    cells = changed({"server": line(), "matrix": "deployment: server\nmodels: [a/b]"}, {"server": line(rest="a/c")})
    assert [cell.model for cell in cells] == ["a/b", "a/c"]


@pytest.mark.parametrize(
    ("keys", "now", "hidden"),
    [
        ("env: {A: 3}", line(rest="a/b --seed 1 --new", options="-e A=2"), "A"),
        ("args: --seed 3", line(rest="a/b --seed 2 --new", options="-e A=1"), "--seed"),
        ("image: vllm/vllm-openai:v0.9.0", line("v1", "a/b --seed 1 --new", "-e A=1"), "its image"),
        ("memory: 1GiB", line(rest="a/b --seed 1", options="-e A=1 -m 9g"), "what changed"),
    ],
)
def test_no_other_key_of_the_matrix_hides_a_change(changed, keys, now, hidden):
    then = {"server": line(rest="a/b --seed 1", options="-e A=1"), "matrix": f"deployment: server\n{keys}"}
    with pytest.raises(UserError, match=f"keys of the matrix replace {hidden};"):
        changed(then, {"server": now})


@pytest.mark.parametrize(
    ("matrix", "words"),
    [
        ("command: sh serve.sh {port}", r"serve\.sh has changed"),
        ("url: http://127.0.0.1:1", "git does not show what ran at"),
        ("command: serve\npip: vllm", "the package vllm moves"),
    ],
)
def test_a_server_is_not_compared_with_itself(changed, matrix, words):
    with pytest.raises(UserError, match=words):
        changed({"matrix": matrix, "serve.sh": "old"}, {"serve.sh": "new"})


def test_a_process_gets_the_template_that_was_there(changed, tmp_path):
    cells = changed({"matrix": "command: serve\nargs: --chat-template t.jinja", "t.jinja": "old"}, {"t.jinja": "new"})
    assert [(tmp_path / cell.settings.args[1]).read_text() for cell in cells] == ["old", "new"]


def test_a_file_that_git_would_not_export_is_read(changed):
    cells = changed({"server": line(), ".gitattributes": "server export-ignore"}, {"server": line("v1")})
    assert [cell.version for cell in cells] == ["v0.9.0", "v1"]


def test_three_dots_mean_where_the_branch_left(tmp_path):
    commit(tmp_path, matrix="deployment: server", server=line())
    subprocess.run(["git", "branch", "early"], cwd=tmp_path, check=True)
    commit(tmp_path, server=line("v0.10.0"))
    subprocess.run("git branch upgraded && git switch -q early", shell=True, cwd=tmp_path, check=True)
    commit(tmp_path, server=line(rest="a/b --seed 1"))
    cells = plan([str(tmp_path / "matrix")], against="upgraded...")
    assert [cell.version for cell in cells] == ["v0.9.0@upgraded", "v0.9.0"]


def test_the_gate_says_which_file_it_does_not_watch(changed, monkeypatch):
    monkeypatch.setenv("HOTFIRE_WATCHED", "matrix\nserver\n")
    with pytest.raises(UserError, match="a change to vars would not start the gate"):
        changed({"server": line(), "vars": "A=1"}, {"server": line(options="--env-file vars")})


def test_init_watches_every_file_that_the_deployment_reads(tmp_path):
    service = (
        "command: a/b --config /etc/v.yaml, env_file: vars, volumes: ['./v.yaml:/etc/v.yaml', './t:/t', '/tmp:/x']"
    )
    commit(tmp_path, **{"compose.yaml": compose(service), "vars": "A=1", "v.yaml": "seed: 1", "t": ""})
    list(scaffold(tmp_path, "vllm", {"deployment": "compose.yaml"}))
    gate = yaml.safe_load((tmp_path / ".github/workflows/hotfire-gate.yml").read_text())
    assert set(gate["env"]["HOTFIRE_WATCHED"].split()) >= {
        "hotfire.yaml",
        "compose.yaml",
        ".env",
        "vars",
        "v.yaml",
        "t",
    }
    assert "paths" not in gate[True]["push"]


def test_the_baseline_gets_the_weights_that_were_there(changed):
    old, new = changed({"server": "docker run -v ./:/m x/llama.cpp -m /m/a.gguf", "a.gguf": "old"}, {"a.gguf": "new"})
    assert ([cell.located_model.path.read_text() for cell in (old, new)], new.baseline_id) == (["old", "new"], old.id)


@pytest.mark.parametrize(
    ("ref", "words"), [("nowhere", "fetch it first"), ("--all", "fetch it first"), ("HEAD", "a later ref")]
)
def test_a_ref_that_cannot_be_compared_is_refused(tmp_path, ref, words):
    commit(tmp_path, other="")
    (tmp_path / "server").write_text(line())
    (tmp_path / "matrix").write_text("deployment: server")
    with pytest.raises(UserError, match=words):
        plan([str(tmp_path / "matrix")], against=ref)


def test_a_search_takes_the_ref_as_its_good_end(project):
    project.write(versions=["1"])
    commit(project.folder)
    project.write(versions=scenarios(**{"1": "--short-answers"}))
    found = project.hotfire("bisect", "matrix.yaml", "--against", "HEAD", "--certain", "--json").json
    assert (found["last_good"], found["first_bad"]) == ("1@HEAD", "1")


@pytest.mark.engine
@pytest.mark.long
def test_from_a_compose_file_to_the_cut_streams_of_6999(project, llama_images):
    write_model("builtin:tiny", project.folder / "models/tiny.gguf")
    compose = f"""
services:
  proxy: {{image: nginx, ports: ["443:443"]}}
  llm:
    image: {llama_images}
    command: -m /models/tiny.gguf --threads 1 --port 9000
    environment: {{LLAMA_ARG_CTX_SIZE: 1024}}
    volumes: ["./models:/models:ro"]
    cpus: 64
    user: "0:0"
"""
    talks = [
        [{"from": "human", "value": f"Private ledger {number}: " + "flour and yeast, " * 15}] for number in range(5)
    ]
    chats = json.dumps([{"conversations": turns} for turns in talks])
    commit(project.folder, **{"compose.yaml": compose.replace("{version}", "6441"), "chats.json": chats})
    assert project.hotfire("init", "--from", "compose.yaml", "--prompts", "chats.json").code == 0
    (project.folder / "compose.yaml").write_text(compose.replace("{version}", "6999"))
    run = project.hotfire("run", "hotfire.yaml", "--against", "HEAD", "--set", "limits.speed_starts=0")
    old, new = (run.cell(version, concurrency=8) for version in ("6441", "6999"))
    # Now and then 6999 also aborts, when a prompt shares its start with one that was cut.
    assert (run.code, old["verdict"], failed(new) - {"alive"}) == (1, "pass", {"complete"}), run
    assert "Context size has been exceeded" in (run.out / new["record"]).with_name("engine.log").read_text()
