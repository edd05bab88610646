"""A deployment is planned as production runs it, or is refused with the reason."""

import json
import re

import pytest

from hotfire.commands.repro.shell import Quoter
from hotfire.common.units import GIB, MIB
from hotfire.matrix.command import build_command
from hotfire.matrix.secrets import redactor_for
from hotfire.report.plan import plan_as_json, plan_as_text
from tests.matrix.planning import cells_of, problems_of

VLLM, LLAMA = "vllm/vllm-openai:v0.11.0", "ghcr.io/ggml-org/llama.cpp"
ON_A_SLICE = {"requiredDuringSchedulingIgnoredDuringExecution": [{"values": ["A100-SXM4-40GB-MIG-1g.5gb"]}]}


def run(options="", rest="a/b", image=VLLM):
    return f"docker run {options} {image} {rest}"


def pod(limits=None, spec=None, **container):
    container = {"name": "llm", "image": VLLM, "args": ["a/b"], "resources": {"limits": limits or {}}} | container
    return json.dumps({"kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": [container]} | (spec or {})})


def compose(top=None, **service):
    return json.dumps({"services": {"llm": {"image": VLLM, "command": "a/b"} | service}} | (top or {}))


@pytest.mark.parametrize(
    ("server", "gpus"),
    [
        (run(), 1),
        (run(rest="a/b -tp 2"), 2),
        (run(image=f"{LLAMA}:server-cuda-b6441", rest="-m /a.gguf"), 1),
        (run(image="org/llama.cpp:1", rest="-m /a.gguf -ngl 99"), 1),
        (run("--gpus all --device /dev/dri/renderD128"), 1),
        (run(image=f"{LLAMA}:server-b6441", rest="-m /a.gguf -ngl 99"), 0),
        (run("--device /dev/nvidia0 --device /dev/nvidiactl", "", "ollama/ollama:0.9.0"), 1),
        (pod(image="ollama/ollama:0.9.0", args=[], resources={"claims": [{"name": "gpu"}]}), 1),
        (pod(image="ollama/ollama:0.9.0", args=[], spec={"runtimeClassName": "nvidia"}), 1),
        (run(image="public.ecr.aws/x/vllm-cpu-release-repo:v0.11.0"), 0),
        (run("-e VLLM_CPU_KVCACHE_SPACE=4"), 0),
        (run("-e NVIDIA_VISIBLE_DEVICES=void"), 0),
        (run(image=f"{LLAMA}:server-b6441", rest="-m /a.gguf"), 0),
        (run(image=f"{LLAMA}:server-cuda-b6441", rest="-m /a.gguf -ngl 0"), 0),
    ],
)
def test_a_gpu_deployment_is_never_planned_on_a_cpu(planned, server, gpus):
    assert planned(server, "models: [a]" * ("ollama" in server)).gpus == gpus


@pytest.mark.parametrize(
    ("server", "size"),
    [
        (pod({"nvidia.com/mig-1g.10gb": 1}), 10 * GIB),
        (pod({"nvidia.com/gpu": 1, "nvidia.com/gpumem": 3000}), 3000 * MIB),
        (pod({"nvidia.com/gpu": 1}, {"nodeSelector": {"cloud.google.com/gke-gpu-partition-size": "1g.5gb"}}), 5 * GIB),
        (pod({"nvidia.com/gpu": 1}, {"affinity": {"nodeAffinity": ON_A_SLICE}}), 5 * GIB),
        (pod({"nvidia.com/gpu": 1}), None),
    ],
)
def test_a_slice_is_not_a_whole_gpu(planned, server, size):
    cell = planned(server)
    assert (cell.gpus, cell.settings.simulate_card_size) == (1, size)


