"""Production's files and secrets are safe, and no pod is left, however hotfire ends."""

import json
import signal

import psutil
import pytest
import yaml

from tests.kubernetes.test_cluster_faults import assert_unknown, under_load
from tests.project import ROOT, wait_until


def manifest(project, image, spec=None, **container):
    own = {"name": "engine", "image": image} | container
    pod = {
        "kind": "Pod",
        "metadata": {"name": "a", "labels": {"app": "a"}},
        "spec": {"containers": [own]} | (spec or {}),
    }
    (project.folder / "pod.yaml").write_text(json.dumps(pod))
    return "pod.yaml"


def resource(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}} | fields


def test_the_engine_writes_its_caches_and_no_secret_shows(project, new_cluster, as_pods):
    nodes = new_cluster()
    claim = nodes.claims["cache"] = project.folder / "claim"
    (claim / "hub").mkdir(parents=True)
    files = {"ref": b"old", "weights": b"w" * (2 << 20)}
    for name, data in files.items():
        (claim / "hub" / name).write_bytes(data)
    nodes.plane.create(resource("Secret", "keys", stringData={"LICENCE": "open-sesame"}), nodes.namespace)
    script = (
        'set -e; echo "a $LICENCE"; cd /root/.cache/hub; echo new > ref; echo new > more; [ -s weights ]; cat /ref; '
    )
    deployment = manifest(
        project,
        as_pods.pop("image"),
        {"volumes": [{"name": "cache", "persistentVolumeClaim": {"claimName": "cache"}}]},
        envFrom=[{"secretRef": {"name": "keys"}}],
        volumeMounts=[
            {"name": "cache", "mountPath": "/root/.cache"},
            {"name": "cache", "mountPath": "/ref", "subPath": "hub/ref"},
        ],
    )
    as_pods["command"][:0] = ["sh", "-c", script + 'exec python3 /engine.py "$@"', "sh"]
    run = project.run(deployment=deployment, docker={"entrypoint": []}, **as_pods)
    assert (run.code, (run.out / run.cell()["log"]).read_text().startswith("a ***\nnew\n")) == (0, True), run
    assert {path.name: path.read_bytes() for path in (claim / "hub").iterdir()} == files
    assert [path for path in run.out.rglob("*") if path.is_file() and b"sesame" in path.read_bytes()] == []


@pytest.mark.long
def test_it_joins_nothing_that_only_the_cluster_names(project, new_cluster, as_pods):
    nodes = new_cluster()
    deployment = manifest(project, as_pods.pop("image"), envFrom=[{"configMapRef": {"name": "shared"}}])
    assert_unknown(project.run(deployment=deployment, **as_pods), 'configmaps "shared" not found')
    nodes.plane.create(resource("ConfigMap", "shared", data={"RAY_ADDRESS": "head:6379"}), nodes.namespace)
    assert_unknown(project.run(deployment=deployment, **as_pods), "RAY_ADDRESS, with which it would join production")
    assert project.run(deployment=deployment, env={"RAY_ADDRESS": ""}, **as_pods).code == 0


def test_it_takes_no_gpu_that_another_pod_has_claimed(project, new_cluster, as_pods):
    nodes, claims = new_cluster(), {"resourceClaims": [{"name": "gpu", "resourceClaimName": "one"}]}
    deployment = manifest(project, as_pods.pop("image"), claims, resources={"claims": [{"name": "gpu"}]})
    nodes.plane.create(json.loads((project.folder / deployment).read_text()) | {"apiVersion": "v1"}, nodes.namespace)
    assert_unknown(
        project.run(deployment=deployment, timeouts={"gpu": 0}, **as_pods), "the pod a uses its ResourceClaim"
    )
    assert nodes.created == []


@pytest.mark.parametrize(("sign", "workers"), [(signal.SIGKILL, 2), (signal.SIGTERM, 1), (signal.SIGTERM, 2)])
def test_no_pod_outlives_a_run(project, new_cluster, as_pods, sign, workers):
    nodes = new_cluster(inside=False)
    process, _ = under_load(project, nodes, as_pods | {"repeat": 2}, "-n", workers)
    process.send_signal(sign)
    assert project.finish(process, 20).code == (130 if sign == signal.SIGTERM else -sign)
    if sign == signal.SIGTERM:
        assert all("deletionTimestamp" in pod["metadata"] for pod in nodes.plane.pods(nodes.namespace))
    wait_until(lambda: not nodes.plane.pods(nodes.namespace))


def test_clean_finds_what_is_left_and_only_that(project, new_cluster, as_pods):
    nodes = new_cluster()
    spec = {"containers": [{"name": "a", "image": "a"}], "nodeName": "a"}
    others = {"runner": {}, "of-another-host": {"hotfire.owner": "a-b-c"}}
    for name, labels in others.items():
        nodes.plane.create(
            resource("Pod", name, spec=spec) | {"metadata": {"name": name, "labels": labels}}, nodes.namespace
        )
    priority = yaml.safe_load((ROOT / "runners/kubernetes/priority.yaml").read_text())
    nodes.plane.create(priority)
    project.env["HOSTNAME"] = "runner"
    process, name = under_load(project, nodes, as_pods)
    nodes.plane.call("DELETE", "/apis/scheduling.k8s.io/v1/priorityclasses/hotfire")
    (pod,) = nodes.created
    assert (pod["metadata"]["ownerReferences"][0]["name"], pod["spec"]["preemptionPolicy"]) == ("runner", "Never")
    assert "removed pod" not in project.hotfire("clean", "--namespace", nodes.namespace).stdout

    for each in (*psutil.Process(process.pid).children(), process):
        each.kill()
    project.finish(process)
    assert f"removed pod {name}\n" in project.hotfire("clean").stdout
    wait_until(lambda: {each["metadata"]["name"] for each in nodes.plane.pods(nodes.namespace)} == others.keys())


def test_doctor_names_each_missing_right_and_a_run_starts_nothing(project, new_cluster, as_pods):
    nodes = new_cluster(without="pods/exec")
    examined = project.hotfire("doctor", project.write(**as_pods))
    assert (examined.code, "may not get pods/exec, create pods/exec;" in " ".join(examined.stdout.split())) == (
        125,
        True,
    ), examined
    project.env["KUBERNETES_SERVICE_HOST"] = ""
    assert_unknown(project.run(**as_pods), "get pods/portforward")
    assert nodes.created == []


def test_an_image_that_only_this_host_has_is_refused(project, double_image):
    run = project.run(kubernetes=True, image=double_image)
    assert (run.code, "no cluster can pull it" in run.stderr) == (2, True), run


def test_a_floating_tag_is_compared_with_what_productions_pod_runs(project, new_cluster, as_pods, daemon):
    nodes, image = new_cluster(), as_pods.pop("image")
    floating, digest = f"{image.rpartition(':')[0]}:latest", "sha256:" + "a" * 64
    deployment = manifest(project, floating)
    nodes.plane.create(json.loads((project.folder / deployment).read_text()) | {"apiVersion": "v1"}, nodes.namespace)
    status = {"name": "engine", "image": floating, "imageID": f"a@{digest}", "state": {"running": {}}, "ready": True}
    nodes.plane.call(
        "PATCH", f"/api/v1/namespaces/{nodes.namespace}/pods/a/status", {"status": {"containerStatuses": [status]}}
    )
    cells = project.hotfire("plan", project.write(deployment=deployment, **as_pods), "--json").json["cells"]
    assert [cell["image"] for cell in cells] == [f"{floating.removesuffix(':latest')}@{digest}", floating]
