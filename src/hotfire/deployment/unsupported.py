"""The servers that hotfire cannot yet run as production does. A plan for one would test something else."""

import re
from collections.abc import Mapping

from hotfire.deployment.container import Container

_AT_A_URL = "start both versions yourself, and name them under url"
SEVERAL_NODES = f"it runs on several nodes, and hotfire starts one; {_AT_A_URL}"
SPLIT = f"it splits prefill and decode over several servers, and hotfire starts one; {_AT_A_URL}"

_HALF_OF_A_SPLIT = re.compile(
    r"--disaggregation.mode[ =](prefill|decode)|kv_(producer|consumer)|--role[ =](Prefill|Decode)"
    r"|--server.role[ =](?i:context|generation)|trtllm-serve disaggregated"
)
_ONE_OF_SEVERAL_NODES = re.compile(
    r"--(nnodes|num.nodes)[ =](?!1\b)|--(data.parallel.(start.)?rank|node.rank)[ =](?!0\b)|--headless\b"
    r"|\bray start\b[^;&\n]*--address|--rpc[ =]|\bLLAMA_ARG_RPC=\S"
)
_CLASSIFIES = re.compile(r"--(task|convert)[ =](classify|reward)")
_UNKNOWN_EMBEDDER = re.compile(r"text-embeddings-inference|trtllm-serve embeddings")
_BUILT_FOR_OTHER_GPUS = re.compile(r"\b(vulkan|gaudi|neuronx?|ascend|musa|sycl|xpu|tpu|hpu|server-intel)(?![a-z])")


def _as_a_line(container: Container, config: Mapping[str, str]) -> str:
    words = [container.image or "", *container.words, *(word for each in container.commands_inside for word in each)]
    words += (f"{name}={value}" for name, value in (container.env | dict(config)).items())
    return " ".join(words)


def _has_ranks_elsewhere(line: str) -> bool:
    every = re.search(r"(?:--data.parallel.size|-dp)[ =](\d{1,6})", line)
    local = re.search(r"(?:--data.parallel.size.local|-dpl)[ =](\d{1,6})", line)
    return bool(every and local and int(local[1]) < int(every[1]))


def is_half_of_a_split(container: Container) -> bool:
    return bool(_HALF_OF_A_SPLIT.search(_as_a_line(container, {})))


def why_unsupported(container: Container, config: Mapping[str, str]) -> str | None:
    """The reason, with the way on. `config` is what the engine's own settings file sets."""
    line = _as_a_line(container, config)
    if _HALF_OF_A_SPLIT.search(line):
        return SPLIT
    if _ONE_OF_SEVERAL_NODES.search(line) or _has_ranks_elsewhere(line):
        return SEVERAL_NODES
    if sign := _CLASSIFIES.search(line):
        way_on = "if it serves /v1/rerank, write image and args in the matrix"
        return f"it is a classifier or a reward model ({sign[0]}), which hotfire cannot load; {way_on}"
    if sign := _UNKNOWN_EMBEDDER.search(line):
        return f"hotfire does not know how to start {sign[0]}; {_AT_A_URL}"
    # Vulkan and /dev/dri serve every vendor's GPUs.
    program = container.words[0] if container.is_process else container.image
    build = _BUILT_FOR_OTHER_GPUS.search((program or "").lower())
    other = container.other_accelerator or (build and f"a build for {build[0]}")
    if other and not other.startswith(("/dev/dri", "a build for vulkan")):
        return f"it uses an accelerator that is neither NVIDIA's nor AMD's ({other}); {_AT_A_URL}"
    if other and not (container.gpus or container.is_for_amd):
        for_amd = "for AMD's, give init --amd or set gpu_vendor: amd"
        return f"it does not say whose GPU it uses ({other}); {for_amd}. Otherwise {_AT_A_URL}"
    return None
