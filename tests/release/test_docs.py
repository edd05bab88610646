"""The manual's examples are run, and what it lists is what there is."""

import ast
import json
import re
import shlex

import click
import jsonschema
import pytest
import yaml

from hotfire import checks, search
from hotfire.cli import hotfire
from hotfire.common.shipped_checks import CHECKS
from hotfire.common.vocabulary import Cause, StressStep
from hotfire.engines.profile import Profile
from hotfire.host.runner_profile import Runner, load_runner
from hotfire.matrix.document import MATRIX_KEYS
from hotfire.matrix.plan import plan
from hotfire.matrix.schema import schema_text
from hotfire.matrix.settings import Docker, Limits, Stress, Timeouts, Workload
from hotfire.records.load import Fault
from hotfire.records.stress import Harm
from tests.project import DOUBLE, ROOT

PAGES = {path.name: path.read_text() for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}


def blocks(language):
    return [text for page in PAGES.values() for text in re.findall(rf"(?s)```{language}\n(.*?)```", page)]


def named(name):
    """An example that is a file says so in its first line."""
    (text,) = [text for text in blocks("(?:yaml|python)") if text.startswith(f"# {name}\n")]
    return text


MATRICES = [text for text in blocks("yaml") if not re.match(r"# \S+\.ya?ml\n", text)]
COMMANDS = [
    line
    for text in (
        *blocks("sh"),
        *(path.read_text().replace("#   ", "") for path in sorted((ROOT / "matrices").iterdir())),
    )
    for line in text.replace("\\\n", "").splitlines()
    if re.match(r"(git bisect run )?hotfire ", line)
]


@pytest.mark.parametrize(
    "text",
    [*MATRICES, *(path.read_text() for path in sorted((ROOT / "matrices").iterdir()))],
    ids=lambda text: text[:30],
)
def test_a_matrix_plans_and_fits_the_schema(tmp_path, text):
    (tmp_path / "m.yaml").write_text(text)
    assert plan([str(tmp_path / "m.yaml")], constants={"worktree": "/built"})
    for document in yaml.safe_load_all(text):
        jsonschema.validate(json.loads(json.dumps(document, default=str)), json.loads(schema_text()))


@pytest.mark.parametrize("wrong", [{"concurency": 1}, {"limits": {"gpu_peek": "1GiB"}}, {"versions": [{"args": "-a"}]}])
def test_the_schema_catches_a_mistake(wrong):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(wrong, json.loads(schema_text()))


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_has_the_flags_that_it_is_shown_with(line):
    name, *words = shlex.split(line.partition("hotfire ")[2], comments=True)
    command = hotfire.commands[name]
    given = command.make_parser(click.Context(command)).parse_args(words)
    assert given[1] == []


def test_the_example_check_and_profile_run(project):
    (project.folder / "test_own.py").write_text(named("test_own.py"))
    (project.folder / "my-engine.yaml").write_text(named("my-engine.yaml"))
    (project.folder / "weights").mkdir()
    (project.folder / "my-server").write_text(
        f'#!/bin/sh\nexec {shlex.join(DOUBLE[:3])} --say "KV cache: 4096 tokens" "$@"\n'
    )
    (project.folder / "my-server").chmod(0o755)
    project.env["PATH"] += f":{project.folder}"
    run = project.run(
        "--checks",
        "test_own.py",
        engine="my-engine.yaml",
        command=None,
        gpus=0,
        models="./weights",
        versions=["1.0", "2.0"],
        args="--start-delay 0.5 --say {version}",
    )
    assert run.code == 0, run
    assert [run.cell("2.0")["checks"][name]["verdict"] for name in ("startup_time", "capacity")] == ["pass", "pass"]


def test_the_example_runner_loads(tmp_path):
    (tmp_path / "a100.yaml").write_text(named("runners/a100.yaml"))
    assert load_runner(str(tmp_path / "a100.yaml")).cards == 8


def test_the_example_search_runs():
    (text,) = [text for text in blocks("python") if "hotfire.search" in text]
    exec(text, scope := {})
    assert scope["found"].first_bad == 41


@pytest.mark.parametrize(
    ("page", "names"),
    [
        (
            "matrix.md",
            [*MATRIX_KEYS, *(name for keys in (Workload, Limits, Timeouts, Docker) for name in keys.__struct_fields__)],
        ),
        ("stress.md", [*Stress.__struct_fields__, *StressStep, *Harm]),
        ("checks.md", [*CHECKS, *Cause, *Fault]),
        ("engines.md", Profile.__struct_fields__),
        ("runners.md", Runner.__struct_fields__[1:]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_key_and_name_is_in_the_manual(page, names):
    assert [name for name in names if f"`{name}`" not in PAGES[page]] == []


@pytest.mark.parametrize("module", [checks, search], ids=lambda module: module.__name__)
def test_every_public_name_is_there_and_is_in_the_manual(module):
    documented = re.findall(r"`@?(\w+)[`(]", PAGES["python.md"])
    assert [name for name in module.__all__ if name not in documented or not hasattr(module, name)] == []


def test_the_shipped_checks_need_only_public_names():
    trees = [ast.parse(path.read_text()) for path in (ROOT / "suites").glob("*.py")]
    imports = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    assert {node.module for node in imports} == {"hotfire.checks"}
    assert {alias.name for node in imports for alias in node.names} <= set(checks.__all__)


def test_links_lead_somewhere():
    links = [
        (ROOT / ("" if name == "README.md" else "docs") / target)
        for name, page in PAGES.items()
        for target in re.findall(r"\]\((?!http)([^)#]+)", page)
    ]
    assert [link for link in links if not link.exists()] == []
    assert {link.name for link in links} >= set(PAGES) - {"README.md"}
