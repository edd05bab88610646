"""The pod that `plan --json` shows, with no cluster."""

import json
from pathlib import Path

import pytest
import yaml

from hotfire.common.errors import UserError
from hotfire.matrix.pod.handover import files_for
from hotfire.matrix.pod.manifest import planned_pod
from hotfire.matrix.pod.placement import steer
from hotfire.report.plan import plan_as_json
from tests.matrix.planning import cells_of, problems_of
from tests.project import DATA

PRODUCTION = (DATA / "deployments-for-pods/production.yaml").read_text()
AS_PODS = "kubernetes: true\nversions: [v2]\n"


def pod_of(cell):
    return json.loads(plan_as_json([cell]))["cells"][0]["pod"]


def by_name(entries):
    return {entry["name"]: entry for entry in entries}


def engine_of(cell):
    return pod_of(cell)["spec"]["containers"][0]


def small(spec=None, kind="Pod", **container):
    own = {"name": "a", "image": "vllm/vllm-openai:v1", "args": ["a/b"]} | container
    return json.dumps({"kind": kind, "metadata": {"name": "p"}, "spec": {"containers": [own]} | (spec or {})})


@pytest.fixture
def cell(planned):
    return planned(PRODUCTION, AS_PODS)


def test_the_pod_is_productions(cell):
    pod, engine = pod_of(cell), engine_of(cell)
    own = yaml.safe_load(PRODUCTION.partition("---")[0])["spec"]["template"]["spec"]
    kept = ("runtimeClassName", "serviceAccountName", "nodeSelector", "tolerations")
    assert [pod["spec"][key] for key in kept] == [own[key] for key in kept]
    assert (pod["metadata"]["namespace"], engine["resources"]) == ("serving", own["containers"][0]["resources"])
    assert (engine["image"], by_name(pod["spec"]["initContainers"])["warm"]["image"]) == ("vllm/vllm-openai:v2",) * 2
    assert by_name(pod["spec"]["volumes"])["settings"]["configMap"] == {"name": "settings", "defaultMode": 0o755}
    assert (cell.deployed.missing, cell.settings.simulate_card_size, files_for(cell)) == ((), None, [])


def test_secrets_and_config_maps_stay_references(cell):
    engine = engine_of(cell)
    referred = {name for name, each in by_name(engine["env"]).items() if "valueFrom" in each}
    assert referred == {"KEY", "LICENCE", "VLLM_LOGGING_LEVEL"}
    assert by_name(engine["env"])["KEY"]["valueFrom"]["secretKeyRef"] == {"name": "keys", "key": "api-token"}
    assert (engine["args"][-1], b"sesame" in plan_as_json([cell])) == ("$1", False)


def test_nothing_of_it_reaches_production(cell):
    pod = pod_of(cell)
    unwanted = [
        "hostNetwork",
        "hostIPC",
        "hostPort",
        "subdomain",
        "priorityClass",
        "AntiAffinity",
        "privileged",
        "Probe",
    ]
    unwanted += ["register", "RAY_ADDRESS", "NVIDIA_VISIBLE", "docker.sock", "router", "agent", "prometheus"]
    assert [word for word in unwanted if word in json.dumps(pod)] == []
    assert list(pod["metadata"]["labels"]) == ["hotfire.owner"]
    assert (pod["spec"]["restartPolicy"], pod["spec"]["activeDeadlineSeconds"]) == ("Never", 6 * 3600)


def test_claims_are_read_only_and_caches_can_be_written(cell):
    spec = pod_of(cell)["spec"]
    volumes = by_name(spec["volumes"])
    claims = {name for name, each in volumes.items() if "persistentVolumeClaim" in each}
    mounts = [mount for each in (*spec["initContainers"], *spec["containers"]) for mount in each["volumeMounts"]]
    assert {volumes[name]["persistentVolumeClaim"]["readOnly"] for name in claims} == {True}
    assert {mount.get("readOnly") for mount in mounts if mount["name"] in claims} == {True}
    places = {mount["mountPath"]: volumes[mount["name"]] for mount in mounts}
    assert ["emptyDir" in places[place] for place in ("/models", "/root/.cache", "/cache", "/dev/shm")] == [
        False,
        True,
        True,
        True,
    ]


