"""A compose file, a docker run line and a Kubernetes workload give the cell that runs as they do."""

import re
import shlex
import textwrap

import pytest

from hotfire.matrix.command import build_command
from hotfire.report.plan import plan_as_json, plan_as_text
from tests.matrix.planning import cells_of, problems_of

GIB = 1 << 30
ADDRESS = "--host 0.0.0.0 --port 8000"


@pytest.fixture(autouse=True)
def bare_environment(monkeypatch, tmp_path):
    for name in ("HF_TOKEN", "TAG", "KEY", "CTX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOTFIRE_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def write(tmp_path):
    def write(text, name="server"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(text).lstrip("\n"))

    return write


@pytest.fixture
def deploy(tmp_path, write):
    def deploy(text, matrix=""):
        write(text)
        return cells_of(tmp_path, f"deployment: server\n{matrix}")[-1]

    return deploy


def command(cell):
    return shlex.join(build_command(cell).words)


COMPOSE = """
x-gpus: &gpus {reservations: {devices: [{driver: nvidia, device_ids: ["2", "5"], capabilities: [gpu]}]}}
services:
  chat: {image: "ghcr.io/open-webui/open-webui:main", environment: ["OLLAMA_BASE_URL=http://llm"]}
  llm:
    image: vllm/vllm-openai:${TAG:-v0.9.2}@sha256:abc
    command: >
      --model acme/baker --port=9000 -tp 2
      --max-model-len ${CTX-4096} --hf-overrides '{"a": 1}'
    environment: {MODE: "{fast}"}
    privileged: true
    network_mode: host
    ports: ["80:9000"]
    shm_size: 2gb
    volumes: ["~/.cache/huggingface:/root/.cache/huggingface", "/var/run/docker.sock:/var/run/docker.sock"]
    user: "1000"
    deploy: {resources: {<<: *gpus, limits: {memory: 8G, cpus: "1.5"}}}
"""
DOCKER_RUN = r"""
#!/bin/bash
set -e
model=acme/baker  # as on the hub
export MODE='{fast}'
docker rm -f llm
$ sudo docker run -itd --gpus '"device=2,5"' --privileged --network=host -p80:9000 \
    --shm-size 2g -m 8g --cpus 1.5 -u 1000 -e MODE \
    -v ~/.cache/huggingface:/root/.cache/huggingface -v /var/run/docker.sock:/var/run/docker.sock \
    "vllm/vllm-openai:${TAG:-v0.9.2}@sha256:abc" --model $model --port=9000 -tp 2 \
    --max-model-len 4096 --hf-overrides "{\"a\": 1}"
"""
KUBERNETES = """
kind: ConfigMap
metadata: {name: modes}
data: {MODE: "{fast}"}
---
kind: StatefulSet
metadata: {name: llm}
spec:
  replicas: 4
  template:
    spec:
      hostNetwork: true
      securityContext: {runAsUser: 1000}
      volumes:
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: 2Gi}}
        - {name: hub, persistentVolumeClaim: {claimName: c}}
      containers:
        - {name: chat, image: "envoyproxy/envoy:v1"}
        - name: engine
          image: vllm/vllm-openai:v0.9.2@sha256:abc
          args: [--model, acme/baker, --port=9000, -tp, 2, --max-model-len, 4096, --hf-overrides, '{"a": 1}']
          envFrom: [{configMapRef: {name: modes}}]
          securityContext: {privileged: true}
          ports: [{containerPort: 9000}]
          resources: {limits: {nvidia.com/gpu: 2, memory: 8Gi, cpu: 1500m}}
          volumeMounts: [{name: shm, mountPath: /dev/shm}, {name: hub, mountPath: /root/.cache/huggingface}]
---
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("text", "left_out"),
    [
        (COMPOSE, ["privileged", "network_mode", "ports", "the container chat", "docker.sock"]),
        (DOCKER_RUN, ["--privileged", "--network", "--publish", "the rest of the script", "docker.sock"]),
        (KUBERNETES, ["securityContext", "hostNetwork", "ports", "the container llm/chat", "the claim c"]),
    ],
    ids=["compose", "docker run", "kubernetes"],
)
def test_each_kind_gives_the_same_server(tmp_path, text, left_out, encoding):
    (tmp_path / "server").write_bytes(text.lstrip("\n").replace("\n", "\r\n").encode(encoding))
    (cell,) = cells_of(tmp_path, "deployment: server")
    settings, docker = cell.settings, cell.settings.docker
    assert (cell.profile.name, cell.version, cell.model, cell.gpus) == ("vllm", "v0.9.2", "acme/baker", 2)
    assert command(cell) == f"""{ADDRESS} --model acme/baker -tp 2 --max-model-len 4096 --hf-overrides '{{"a": 1}}'"""
    assert (settings.image, settings.env, settings.memory) == (
        "vllm/vllm-openai:v0.9.2@sha256:abc",
        {"MODE": "{fast}"},
        8 * GIB,
    )
    assert (docker.shm_size, docker.cpus, docker.user, docker.volumes) == (2 * GIB, 1.5, "1000", ())
    account = plan_as_text([cell]).partition("left out:")[2]
    assert [words for words in [*left_out, "--port", "its own cache"] if words not in account] == []


def test_the_matrix_applies_on_top(deploy):
    cell = deploy(
        COMPOSE, "versions: [v0.9.2, v0.12.0]\nmodels: [acme/other]\nargs: --enforce-eager\nenv: {MODE: slow}"
    )
    assert (cell.settings.image, cell.settings.env) == ("vllm/vllm-openai:v0.12.0", {"MODE": "slow"})
    assert command(cell).startswith(f"{ADDRESS} --model acme/other -tp 2")
    assert command(cell).endswith("--enforce-eager")


@pytest.mark.parametrize(
    ("line", "engine", "model", "gpus", "words"),
    [
        ("--gpus all vllm/vllm-openai a/b", "vllm", "a/b", 1, f"a/b {ADDRESS}"),
        ("--gpus 4 vllm/vllm-openai --seed 1 a/b -tp 2 -pp 2", "vllm", "a/b", 4, f"a/b {ADDRESS} --seed 1 -tp 2 -pp 2"),
        ("--gpus 4 --entrypoint vllm own:1 serve /opt/m", "vllm", "/opt/m", 1, f"vllm serve /opt/m {ADDRESS}"),
        (
            "--runtime nvidia --entrypoint bash own -lc 'A=1 exec python3 -m sglang.launch_server --model a/b'",
            *("sglang", "a/b", 1),
            "python3 -m sglang.launch_server --host 0.0.0.0 --port 30000 --enable-metrics --model a/b",
        ),
        (
            "--gpus all -e MODEL_ID=a/b -e NUM_SHARD=2 ghcr.io/huggingface/text-generation-inference:3.0.1",
            *("tgi", "a/b", 2),
            "--model-id a/b --hostname 0.0.0.0 --port 80",
        ),
        (
            "--gpus all -e CUDA_VISIBLE_DEVICES=1,3 -v $PWD/gguf:/m x/llama.cpp:server-cuda-b6999 -m /m/a.gguf",
            *("llama.cpp", "./gguf/a.gguf", 2),
            "--host 0.0.0.0 --port 8080 -m /hotfire/models/a.gguf",
        ),
        (
            "own:1 llama-server -hf a/b:Q4_0",
            "llama.cpp",
            "a/b:Q4_0",
            0,
            "llama-server -m a/b:Q4_0 --host 0.0.0.0 --port 8080",
        ),
        (
            "--gpus 2 openmmlab/lmdeploy:v0.7.0 lmdeploy serve api_server a/b --tp 2 --server-port 1",
            *("lmdeploy", "a/b", 2),
            "lmdeploy serve api_server a/b --server-name 0.0.0.0 --server-port 23333 --log-level INFO --tp 2",
        ),
        (
            "x/llama.cpp:full --server -m /a.gguf",
            "llama.cpp",
            "/a.gguf",
            0,
            "--server --host 0.0.0.0 --port 8080 -m /a.gguf",
        ),
        ("-e CUDA_VISIBLE_DEVICES=0 x/vllm --enforce-eager a/b", "vllm", "a/b", 1, f"a/b {ADDRESS} --enforce-eager"),
        (
            "--gpus all -e HF_TOKEN=<yours> -e MODEL_ID=a/b x/hf-text-generation-inference-cu121 --sharded true",
            *("tgi", "a/b", 2),
            "--model-id a/b --hostname 0.0.0.0 --port 80 --sharded true",
        ),
        (
            "-p 7000 x python -m llama_cpp.server --n_gpu_layers 0",
            "openai",
            "default",
            0,
            "python -m llama_cpp.server --n_gpu_layers 0",
        ),
        ("-p 80:7000 own:1 --fast", "openai", "default", 0, "--fast"),
    ],
)
def test_each_engine_keeps_its_own_way_to_start(deploy, line, engine, model, gpus, words):
    cell = deploy(f"docker run {line}")
    assert (cell.profile.name, cell.model, cell.gpus, command(cell)) == (engine, model, gpus, words)
    assert "CUDA_VISIBLE_DEVICES" not in cell.settings.env
    assert (cell.settings.docker.entrypoint == ()) == ("--entrypoint" in line)
    assert cell.profile.port == 7000 or engine != "openai"


def test_a_flag_on_top_replaces_one_that_may_not_be_repeated(deploy):
    cell = deploy(
        "docker run x/text-generation-inference --model-id a/b --max-total-tokens 9", "args: --max-total-tokens 5"
    )
    assert command(cell).endswith("--model-id a/b --max-total-tokens 5")


def test_compose_variables_come_from_the_shell_and_dot_env_but_not_env_file(deploy, write, monkeypatch):
    write("TAG=v0.8.0\nKEY=from-the-file", ".env")
    write('export CTX="1"\nB=old', "own")
    monkeypatch.setenv("KEY", "from-the-shell")
    service = '{image: "vllm/vllm-openai:$TAG", command: "a/b -n${CTX:-2}", environment: [B=$KEY$$], env_file: own}'
    cell = deploy(f"services: {{llm: {service}}}")
    assert (cell.version, cell.settings.args, cell.settings.env) == (
        "v0.8.0",
        ("-n2",),
        {"CTX": "1", "B": "from-the-shell$"},
    )


def test_composes_secrets_are_mounted_and_never_shown(deploy, write, tmp_path):
    write("DB_PASS=open-sesame", "vars")
    service = "{image: x/vllm, command: a/b --key /run/secrets/k, secrets: [k], working_dir: /w, env_file: vars}"
    cell = deploy(f"services: {{llm: {service}}}\nsecrets: {{k: {{file: ./vars}}}}")
    assert (cell.settings.docker.volumes, cell.settings.docker.workdir) == (
        (f"{tmp_path}/vars:/run/secrets/k:ro",),
        "/w",
    )
    assert "open-sesame" not in plan_as_text([cell])


NEEDY = """
kind: Secret
metadata: {name: here}
data: {a: aHVudGVyLWh1bnRlcg==}
---
kind: Pod
metadata: {name: llm}
spec:
  volumes: [{name: weights, persistentVolumeClaim: {claimName: weights}}]
  containers:
    - image: vllm/vllm-openai
      name: engine
      args: [--model, /weights/a, --served-model-name, $(A)]
      env:
        - {name: A, valueFrom: {secretKeyRef: {name: here, key: a}}}
        - {name: KEY, valueFrom: {secretKeyRef: {name: elsewhere, key: a}}}
        - {name: HF_TOKEN, valueFrom: {secretKeyRef: {name: elsewhere, key: b}}}
      volumeMounts: [{name: weights, mountPath: /weights}]
"""


def test_what_the_user_must_supply_is_listed_until_it_is_there(deploy, monkeypatch):
    cell = deploy(NEEDY)
    assert [each.partition(":")[0] for each in (*cell.deployed.missing, *cell.deployed.wanted)] == [
        "KEY, from the Secret elsewhere",
        "what the claim weights holds at /weights",
        "HF_TOKEN, from the Secret elsewhere",
    ]
    monkeypatch.setenv("KEY", "open-sesame")
    cell = deploy(NEEDY, "docker: {volumes: ['./w:/weights']}")
    assert (cell.deployed.missing, cell.settings.env) == ((), {"A": "hunter-hunter", "KEY": "open-sesame"})
    shown = plan_as_text([cell]) + plan_as_json([cell]).decode()
    assert [secret for secret in cell.settings.env.values() if secret in shown] == []


def test_a_run_stops_at_once_for_what_is_missing(project):
    (project.folder / "pod.yaml").write_text(NEEDY)
    run = project.run(deployment="pod.yaml", command=None)
    assert (run.code, "pod.yaml: needs KEY, from the Secret elsewhere: export it" in run.stderr) == (2, True), run


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("engineSpec: {modelSpec: [{tag: v1}]}", "looks like Helm values.*chart: "),
        ("kind: Deployment\nimage: {{ .Values.image }}", "is a Helm template"),
        ("kind: InferenceService\nspec: {predictor: {model: {runtime: r}}}", "only the cluster has its runtime"),
        ("kind: HelmRelease\nspec: {}", "only the cluster knows what this HelmRelease runs"),
        ("#!/bin/sh\ntouch ran\npython app.py", "sees no engine start in it"),
        ("#!/bin/sh\ndocker compose up -d", "starts a compose file; give that file"),
        ("#!/bin/sh\n./inner.sh", "runs ./inner.sh, which is not on this host"),
        ("docker run --rm", "server:1: docker run names no image"),
        ("docker run --gpus some x", "server:1: --gpus: 'some' is not a number of GPUs"),
        ("services: {a: {image: x, extends: b}}", "Compose says.*cannot extend"),
        ("services: {a: {user: me}}", "a names no image"),
        ("services: {a: {image: lmsysorg/sglang}, b: {image: ollama/ollama}}", "any of a, b may be.*service: a"),
        ("services: {a: {image: ollama/ollama}}", "ollama needs a model"),
        ("docker run lmsysorg/sglang --nnodes 2", "several nodes"),
        ("services: {a: {image: $TAG}}", "its image needs the variable TAG"),
        ("Hello", "describes no server"),
    ],
)
def test_what_would_need_a_guess_is_refused_with_what_to_give(tmp_path, write, text, words):
    write(text)
    assert re.search(words, problems_of(tmp_path, "deployment: server"))
    assert not (tmp_path / "ran").exists()


def test_one_of_several_servers_is_named(tmp_path, write):
    write("services: {a: {image: vllm/vllm-openai, command: a/a}, b: {image: vllm/vllm-openai, command: b/b}}")
    assert cells_of(tmp_path, "deployment: {file: server, service: b}")[0].model == "b/b"
    assert "has no service 'c'" in problems_of(tmp_path, "deployment: {file: server, service: c}")


CONFIG = "model: a/b\nport: 1\ntensor_parallel_size: 2\nenforce-eager: false\napi-key: open-sesame"


def test_an_engines_settings_file_is_mounted_and_not_overridden(tmp_path, write):
    write(CONFIG, "vllm.yaml")
    (cell,) = cells_of(tmp_path, "engine: vllm\nimage: v\nargs: --config vllm.yaml")
    assert (command(cell), cell.gpus) == (f"a/b {ADDRESS} --config /hotfire/config/vllm.yaml", 2)
    assert cell.settings.docker.volumes == (f"{tmp_path}/vllm.yaml:/hotfire/config/vllm.yaml:ro",)


def test_a_settings_file_in_a_mount_or_alone_gives_the_model_and_the_gpus(deploy, write):
    write(CONFIG, "etc/vllm.yaml")
    mounted = deploy(
        "docker run --gpus all -v ./etc:/cfg --entrypoint vllm vllm/vllm-openai serve --config /cfg/vllm.yaml"
    )
    assert (mounted.model, mounted.gpus, command(mounted)) == (
        "a/b",
        2,
        f"vllm serve {ADDRESS} --config /cfg/vllm.yaml",
    )
    alone = deploy(CONFIG, "image: v")
    assert (alone.gpus, command(alone)) == (2, f"a/b {ADDRESS} --tensor-parallel-size 2 --api-key open-sesame")
