"""Matrices that are well formed, and would pass without testing what their author meant."""

import pytest

from tests.matrix.planning import cells_of, problems_of

VLLM = "engine: vllm\nmodels: [a/b]\nversions: [v0.6.2, v0.11.0]\n"


@pytest.mark.parametrize(
    ("keys", "fix"),
    [
        ("image: vllm/vllm-openai:latest", "m.yaml:4: v0.6.2 and v0.11.0 would run the very same thing"),
        ("pip: vllm", "put {version} in pip"),
        ("", "add an image, conda or pip"),
        ("image: x\noverrides: [{when: {version: v0.11.0}, limits: {leak: 1MiB}}]", "put {version} in image"),
    ],
)
def test_versions_that_would_run_the_same_thing_are_refused(tmp_path, keys, fix):
    assert fix in problems_of(tmp_path, VLLM + keys, to_run=True)


@pytest.mark.parametrize(
    "keys",
    [
        "image: x:{version}",
        "command: serve {port}",
        "image: x\nenv: {NAME: '{version}'}",
        "image: x\noverrides: [{when: {version: v0.11.0}, args: --enforce-eager}]",
    ],
)
def test_any_difference_in_what_runs_will_do(tmp_path, keys):
    assert len(cells_of(tmp_path, VLLM + keys, to_run=True)) == 2


@pytest.mark.parametrize(
    ("keys", "gpus"),
    [
        ("args: -ngl 99", 1),
        ("args: --n-gpu-layers=all", 1),
        ("command: [sh, -c, 'llama-server -ngl 99']", 1),
        ("args: --device CUDA0", 1),
        ("env: {LLAMA_ARG_N_GPU_LAYERS: 20}", 1),
        ("image: ghcr.io/ggml-org/llama.cpp:server-cuda", 1),
        ("conda: llama.cpp ==6441 cuda*", 1),
        ("image: ghcr.io/ggml-org/llama.cpp:server-cuda\nargs: -ngl 0", 0),
        ("image: ghcr.io/ggml-org/llama.cpp:server", 0),
        ("args: -ngl 99\ngpus: 0", 0),
    ],
)
def test_llama_cpp_gets_a_gpu_when_it_is_set_up_for_one(tmp_path, keys, gpus):
    assert cells_of(tmp_path, f"engine: llama.cpp\nmodels: [builtin:tiny]\n{keys}")[0].gpus == gpus


@pytest.mark.parametrize(
    ("keys", "doubt"),
    [
        ("overrides: [{when: {model: a/c}, args: -x}]", "m.yaml:5: overrides names the model 'a/c'"),
        ("exclude: [{version: '>=0.12'}]", "this selector of exclude matches no cell"),
        ("known_failures: [{when: {concurrency: [1, 30]}, cause: hang}]", "names the concurrency '30'"),
        ("overrides: [{when: {version: 0.11.0}, args: -x}]", None),
    ],
)
def test_a_selector_that_matches_nothing_is_pointed_out(tmp_path, keys, doubt):
    doubts = cells_of(tmp_path, f"{VLLM}image: x:{{version}}\n{keys}")[0].doubts
    assert [doubt in each for each in doubts] == [True] * bool(doubt)


def test_plan_and_run_both_say_so(project):
    matrix = project.write(overrides=[{"when": {"concurrency": 30}, "limits": {"host_peak": "1MiB"}}])
    assert "matches no cell" in project.hotfire("plan", matrix, "--json").stderr
    assert "matches no cell" in project.hotfire("run", matrix).stdout
    same = project.write(engine="vllm", command=None, image="x", models=["a/b"], versions=["a", "b"])
    assert [project.hotfire(command, same).code for command in ("plan", "run")] == [2, 2]