def test_the_api_server_takes_each_kind_of_pod(plane, cell, tmp_path):
    plane.create(
        {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "nvidia"}, "handler": "nvidia"}
    )
    plane.new_namespace("serving")
    (written,) = cells_of(tmp_path, "engine: ollama\nimage: a:1\nmodels: [a]\nkubernetes: true\nmemory: 1GiB")
    for pod in map(pod_of, (cell, written)):
        steer(pod["spec"], rather=["a", "b"], never=["c", "d"])
        steer(pod["spec"], only=["a", "b"])
        answer = plane.call("POST", "/api/v1/namespaces/serving/pods?dryRun=All&fieldValidation=Strict", pod)
        assert answer.ok, answer.text


def test_the_api_server_takes_the_shipped_files(plane):
    plane.new_namespace("runners")
    for name in ("network", "job-pod"):
        plane.create(
            yaml.safe_load((Path(__file__).parents[2] / f"runners/kubernetes/{name}.yaml").read_text()), "runners"
        )
    assert plane.call("GET", "/api/v1/namespaces/runners/configmaps/hotfire-job-pod").ok


@pytest.mark.parametrize(
    ("server", "keys", "limits"),
    [
        (small(), "", {"nvidia.com/gpu": 1}),
        (small(resources={"limits": {"nvidia.com/gpu": 4}}), "", {"nvidia.com/gpu": 4}),
        (small(resources={"limits": {"nvidia.com/gpu": 4}}), "gpus: 2", {"nvidia.com/gpu": 2}),
        (small(resources={"limits": {"amd.com/gpu": 1}}), "memory: 1GiB", {"amd.com/gpu": 1, "memory": str(1 << 30)}),
        (small(resources={"claims": [{"name": "gpu"}]}), "", None),
        ("docker run --device /dev/kfd --device /dev/dri rocm/vllm:v1 vllm serve a/b -tp 2", "", {"amd.com/gpu": 2}),
    ],
)
def test_it_asks_the_scheduler_for_every_gpu_that_it_uses(planned, server, keys, limits):
    assert engine_of(planned(server, AS_PODS + keys))["resources"].get("limits") == limits


def test_a_matrix_with_only_an_image_gets_a_pod(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "of-the-runner")
    (cell,) = cells_of(
        tmp_path, "engine: llama.cpp\nimage: a:server-cuda\nmodels: [a/b:Q4]\nkubernetes: {namespace: n}"
    )
    pod, engine = pod_of(cell), engine_of(cell)
    assert (engine["args"][:2], engine["imagePullPolicy"], pod["metadata"]["namespace"]) == (
        ["-hf", "a/b:Q4"],
        "Always",
        "n",
    )
    assert (pod["spec"]["tolerations"][0]["key"], "HF_TOKEN" in json.dumps(pod)) == ("nvidia.com/gpu", False)


def test_a_stateful_set_and_kserve_get_their_claims(planned):
    template = json.loads(small(volumeMounts=[{"name": "data", "mountPath": "/data", "readOnly": True}]))
    stateful = {"template": template, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]}
    container = {"name": "a", "image": "vllm/vllm-openai:v1", "args": ["/mnt/models"]}
    served = {
        "predictor": {
            "minReplicas": 1,
            "containers": [container | {"env": [{"name": "STORAGE_URI", "value": "pvc://w/x"}]}],
        }
    }
    for kind, spec, claim in (("StatefulSet", stateful, "data-s-0"), ("InferenceService", served, "w")):
        cell = planned(json.dumps({"kind": kind, "metadata": {"name": "s"}, "spec": spec}), AS_PODS)
        assert (pod_of(cell)["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"], cell.deployed.missing) == (
            claim,
            (),
        )


def test_a_chart_needs_the_name_of_its_release(tmp_path):
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("apiVersion: v2\nname: a\nversion: 1.0.0")
    (tmp_path / "templates/pod.yaml").write_text(small(envFrom=[{"secretRef": {"name": "{{ .Release.Name }}-keys"}}]))
    assert "deployment.release" in cells_of(tmp_path, f"deployment: Chart.yaml\n{AS_PODS}")[0].deployed.missing[0]
    (cell,) = cells_of(tmp_path, f"deployment: {{file: Chart.yaml, release: llm}}\n{AS_PODS}")
    assert (engine_of(cell)["envFrom"], cell.deployed.missing) == ([{"secretRef": {"name": "llm-keys"}}], ())


