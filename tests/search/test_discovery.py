"""Candidates from a real registry, the real conda channel, and a package index."""

import http.server
import json
from urllib.parse import parse_qs, urlsplit

import pytest
import requests

from hotfire.common.errors import RunnerError, UserError
from hotfire.sources.published import ANY_VERSION, published_between
from hotfire.sources.registry import list_tags
from tests.matrix.planning import cells_of
from tests.sources.services import make_wheel, registry, serving_http

BUILDS = [
    "5649",
    "6191",
    "6402",
    "6441",
    "6999",
    "7126",
    "7327",
    "7423",
    "7700",
    "7880",
    "8224",
    "8606",
    "8646",
    "9222",
]
TAGS = [
    "v0.8.0-cu12",
    "v0.9.0-cu12",
    "v0.9.0.post1-cu12",
    "v0.9.1-cu11",
    "v0.9.2",
    "v0.10-cu12",
    "v0.10.0rc1-cu12",
    "v0.10.0-cu12",
    "v0.11.0-cu12",
    "v1.0.0-cu12",
    "nightly-cu12",
]


def between(folder, keys, older, newer):
    return published_between(cells_of(folder, f"command: serve\n{keys}", versions=ANY_VERSION)[0], older, newer)


@pytest.fixture(scope="module")
def repository(tmp_path_factory, needs_program):
    """A repository with these tags on an image of no layers, put there by the registry's API."""
    needs_program("docker-registry")
    with registry(tmp_path_factory.mktemp("registry")) as address:
        api, digest = (
            f"http://{address}/v2/org/engine",
            "sha256:44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a",
        )
        requests.put(
            requests.post(f"{api}/blobs/uploads/").headers["Location"], b"{}", params={"digest": digest}
        ).raise_for_status()
        kind = "application/vnd.docker.distribution.manifest.v2+json"
        config = {"mediaType": "application/vnd.docker.container.image.v1+json", "size": 2, "digest": digest}
        manifest = json.dumps({"schemaVersion": 2, "mediaType": kind, "config": config, "layers": []})
        for tag in TAGS:
            requests.put(f"{api}/manifests/{tag}", manifest, headers={"Content-Type": kind}).raise_for_status()
        yield f"{address}/org/engine"


@pytest.mark.parametrize(("tag", "suffix"), [("{version}", "-cu12"), ("{version}-cu12", "")])
def test_tags_come_in_version_order_with_the_ends_own_suffix(tmp_path, repository, tag, suffix):
    found = between(tmp_path, f"image: {repository}:{tag}", f"v0.8.0{suffix}", f"v0.11.0{suffix}")
    assert found == [version + suffix for version in ("v0.8.0", "v0.9.0", "v0.9.0.post1", "v0.10.0", "v0.11.0")]


def test_a_repository_that_is_not_there_and_ends_that_cannot_be_ordered(tmp_path, repository):
    with pytest.raises(RunnerError, match="could not be listed"):
        list_tags(f"{repository}-absent")
    for ends, words in ((("v0.8.0", "nightly"), "no release"), (("v1.0.0", "v0.8.0"), "swap")):
        with pytest.raises(UserError, match=words):
            between(tmp_path, f"image: {repository}:{{version}}", *ends)


def test_tokens_that_expire_short_pages_and_a_rate_limit(repository):
    """Debian's registry has none of the three, so a gateway adds them in front of it."""
    tags, issued, limited = sorted(list_tags(repository)), [], []

    class Gateway(http.server.BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def answer(self, status, body=None, **headers):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_GET(self):
            query = {name: values[0] for name, values in parse_qs(urlsplit(self.path).query).items()}
            if self.path.startswith("/token"):
                issued.append(query)
                return self.answer(200, {"access_token": f"good-for-page-{len(issued)}"})
            page = [tag for tag in tags if tag > query.get("last", "")][:4]
            if self.headers["Authorization"] != f"Bearer good-for-page-{tags.index(page[0]) // 4 + 1}":
                return self.answer(
                    401,
                    WWW_Authenticate=f'Bearer realm="{url}/token",service="a, b",scope="repository:org/engine:pull"',
                )
            if not limited:
                limited.append(True)
                return self.answer(429, Retry_After="1")
            link = {"Link": f'</v2/org/engine/tags/list?last={page[-1]}>; rel="next"'} if page[-1] != tags[-1] else {}
            return self.answer(200, {"tags": page}, **link)

    with serving_http(Gateway) as url:
        assert list_tags(f"{url.removeprefix('http://')}/org/engine") == sorted(TAGS)
    assert issued == [{"service": "a, b", "scope": "repository:org/engine:pull"}] * 3


def test_releases_come_from_the_index_that_pip_is_given(tmp_path):
    for version in ("0.9", "1.0", "1.2", "1.10", "2.0rc1", "2.0"):
        make_wheel(tmp_path / "wheels", version, "")
    keys = "pip: double_engine=={version}\npip_args: --no-index --no-deps --find-links wheels"
    assert between(tmp_path, keys, "1.0", "2.0") == ["1.0", "1.2", "1.10", "2.0"]


@pytest.mark.engine
@pytest.mark.long
def test_among_the_real_builds_of_the_channel_6999_cuts_streams(project):
    ends = ["--good", BUILDS[0], "--bad", BUILDS[-1]]
    found = project.hotfire("bisect", "quickstart", "--only", "matrix=streams", *ends, "--certain", "--json")
    assert set(found.json["candidates"]) >= set(BUILDS)
    if found.json["candidates"] != BUILDS:
        assert 6441 < int(found.json["first_bad"]) <= 6999, "the channel has builds between those two"
        return
    assert (found.code, found.json["first_bad"], found.json["check"]) == (0, "6999", "complete"), found
    assert found.json["reproduce"].endswith("--only matrix=streams --only model=builtin:tiny --only concurrency=4")
    assert found.json["compare_url"] == "https://github.com/ggml-org/llama.cpp/compare/b6441...b6999"
    assert found.json["differences"]["package llama.cpp"][1].startswith("6999 cpu")


@pytest.mark.engine
@pytest.mark.long
def test_among_the_14_listed_builds_6999_grows(project):
    lighter = ["--set", "workload.requests=80", "--fail-on", "host_memory", "--certain"]
    found = project.hotfire(
        "bisect", "quickstart", "--only", "matrix=memory", "--versions", ",".join(BUILDS), *lighter, "--json"
    )
    assert (found.code, found.json["last_good"], found.json["first_bad"]) == (0, "6441", "6999"), found