MEMORY = {"volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}]}


@pytest.mark.parametrize(
    ("server", "size"),
    [
        (run(), 64 * MIB),
        (pod(), 64 * MIB),
        (run("--shm-size 2g"), 2 * GIB),
        (run("--tmpfs /dev/shm:rw,size=1g"), GIB),
        (compose(tmpfs="/dev/shm:size=1g"), GIB),
        (run("--ipc host"), None),
        (run("-v /dev/shm:/dev/shm"), None),
        (pod(spec={"volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}]}, **MEMORY), None),
    ],
)
def test_it_gets_its_own_size_of_shared_memory(planned, server, size):
    docker = planned(server).settings.docker
    assert (docker.shm_size, docker.volumes) == (size, ())


GROUP = {"kind": "LeaderWorkerSet", "metadata": {"name": "g"}, "spec": {"leaderWorkerTemplate": {"size": 2}}}
DOUBLING = "A0=xxxxxxxxxx\n" + "".join(f"A{n + 1}=${{A{n}}}${{A{n}}}\n" for n in range(40))
DOUBLING_POD = [{"name": "A0", "value": "x" * 10}] + [
    {"name": f"A{n + 1}", "value": f"$(A{n})$(A{n})"} for n in range(40)
]


@pytest.mark.parametrize(
    ("server", "words"),
    [
        (pod({"habana.ai/gaudi": 1}), "neither NVIDIA's nor AMD's"),
        (run("--device /dev/dri", "-m /a.gguf", f"{LLAMA}:server-vulkan-b6999"), r"\(/dev/dri\).* url"),
        (run("--gpus '\"device=MIG-1f0\"'"), "MIG-1f0 and not a whole GPU; set simulate_card_size"),
        (pod({"nvidia.com/mig-1g.10gb": 1}, image="lmsysorg/sglang:v0.5.3", args=["--model", "a/b"]), "only a slice"),
        (run(rest="a/b --convert reward"), "a classifier or a reward model"),
        (run("--gpus 8", "a/b -tp 8 -pp 2"), "need 16 GPUs and it is given 8.* several nodes.* url"),
        (run("--gpus all", "a/b -dp 16 --data-parallel-size-local 8"), "several nodes"),
        (pod().replace('"name": "p"', '"name": "p", "annotations": {"gpu-fraction": "0.25"}'), "share in gpu-fraction"),
        (compose(env_file="key"), "key:1: KEY has several lines"),
        (compose(mem_limit="${TEAM}"), r"server:1: .*mem_limit' invalid size: '\$\{TEAM}'"),
        (json.dumps(GROUP), "several nodes.* url"),
        (run(rest="-m /a.gguf --rpc gpu-2:50052", image=f"{LLAMA}:server-b6999"), "several nodes"),
        (run(rest="""a/b --kv-transfer-config '{"kv_role": "kv_producer"}'"""), "prefill and decode.* url"),
        (compose(build="."), "server:1: llm is built from Dockerfile, which is not here"),
        (run("--env-host"), "every variable of the host"),
        (DOUBLING + run(), "over 2 MiB"),
        (compose(env_file="doubling"), "over 512 MiB of memory"),
        (pod(env=DOUBLING_POD), "over 2 MiB"),
    ],
    ids=lambda value: value[-60:],
)
def test_what_cannot_be_run_faithfully_is_refused(tmp_path, server, words):
    (tmp_path / "server").write_text(server)
    (tmp_path / "doubling").write_text(DOUBLING)
    (tmp_path / "key").write_text("KEY=-----BEGIN KEY-----\nc2VzYW1l=\n-----END KEY-----")
    (tmp_path / ".env").write_text("TEAM=open-sesame")
    assert re.search(words, problems_of(tmp_path, "deployment: server"))


def test_a_helper_with_the_engines_image_is_not_the_engine(planned):
    fetch = {"image": VLLM, "entrypoint": ["python3", "-c"], "command": ["snapshot_download('a/b')"]}
    brain = {"image": "org/inference:1", "command": "--model a/b --max-model-len 9 --download-dir /x"}
    assert planned(json.dumps({"services": {"fetch": fetch, "brain": brain}})).deployed.container == "brain"


@pytest.mark.parametrize(
    ("deployed", "version", "tag"),
    [
        ("server-cuda-b6441", "b6999", "server-cuda-b6999"),
        ("server-cuda", "6999", "server-cuda-b6999"),
        ("server-cuda-b6441", "server-b6999", "server-b6999"),
        ("v0.5.3-cu126", "v0.5.4", "v0.5.4-cu126"),
        ("v0.5.3-cu12.9-b200", "v0.5.4", "v0.5.4-cu12.9-b200"),
        ("v0.5.3-1a2b3c4", "v0.5.4", "v0.5.4"),
    ],
)
def test_a_version_keeps_the_flavour_of_the_deployed_tag(planned, deployed, version, tag):
    cell = planned(run(image=f"{LLAMA}:{deployed}", rest="-m /a.gguf"), f"versions: [{version}]")
    assert cell.settings.image == f"{LLAMA}:{tag}"


@pytest.mark.parametrize("options", ["--no-hosts --env=A=0", "--some-new-switch -e A=0", "-e A=0 --no-hosts"])
def test_a_switch_swallows_nothing(planned, options):
    cell = planned(run(options).replace("docker", "podman"))
    assert (cell.settings.env, cell.settings.image) == ({"A": "0"}, VLLM)


def test_it_joins_nothing_of_productions(planned):
    options = "-e RAY_ADDRESS=head:6379 -e OTEL_EXPORTER_OTLP_ENDPOINT=x -e STORE=redis://cache:6379 -e KEPT=1"
    flags = """--kv-transfer-config '{"kv_connector": "LMCacheConnectorV1"}' --otlp_traces_endpoint=x --seed 1"""
    cell = planned(run(options, f"a/b {flags} --collect-detailed-traces model worker"), "env: {MASTER_ADDR: mine}")
    assert (cell.settings.args, cell.settings.env) == (("--seed", "1"), {"KEPT": "1", "MASTER_ADDR": "mine"})
    assert "RAY_ADDRESS, so that it joins nothing of production's" in plan_as_text([cell])


def test_the_model_may_follow_a_flag_that_is_left_out(planned):
    assert planned(run(rest="--otlp-traces-endpoint grpc://traces:4317 a/b --seed 1")).model == "a/b"


def test_a_connector_that_stays_in_the_process_is_kept(planned):
    flag = """--kv-transfer-config '{"kv_connector": "OffloadingConnector", "kv_role": "kv_both"}'"""
    assert len(planned(run(rest=f"a/b {flag}")).settings.args) == 2


def test_a_settings_file_that_joins_production_has_to_be_replaced(planned):
    server, files = run("-v ./v.yaml:/v.yaml", "a/b --config /v.yaml"), {"v.yaml": "otlp-traces-endpoint: x", "own": ""}
    assert "without --otlp-traces-endpoint" in planned(server, **files).deployed.missing[0]
    assert planned(server, "docker: {volumes: ['./own:/v.yaml']}").deployed.missing == ()


def test_ollama_is_not_told_to_use_every_gpu(planned):
    cell = planned(run("--gpus 2", "", "ollama/ollama:0.9.0"), "models: [a]")
    assert ("OLLAMA_SCHED_SPREAD" in build_command(cell).env, cell.profile.uses_every_gpu) == (False, False)


@pytest.mark.parametrize(
    ("top", "name"),
    [
        ({"name": "Shop", "volumes": {"data": None}}, "shop_data"),
        ({"volumes": {"data": {"name": "weights"}}}, "weights"),
        ({"volumes": {"data": {"external": True}}}, "data"),
        ({"volumes": {"data": {"driver_opts": {"type": "none", "o": "bind", "device": "/tmp"}}}}, "/tmp"),
    ],
)
def test_a_named_volume_is_the_one_that_compose_makes(planned, top, name):
    assert planned(compose(top, volumes=["data:/d"])).settings.docker.volumes == (f"{name}:/d",)


def test_offline_it_keeps_its_own_cache_and_finds_its_own_weights(planned, tmp_path):
    cell = planned(run("-e HF_HUB_OFFLINE=1 -e HF_HOME=/cache/hf -v ./:/cache"))
    assert (cell.deployed.is_offline, cell.deployed.model_is_inner, cell.settings.env["HF_HOME"]) == (
        True,
        True,
        "/cache/hf",
    )
    assert cell.settings.docker.volumes == (f"{tmp_path}:/cache",)
    claim = {"volumes": [{"name": "c", "persistentVolumeClaim": {"claimName": "weights"}}]}
    offline = {
        "env": [{"name": "HF_HUB_OFFLINE", "value": "1"}],
        "volumeMounts": [{"name": "c", "mountPath": "/root/.cache"}],
    }
    assert "the claim weights" in planned(pod(spec=claim, **offline)).deployed.missing[0]


def test_settings_from_an_env_file_are_shown_and_anything_else_is_not(planned):
    shown = "VLLM_ATTENTION_BACKEND=FLASHINFER\nOMP_NUM_THREADS=16\nTEMPLATES=/srv/templates\n"
    withheld = "TENANT=sesame\nPIN=zq1\nVLLM_LICENCE=12345678\nADMIN=739154\nHOOK_PATH=/t0/sesame/b0\n"
    server = compose(
        env_file="vars", command="a/b --tool-call-parser ${PARSER} --team ${TEAM}", image="vllm/vllm-openai:${TAG}"
    )
    cell = planned(server, vars=shown + withheld, **{".env": "PARSER=hermes\nTEAM=of-sesame\nTAG=v0.11.0"})
    for text in (plan_as_text([cell]), plan_as_json([cell]).decode(), redactor_for([cell]).json(cell).decode()):
        assert [word for word in ("FLASHINFER", "/srv/templates", "hermes", "v0.11.0") if word not in text] == []
        assert [word for word in ("sesame", "zq1", "12345678", "739154") if word in text] == []


def test_the_flags_from_an_env_file_stay_readable_and_a_reproduction_asks_for_the_others(planned):
    variables = "HOST=0.0.0.0\nTEMPLATE=chatml\nMORE=--max-model-len 32768 --seed 1\nTEAM=zq12"
    server = compose(env_file=".env", command="a/b --host ${HOST} --chat-template ${TEMPLATE} ${MORE} --team ${TEAM}")
    cell = planned(server, **{".env": variables})
    (shown,) = json.loads(plan_as_json([cell]))["cells"]
    flags = "--host 0.0.0.0 --port 8000 --chat-template chatml --max-model-len 32768 --seed 1 --team "
    assert (f"{flags}***" in " ".join(shown["command"]), "zq12" in plan_as_text([cell])) == (True, False)
    assert f'{flags}"${{VALUE_OF_TEAM:?' in Quoter().words(shown["command"])


@pytest.mark.parametrize(
    ("server", "flag"),
    [
        (run(rest="a/b --runner pooling"), "pooling"),
        (run("", "-m /a.gguf --reranking", f"{LLAMA}:server-b6999"), "--reranking"),
    ],
    ids=["vllm", "llama.cpp"],
)
def test_a_server_that_does_not_generate_is_planned_with_its_flags(tmp_path, server, flag):
    (tmp_path / "server").write_text(server)
    (cell,) = cells_of(tmp_path, "deployment: server")
    assert flag in build_command(cell).words
