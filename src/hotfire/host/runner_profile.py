"""Runner profiles: what kind of host this is, and how its GPUs reach a container."""

import os
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from hotfire.common.errors import UserError
from hotfire.common.files import bundled, read_small
from hotfire.common.text import suggest
from hotfire.common.typed_yaml.convert import convert
from hotfire.common.typed_yaml.nodes import Node, Place, Problems
from hotfire.common.typed_yaml.read import read_documents
from hotfire.common.typed_yaml.types import Bytes, Fraction
from hotfire.common.vocabulary import GpuVendor
from hotfire.host.gpus.amd import amd_gpus
from hotfire.matrix.cell import Cell


class Runner(Struct, frozen=True):
    name: str
    # These three route cells to runners in `hotfire plan --github`. A run counts the real GPUs.
    labels: tuple[str, ...] = ()
    cards: int = 0
    card_size: Bytes | None = None
    # It starts pods, so its cluster's GPUs count.
    kubernetes: bool = False
    gpu_vendor: GpuVendor = "nvidia"
    # GPUs whose memory is the host's, as on a Jetson.
    shared_memory: bool = False
    gpu_access: Literal["device_requests", "runtime", "cdi"] = "device_requests"
    busy_threshold: Fraction = 0.05
    cache: str | None = None
    hub_cache: str | None = None
    locks: str | None = None

    def for_cell(self, cell: Cell) -> "Runner":
        """A host may have GPUs of two vendors, and an engine is built for one."""
        return replace(self, gpu_vendor=cell.gpu_vendor or self.gpu_vendor)

    def apply(self) -> None:
        """Puts its folders into the environment, so that workers and the hub's client see them too."""
        folders = {"HOTFIRE_CACHE": self.cache, "HF_HUB_CACHE": self.hub_cache, "HOTFIRE_LOCKS": self.locks}
        for variable, folder in folders.items():
            if folder:
                os.environ.setdefault(variable, str(Path(folder).expanduser()))


def is_large_enough(size_bytes: int | None, least_bytes: int | None) -> bool:
    """Whether a GPU counts as one of at least this size.

    A GPU shows a little less than it is sold as: an A40 of 48 GB has 45 GiB.
    """
    return not least_bytes or (size_bytes or 0) >= least_bytes * 0.93


def shipped_runners() -> dict[str, Path]:
    return {path.stem: path for path in sorted(bundled("runners").glob("*.yaml"))}


def load_runner(name: str) -> Runner:
    shipped = shipped_runners()
    path = Path(name) if Path(name).is_file() else shipped.get(name)
    if path is None:
        raise UserError(f"--runner {name}: no such file or shipped runner; {suggest(name, shipped)}")
    problems = Problems()
    documents = read_documents(path, problems)
    if len(documents) != 1 or not documents[0].entries:
        raise UserError(f"{path}: a runner profile is one mapping, with keys such as labels and GPUs")
    node = Node({"name": Node(path.stem, Place(str(path)))} | documents[0].entries, documents[0].place)
    runner = convert(node, Runner, "the runner", problems)
    problems.raise_if_any()
    assert runner is not None
    return runner


def choose_runner(name: str | None = None) -> Runner:
    if chosen := name or os.environ.get("HOTFIRE_RUNNER"):
        return load_runner(chosen)
    if Path("/etc/nv_tegra_release").exists():
        return load_runner("jetson")
    # Beside a card of NVIDIA's, an AMD GPU is most often the processor's own.
    makers = (read_small(path).strip() for path in Path("/sys/bus/pci/devices").glob("*/vendor"))
    return Runner("detected", gpu_vendor="amd" if amd_gpus() and b"0x10de" not in makers else "nvidia")