def test_against_brings_a_config_map_that_has_changed(changed):
    now = PRODUCTION.replace("level: INFO, chat.jinja: old", "level: DEBUG, chat.jinja: new")
    cells = changed({"matrix": "deployment: server\nkubernetes: true", "server": PRODUCTION}, {"server": now})
    assert [by_name(engine_of(cell)["env"])["VLLM_LOGGING_LEVEL"]["value"] for cell in cells] == ["INFO", "DEBUG"]
    assert [Path(files_for(cell)[0].source, "chat.jinja").read_text() for cell in cells] == ["old", "new"]
    assert all("valueFrom" in by_name(engine_of(cell)["env"])["LICENCE"] for cell in cells)


def test_against_sees_a_change_of_the_pod_alone(changed):
    now = PRODUCTION.replace("runtimeClassName: nvidia", "runtimeClassName: kata")
    cells = changed({"matrix": "deployment: server\nkubernetes: true", "server": PRODUCTION}, {"server": now})
    assert ([pod_of(cell)["spec"]["runtimeClassName"] for cell in cells], cells[1].doubts) == (["nvidia", "kata"], ())


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("image: a\ngpus: 1\nsimulate_card_size: 8GiB", "cannot hold memory in a cluster"),
        ("conda: a\ncommand: a", "push an image"),
        ("image: a\npip: b", "push an image"),
        ("deployment: Dockerfile", "push an image"),
        ("image: a\ndocker: {user: me}", "by number"),
    ],
)
def test_what_no_cluster_can_do_is_refused(tmp_path, keys, words):
    (tmp_path / "Dockerfile").write_text('FROM vllm/vllm-openai:v1\nCMD ["a/b"]')
    assert words in problems_of(tmp_path, f"kubernetes: true\n{keys}")


def config_map(**data):
    return "\n---\n" + json.dumps({"kind": "ConfigMap", "metadata": {"name": "c"}, "data": data})


def test_no_variable_gives_it_productions_gpus(planned):
    init = {"name": "i", "image": "i", "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]}
    server = small({"initContainers": [init]}, envFrom=[{"configMapRef": {"name": "c"}}])
    pod = json.dumps(pod_of(planned(server + config_map(NVIDIA_VISIBLE_DEVICES="all", KEPT="1"), AS_PODS)))
    assert ["NVIDIA_VISIBLE" in pod, "envFrom" in pod, "KEPT" in pod] == [False, False, True]


def test_against_refuses_a_change_that_no_pod_could_bring(changed):
    server = small({"initContainers": [{"name": "i", "image": "i", "envFrom": [{"configMapRef": {"name": "c"}}]}]})
    then = {"matrix": "deployment: server\nkubernetes: true", "server": server + config_map(REPO="a")}
    with pytest.raises(UserError, match="ConfigMap/c has changed, and both pods would get the cluster's"):
        changed(then, {"server": server + config_map(REPO="b")})


def test_a_changed_secret_still_fills_its_flag(changed):
    then = PRODUCTION.replace("$(KEY)", "$(LICENCE)")
    cells = changed(
        {"matrix": "deployment: server\nkubernetes: true", "server": then}, {"server": then.replace("also-", "new-")}
    )
    assert (
        "$(LICENCE)" in planned_pod(cells[1])["spec"]["containers"][0]["args"],
        b"sesame" in plan_as_json(cells),
    ) == (True, False)


def test_a_file_of_the_node_is_mounted_as_it_is_and_a_volumes_password_is_masked(planned):
    volumes = [
        {"name": "t", "hostPath": {"path": "/etc/localtime"}},
        {"name": "s", "csi": {"driver": "d", "volumeAttributes": {"accountKey": "sesame"}}},
    ]
    mounts = [{"name": "t", "mountPath": "/etc/localtime"}, {"name": "s", "mountPath": "/s", "readOnly": True}]
    pod = pod_of(planned(small({"volumes": volumes}, volumeMounts=mounts), AS_PODS))
    assert (pod["spec"]["containers"][0]["volumeMounts"][0], "sesame" in str(pod)) == (
        mounts[0] | {"readOnly": True},
        False,
    )


@pytest.mark.parametrize(
    ("server", "words"),
    [
        (small(volumeMounts=[None]), r"volumeMounts\[0]"),
        (small({"volumes": [{"name": "a", "persistentVolumeClaim": "a"}]}), "persistentVolumeClaim"),
        (small(resources="big"), "resources"),
        (small(resources={"limits": {"nvidia.com/gpu.shared": 1}}), "other pods share"),
    ],
)
def test_a_pod_that_is_wrong_or_unsafe_is_refused(planned, server, words):
    with pytest.raises(UserError, match=words):
        planned(server, AS_PODS)
