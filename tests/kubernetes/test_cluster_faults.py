"""What the engine did fails it, and what the cluster did is unknown."""

import pytest

from tests.doubles.nodes import REGISTRY, Node
from tests.project import MIB, failed, outcome, patched_hotfire, scenarios, wait_until

LONG_LOAD = {"prompt_tokens": 32, "max_tokens": 200, "duration": "60s"}
IMPATIENT = patched_hotfire("import hotfire.backends.kubernetes.pod as pod; pod.PATIENCE_S = 4")


def under_load(project, nodes, keys, *arguments, **options):
    """Starts a run, and gives it with its pod's name once requests are coming."""
    process = project.start("run", project.write(workload=LONG_LOAD, **keys), *arguments, **options)
    next(line for line in process.stderr if "under load" in line)
    return process, next(reversed(nodes.placed))


def assert_unknown(run, words):
    assert (run.code, failed(run.cells[-1])) == (125, set()), run
    assert words in " ".join(run.stdout.split()), run


def test_memory_is_measured_and_the_engines_deaths_are_its_own(project, new_cluster, as_pods):
    new_cluster(Node("a", gpu_mib=8000))
    versions = scenarios(
        old="--gpu-mib 2000 --host-mib 30",
        fuller="--gpu-mib 4000 --host-mib 30",
        killed="--gpu-mib 2000 --host-leak-mib 60",
        crashes="--gpu-mib 2000 --fault exit --fault-says RuntimeError:last-words",
        unborn="--say no-such-flag --exit-at-start 2",
    )
    run = project.run(versions=versions, gpus=1, memory="200MiB", **as_pods)
    memory = run.record("old")["memory"]
    assert (outcome(run.cell("old")), memory["gpus"][0]["peak_bytes"]) == (("pass", set()), 2000 * MIB), run
    assert 30 * MIB < memory["host"]["peak_bytes"] < 100 * MIB
    assert failed(run.cell("fuller")) == {"gpu_memory"}, run
    causes = [run.record(name)["failure"]["cause"] for name in ("killed", "crashes", "unborn")]
    assert causes == ["host_oom", "crash", "crash"], run
    logs = [(run.out / run.cell(name)["log"]).read_text() for name in ("crashes", "unborn")]
    assert ("last-words" in logs[0], logs[1].count("no-such-flag")) == (True, 1)


def test_a_slice_is_measured_and_a_shared_gpu_is_not(project, new_cluster, as_pods):
    nodes = new_cluster(Node("a", gpu_mib=8000))
    container = f"{{name: a, image: '{as_pods.pop('image')}', resources: {{limits: {{nvidia.com/mig-1g.10gb: 1}}}}}}"
    (project.folder / "pod.yaml").write_text(f"kind: Pod\nmetadata: {{name: a}}\nspec: {{containers: [{container}]}}")
    run = project.run(deployment="pod.yaml", args="--gpu-mib 1500", **as_pods)
    (gpu,) = run.record()["memory"]["gpus"]
    assert (run.code, gpu["name"], gpu["peak_bytes"]) == (0, "Double 8000 MIG", 1500 * MIB), run

    nodes.nodes[0].held_by_others_mib = 3000
    sleeps = {"command": ["sleep", "60"], "docker": {"entrypoint": []}}
    assert_unknown(project.run(deployment="pod.yaml", **as_pods | sleeps), "another pod holds 2.9")
    whole = {"image": nodes.created[0]["spec"]["containers"][0]["image"], "gpus": 1, "args": "--gpu-mib 1500"}
    assert_unknown(project.run(**as_pods | whole), "another pod holds 2.9")


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        ("evicts", "Evicted"),
        ("deletes", "deleted the engine's pod"),
        ("falls silent", "lost sight of the engine's pod"),
    ],
)
def test_what_the_cluster_does_under_load(project, new_cluster, as_pods, trouble, words):
    nodes = new_cluster()
    process, name = under_load(project, nodes, as_pods, program=IMPATIENT)
    if trouble == "evicts":
        nodes.do(nodes.evict(name))
    elif trouble == "deletes":
        nodes.plane.call("DELETE", f"/api/v1/namespaces/{nodes.namespace}/pods/{name}")
    else:
        nodes.streams.is_silent = True
    assert_unknown(project.finish(process, 60), words)


