"""What a pod sees of its node. hotfire may not read nodes, so it looks from inside."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from packaging.utils import canonicalize_name

from hotfire.common.units import KIB, MIB

# GKE mounts the driver there, and leaves it to each image to find it.
FIND_THE_DRIVER = (
    'export PATH="$PATH:/usr/local/nvidia/bin" LD_LIBRARY_PATH="$LD_LIBRARY_PATH:/usr/local/nvidia/lib64"\n'
)
LOOK = ["sh", "-c", FIND_THE_DRIVER + Path(__file__).with_name("look.sh").read_text()]


class SeenGpu(NamedTuple):
    # NVIDIA's UUID, or AMD's render node.
    id: str
    name: str
    total_bytes: int
    used_bytes: int
    reserved_bytes: int = 0
    is_a_slice: bool = False
    # What the processes that the container sees hold, if the driver lists any.
    listed_bytes: int | None = None


@dataclass
class Node:
    cpu: str = ""
    cpu_count: int | None = None
    memory_bytes: int = 0
    platform: str = ""
    driver: str | None = None
    cuda: str | None = None
    gpus: list[SeenGpu] = field(default_factory=list)
    is_amd: bool = False
    # The engine had opened its GPU already, so the memory in use there may be its own.
    engine_has_begun: bool = False
    # Of the image's Python.
    packages: dict[str, str] = field(default_factory=dict)


def read_node(output: bytes) -> Node:
    """From what `LOOK` prints."""
    head, _, report = output.decode(errors="replace").partition("\nreport ")
    lines = [line.partition(" ")[::2] for line in head.splitlines()]
    facts = {name: value.strip() for name, value in lines}
    spans = re.findall(r"(\d+)(?:-(\d+))?", facts.get("online", ""))
    installed = (re.fullmatch(r"([^-*]+)-(.+)\.dist-info", value) for name, value in lines if name == "package")
    node = Node(
        cpu=facts.get("cpu", "an unnamed processor"),
        cpu_count=sum(int(last or first) - int(first) + 1 for first, last in spans) or None,
        memory_bytes=int(facts["memory"]) * KIB if facts.get("memory", "").isdecimal() else 0,
        platform=f"Linux-{facts.get('kernel')}",
        gpus=list(nvidia_gpus_in(report)),
        engine_has_begun="opened" in facts,
        packages={canonicalize_name(found[1]): found[2] for found in installed if found},
    )
    if node.gpus:
        node.driver, node.cuda = (
            "".join(re.findall(f"<{key}_version>([0-9.]*)", report)[:1]) for key in ("driver", "cuda")
        )
        return node
    for found in filter(
        None, (re.fullmatch(r"(\w+) (\d+) (\d+) (.*)", value) for name, value in lines if name == "amd")
    ):
        node.gpus.append(SeenGpu(found[1], found[4], int(found[2]), int(found[3])))
        node.driver, node.is_amd = f"amdgpu {facts.get('amdgpu')}", True
    return node


def nvidia_gpus_in(report: str) -> Iterator[SeenGpu]:
    """Those of `nvidia-smi -q -x` that give their memory. A MIG slice stands in the place of its GPU."""
    with suppress(ElementTree.ParseError):
        for gpu in ElementTree.fromstring(report.strip()).iterfind("gpu"):
            uuid, name = gpu.findtext("uuid", ""), gpu.findtext("product_name", "")
            for part in gpu.findall("mig_devices/mig_device") or [gpu]:
                total, used, reserved = (
                    _mib(part.findtext(f"fb_memory_usage/{key}")) for key in ("total", "used", "reserved")
                )
                if total and used is not None and part is gpu:
                    listed = [_mib(each.text) or 0 for each in gpu.iterfind("processes/process_info/used_memory")]
                    yield SeenGpu(uuid, name, total, used, reserved or 0, listed_bytes=sum(listed) or None)
                elif total and used is not None:
                    yield SeenGpu(
                        f"{uuid}/{part.findtext('gpu_instance_id')}", f"{name} MIG", total, used, reserved or 0, True
                    )


def _mib(text: str | None) -> int | None:
    found = re.fullmatch(r"(\d+) MiB", (text or "").strip())
    return int(found[1]) * MIB if found else None
