import pytest

from tests.project import scenarios
from tests.runs.cases import stage

pytestmark = pytest.mark.in_memory


def edges(finished):
    return finished.code, [
        (limit["version"], limit["last_pass"], limit["first_fail"]) for limit in finished.json["limits"]
    ]


def test_versions_stand_side_by_side_and_concurrency_is_really_reached(project):
    versions = scenarios(old="", new="--fault exit --fault-streams 4", absent={"command": "absent"})
    matrix = project.write(versions=versions, args="--token-delay 0.01", workload={"requests": 3, "max_tokens": 12})
    arguments = ("limit", matrix, "--vary", "concurrency", "--from", 1, "--to", 6)
    assert edges(project.hotfire(*arguments, "--json")) == (
        125,
        [("old", 6, None), ("new", 3, 4), ("absent", None, None)],
    )
    assert (
        "old holds 6 or more; new holds 3; absent could not be tested" in project.hotfire(*arguments, "--resume").stdout
    )


def test_a_fractional_param_that_fails_when_it_is_too_small(project):
    matrix = project.write(params={"cap": 1}, args="--host-mib 240", limits={"host_peak": "{cap}GiB"})
    found = project.hotfire(
        "limit", matrix, "--vary", "cap", "--from", "0.1", "--to", "0.9", "--resolution", "0.1", "--json"
    )
    assert edges(found) == (0, [("default", 0.3, 0.2)])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("concurency 1 8", "did you mean"),
        ("concurrency 1 8GiB", "plain number"),
        ("concurrency 0 8", "the least is 1"),
        ("max_tokens 0.5 8", "not a length"),
    ],
)
def test_a_range_that_cannot_be_run_is_bad_usage(project, flags, words):
    axis, start, end = flags.split()
    finished = project.hotfire("limit", project.write(), "--vary", axis, "--from", start, "--to", end)
    assert (finished.code, words in finished.stderr, project.noted("start")) == (2, True, [])


def test_an_axis_that_changes_nothing_is_refused(project):
    matrix = project.write(versions=scenarios(fixed={"workload": {"prompt_tokens": 20}}))
    finished = project.hotfire("limit", matrix, "--vary", "prompt_tokens", "--from", 10, "--to", 1000)
    assert (finished.code, "changes nothing" in finished.stderr) == (2, True)


@pytest.mark.long
@pytest.mark.with_processes
def test_case_3_the_largest_context_that_starts(project, add_gpus):
    add_gpus(project, 40_960, 40_960)
    search = ["--only", "concurrency=1", "--vary", "context", "--from", 16384, "--to", 65536, "--resolution", 1024]
    found = project.hotfire("limit", *stage(project, 3), *search, "--set", "workload.max_tokens=8", "--json")
    assert edges(found) == (0, [("v0.2.6", 23_552, 24_576)]), found
    assert "in the profiling run" in found.json["limits"][0]["message"]


@pytest.mark.engine
@pytest.mark.long
@pytest.mark.with_processes
def test_real_llama_cpp_6999_holds_two_streams(project):
    found = project.hotfire(
        "limit", "quickstart", "--only", "matrix=streams", "--vary", "concurrency", "--from", 1, "--to", 8, "--json"
    )
    assert edges(found) == (0, [("6441", 8, None), ("6999", 2, 3)]), found


def test_a_row_that_is_excluded_at_one_end_is_not_dropped(project):
    matrix = project.write(params={"p": ["a", "b"]}, exclude=[{"p": "b", "concurrency": 1}])
    found = project.hotfire("limit", matrix, "--vary", "concurrency", "--from", 1, "--to", 2, "--json")
    assert [limit["row"] for limit in found.json["limits"]] == ["p=a", "p=b"]


def test_a_file_in_place_of_the_folder_is_bad_usage(project):
    matrix = project.write()
    assert project.hotfire("limit", matrix, "--vary", "concurrency", "--from", 1, "--to", 2, out=matrix).code == 2