@pytest.mark.long
def test_a_broken_connection_to_the_api_server(project, new_cluster, as_pods):
    nodes = new_cluster()
    with nodes.plane.behind_a_relay() as relay:
        nodes.plane.write_kubeconfig(project.env["KUBECONFIG"], nodes.namespace, nodes.token, relay.port)
        process, _ = under_load(project, nodes, as_pods, program=IMPATIENT)
        relay.is_cut = True
        assert_unknown(project.finish(process, 60), "API server")
        relay.is_cut = False
        wait_until(lambda: not nodes.plane.pods(nodes.namespace))


@pytest.mark.long
def test_cut_streams_are_opened_again_and_no_line_is_lost_or_doubled(project, new_cluster, as_pods):
    nodes = new_cluster()
    keys = as_pods | {"args": "--say first-words --fault exit --fault-at 12 --fault-says last-words"}
    process, _ = under_load(project, nodes, keys)
    nodes.do(nodes.cut_streams())
    run = project.finish(process, 60)
    log = (run.out / run.cell()["log"]).read_text()
    assert (run.code, log.count("first-words"), log.count("last-words")) == (1, 1, 1), run


def test_a_pod_that_cannot_start(project, new_cluster, as_pods):
    nodes = new_cluster()
    assert_unknown(project.run(**as_pods | {"image": f"{REGISTRY}absent:1"}), "ErrImagePull")
    assert_unknown(project.run(**as_pods | {"docker": {"entrypoint": ["absent"]}}), "could not start the engine")
    nodes.nodes[0].room = 0
    assert_unknown(project.run(timeouts={"gpu": 0}, **as_pods), "no room")
    assert nodes.plane.pods(nodes.namespace) == []


def test_a_network_policy_is_no_hang(project, new_cluster, as_pods):
    new_cluster().opens_the_pods_port = False
    assert_unknown(project.run(timeouts={"startup": 3}, **as_pods), "NetworkPolicy")


def test_a_forwarded_ports_faults_are_not_the_engines(project, new_cluster, as_pods):
    nodes = new_cluster(inside=False)
    nodes.streams.cuts_completion = 6
    assert_unknown(project.run(**as_pods), "the forwarded port failed")
    assert failed(project.run(args="--fault exit", **as_pods).cell()) >= {"alive"}
    assert_unknown(project.run(limits={"ttft": "1ms"}, **as_pods), "went through the API server")


def test_versions_get_one_kind_of_node_and_as_many_pods_as_asked(project, new_cluster, as_pods):
    nodes = new_cluster(Node("a", "Fast CPU"), Node("b", "Slow CPU"), inside=False)
    as_pods["command"] += ["--token-delay", "0.02", "--say", "{version}"]
    run = project.run(
        "-n",
        3,
        versions=["1", "2"],
        params={"row": ["x", "y"]},
        limits={"speed_starts": 6, "slowdown": "300%"},
        **as_pods,
    )
    kinds = [{run.record(version, row=row)["environment"]["cpu"] for version in "12"} for row in "xy"]
    assert (run.code, list(map(len, kinds)), nodes.most_at_once) == (0, [1, 1], 3), run
    assert run.results["engine_starts"] == len(nodes.created) >= 6


@pytest.mark.long
def test_speed_is_not_compared_across_kinds(project, new_cluster, as_pods):
    nodes = new_cluster(Node("a", "Fast CPU"))
    keys = as_pods | {"versions": ["1", "2"], "env": {"V": "{version}"}, "limits": {"speed_starts": 6}}
    keys["timeouts"] = {"gpu": 0}
    assert project.hotfire("run", project.write(**keys), "--versions", "1", out="stored").code == 0
    nodes.nodes[0].cpu = "Slow CPU"
    run = project.run("--baseline", "stored", **keys)
    assert "another kind of node (Fast CPU" in run.cell("2")["checks"]["speed"]["message"], run
