"""Secrets in the forms that people write them."""

import json

import pytest

from hotfire.common.redaction import Redactor
from hotfire.report.plan import plan_as_json, plan_as_text
from tests.matrix.planning import cells_of

GITHUB = "ghp_" + "sesame" * 6


@pytest.mark.parametrize(
    "keys",
    [
        {"args": ["--password", "open sesame"]},
        {"args": ["--password", "it's open-sesame"]},
        {"command": ["sh", "-c", "serve --password 'open sesame now' --port {port}"]},
        {"command": ["sh", "-c", 'DB_PASSWORD="an open sesame" serve']},
        {"args": "--api-key first-sesame second-sesame --other"},
        {"args": "--header 'X-Api-Key: header-sesame'"},
        {"args": ["-H", "Authorization: Basic c2Vzsesame=="]},
        {"env": {"HEADERS": "Proxy-Authorization: Basic c2Vzsesame=="}},
        {"args": ["-H", "authorization: ApiKey scheme-sesame"]},
        {"args": ["-H", "Cookie: lang=en; session=cookie-sesame"]},
        {"args": ["--config", '{"api_keys": ["first-sesame", "second-sesame"]}']},
        {"env": {"OTEL_HEADERS": "tenant=a,x-api-key=list-sesame,Authorization=Basic c2Vzsesame"}},
        {"command": ["sh", "-c", "bash -c 'serve --password \"open sesame\"'"]},
        {"command": ["sh", "-c", "serve --password 'open sesame' # it's ours"]},
        {"env": {"GH": GITHUB}},
        {"args": ["--source", GITHUB]},
    ],
    ids=json.dumps,
)
def test_no_plan_shows_it(tmp_path, keys):
    cells = cells_of(tmp_path, json.dumps({"command": "serve"} | keys))
    assert "sesame" not in plan_as_text(cells) + plan_as_json(cells).decode()


def test_no_result_holds_it_when_the_engine_repeats_it(project):
    said = ["second-sesame", "of a-b-sesame", "header-sesame", "Authorization: Basic bG9nsesame", GITHUB, "body-sesame"]
    args = ["--api-keys", "first-sesame,a-b-sesame", "second-sesame", "--header", "X-Api-Key: header-sesame"]
    args += [word for line in said for word in ("--say", line)]
    run = project.run(args=args, workload={"max_tokens": 8, "body": {"token": "body-sesame"}})
    files = b"".join(path.read_bytes() for path in run.out.rglob("*") if path.is_file())
    assert (run.code, "sesame" in files.decode() + run.stdout + run.stderr) == (0, False)


def test_what_only_looks_like_one_stays(tmp_path):
    answer = {"top_logprobs": [{"token": " something", "logprob": -0.1}]}
    assert json.loads(Redactor().json(answer)) == answer
    words = "--api-key sesame-key --served-model-name my-model-name --task sk-learn-based-classification-head"
    assert words.replace("sesame-key", "***") in plan_as_text(cells_of(tmp_path, f"command: serve {words}"))


def test_a_switch_with_the_name_of_a_secret_keeps_its_value():
    written = Redactor().json({"skip_special_token": "true", "hub_token": "abc"})
    assert written == b'{"skip_special_token":"true","hub_token":"***"}'
