"""Tells which engine a container runs, and takes its command apart: launcher, model, GPUs and the other flags."""

import functools
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from hotfire.common.command_line import CommandLine
from hotfire.common.typed_yaml.read import read_table
from hotfire.deployment.container import ALL_GPUS, Container
from hotfire.deployment.docker_options import note_slice
from hotfire.deployment.gaps import has_gap
from hotfire.deployment.unsupported import SEVERAL_NODES

_MOVING_TAG = re.compile(
    r"(latest|nightly|main|master|dev|edge|stable|server|full|light|rocm|cuda|cpu|gpu)(-[a-z]{2,}[\d.]*|_64)*|cu\d+-nightly"
)
_ONLY_ASKS = {"--help", "-h", "--version", "--list-devices"}
VISIBLE_GPUS = (
    *("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"),
    *("ROCR_VISIBLE_DEVICES", "AMD_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES"),
)


class Habits(Struct, frozen=True):
    launcher: str = ""
    image: str = ""
    signs: str = ""
    chooses_program: tuple[str, ...] = ()
    positional: bool = False
    model: tuple[str, ...] = ()
    hub_model: tuple[str, ...] = ()
    own_download: tuple[str, ...] = ()
    lists_models: tuple[str, ...] = ()
    parallel: tuple[tuple[str, ...], ...] = ()
    parallel_default: int | None = None
    shares_ranks: str = ""
    caches: tuple[str, ...] = ()
    refuses_repeated_flags: bool = False
    needs_gpu: bool = False
    gpu_layers: tuple[str, ...] = ()
    gpu_shares: tuple[str, ...] = ()
    pip: str = ""
    conda: str = ""
    official: str = ""
    rocm_image: str = ""
    pools: str = ""
    own_files: tuple[str, ...] = ()


class Launch(NamedTuple):
    engine: str
    # How many of the command's words start it.
    length: int


@functools.cache
def known_engines() -> dict[str, Habits]:
    return read_table(Path(__file__).with_name("engines.yaml"), dict[str, Habits])


def split_image(image: str) -> tuple[str, str]:
    """Its repository, and its tag or else the start of its digest."""
    name, _, digest = image.partition("@")
    repository, colon, tag = name.rpartition(":")
    if not colon or "/" in tag:
        repository, tag = name, ""
    return repository, tag or digest.replace(":", "-")[:19] or "latest"


def is_floating(image: str) -> bool:
    """Whether its tag moves from release to release."""
    return "@" not in image and bool(_MOVING_TAG.fullmatch(split_image(image)[1]))


def engine_of_image(image: str) -> str | None:
    repository = split_image(image)[0].lower()
    return next((name for name, habits in known_engines().items() if re.search(habits.image, repository)), None)


def _installs(commands: Sequence[str]) -> list[str]:
    return re.findall(r"\b(?:pip3? install|uv add)\b[^&;|\n]*", "\n".join(commands))


def installed_by(commands: Sequence[str]) -> tuple[str | None, str | None]:
    """The engine's package that these commands install with pip, and its release if they pin one."""
    packages = "|".join(habits.pip.partition("[")[0] for habits in known_engines().values() if habits.pip)
    forms = (
        rf"""[\s"']((?:{packages})(?:\[[\w,-]+])?)(?: ?== ?([\w.]+)|(?=[\s"'<>~]|$))""",
        rf"""git\+\S*/({packages})(?:\.git)?(?:@v?(\d[\w.]*)|@\S+|(?=[\s"'#]|$))""",
        rf"""[\s"'/]({packages})-(\d[\w.]*)?[^\s/]*\.whl""",
    )
    matches = (each for line in _installs(commands) for form in forms for each in re.finditer(form, line))
    found = sorted(matches, key=lambda each: bool(each[2]))
    return (found[-1][1], found[-1][2]) if found else (None, None)


def replaces_the_engine(commands: Sequence[str]) -> bool:
    """Unless it is told to, pip leaves the engine of an image as it is."""
    installs = (line for line in _installs(commands) if installed_by([line])[0])
    return any(installed_by([line])[1] or re.search(r" (-U|--upgrade) |git\+|\.whl", line) for line in installs)


def pinned_beside_the_engine(commands: Sequence[str]) -> list[str]:
    pins = (pin for line in _installs(commands) for pin in re.findall(r"(?<!\S)\w[\w.\[\],-]*[=<>~]=?[\d.]\S*", line))
    return [pin for pin in dict.fromkeys(pins) if not installed_by([f"pip install {pin}"])[0]]


def launch_in(words: Sequence[str], *, anywhere: bool = False) -> Launch | None:
    """The engine that this command starts. Unless `anywhere`, the engine has to be its program."""
    if _ONLY_ASKS & set(words):
        return None
    for name, habits in known_engines().items():
        if length := split_launcher(words[: None if anywhere else 6], habits):
            launcher = " ".join([Path(words[0]).name, *words[1:length]])
            if anywhere or re.fullmatch(rf"(\S+(?<!\.sh) (-\w )*(?=-m ))?({habits.launcher})( serve)?", launcher):
                return Launch(name, length)
    # Its name until mid-2024.
    is_llama_cpp = Path("".join(words[:1])).name == "server" and any(word.endswith(".gguf") for word in words)
    return Launch("llama.cpp", 1) if is_llama_cpp else None


def recognise(container: Container) -> tuple[int, str]:
    """How surely the container runs a known engine, from 0 for not at all, and which."""
    if launch := next(filter(None, map(launch_in, container.commands_inside)), None):
        return 3, launch.engine
    line = " ".join(container.words)
    texts = {
        "signs": f"{line.replace('_', '-')} {' '.join(container.image_env | container.env)}",
        "image": split_image(container.image or "")[0].lower(),
        "launcher": line,
    }
    matches = [
        (surely, name)
        for surely, (key, text) in enumerate(texts.items(), 1)
        for name, habits in known_engines().items()
        if getattr(habits, key) and re.search(getattr(habits, key), text)
    ]
    package = (installed_by(container.build_steps)[0] or "").partition("[")[0]
    return max(matches, default=(1, package) if package else (0, "openai"))


def split_launcher(words: Sequence[str], habits: Habits) -> int | None:
    """How many of the first words start the engine, if its launcher is among them."""
    return next(
        (
            n
            for n in range(1, min(len(words), 40) + 1)
            if habits.launcher
            and re.search(f"({habits.launcher})$", " ".join(words[:n]))
            and list(words[n : n + 1]) != ["serve"]
        ),
        None,
    )


def _needs_a_gpu(container: Container, habits: Habits, flags: CommandLine) -> bool:
    """Whether its engine, its build or its flags are for a GPU, and nothing says that it runs on the CPU."""
    image = (container.image or "".join(container.words[:1])).lower()
    if (layers := flags.get(habits.gpu_layers)) is not None:
        # llama.cpp's plain builds are for the CPU, and ignore it.
        return layers not in ("0", "none") and not re.fullmatch(r"(server|full)(-b\d+)?", split_image(image)[1])
    is_on_the_cpu = (
        re.search(r"(?<![a-z])(cpu|xeon|openvino)(?![a-z])", image)
        or flags.get(["--device", "VLLM_TARGET_DEVICE"]) in ("cpu", "none")
        or any(name.startswith(("VLLM_CPU_", "SGLANG_USE_CPU")) for name in flags.env)
    )
    is_for_gpus = habits.needs_gpu or "cuda" in image or any(name.startswith("CUDA_") for name in flags.env)
    is_a_cpu_build = bool(habits.gpu_layers and container.image)
    if container.gpus_are_unsaid and habits.launcher and not (is_for_gpus or is_on_the_cpu or is_a_cpu_build):
        container.may_need(
            "gpus: 0, if production has no GPU. The file does not say, and the engine takes one if it can"
        )
        return True
    return not is_on_the_cpu and is_for_gpus


def gpus_of(container: Container, habits: Habits, flags: CommandLine, config: Mapping[str, str]) -> int:
    """The GPUs that the engine uses. Its choice among the host's GPUs is left out: hotfire leases them."""
    given = container.gpus or (container.render_nodes or ALL_GPUS) * container.is_for_amd
    if not given and _needs_a_gpu(container, habits, flags):
        # Where nvidia is Docker's default runtime, a container gets the GPUs without asking.
        given = ALL_GPUS
    is_narrowed_by_docker = flags.env.keys().isdisjoint(VISIBLE_GPUS[:-1])
    for name in reversed(VISIBLE_GPUS):
        if (visible := flags.env.pop(name, None)) is not None and not has_gap(visible):
            note_slice(container, visible)
            container.left_out.append(f"{name}, since hotfire chooses the GPUs")
            count = ALL_GPUS if visible == "all" else len(re.findall(r"[^,]+", re.sub("none|void|-1", "", visible)))
            given = count if given <= 0 or (name != "NVIDIA_VISIBLE_DEVICES" and 0 < count < given) else given
    groups = habits.parallel[:-1] if habits.shares_ranks in flags.words else habits.parallel
    values = [flags.get(names) or next((config[name] for name in names if name in config), "") for names in groups]
    sizes = [int(value) for value in values if value.isdecimal() and len(value) < 5]
    used = math.prod(sizes) if sizes else habits.parallel_default
    shares = re.findall(r"[\d.]*[1-9][\d.]*", flags.get(habits.gpu_shares) or "")
    used = len(shares) if shares and given == ALL_GPUS else used
    # A script that works a size out does so from the GPUs that it has.
    used = None if any(value and not value.isdecimal() for value in values) else used
    # Docker's request for all GPUs overrides the variable.
    given = ALL_GPUS if container.gpus == ALL_GPUS and is_narrowed_by_docker and 0 < given < (used or 0) else given
    if not used and given == ALL_GPUS and flags.get(["--sharded", "SHARDED"]) == "true":
        container.left_out.append("its request for all GPUs; set gpus if that is more than two")
        used = 2
    if used and 0 < given < used:
        raise ValueError(f"its parallel sizes need {used} GPUs and it is given {given}, so {SEVERAL_NODES}")
    if given and used and given > used:
        container.left_out.append(f"{given - used} of its {given} GPUs, which it would not use")
    if given == ALL_GPUS and not used:
        container.left_out.append("its request for all GPUs; set gpus if that is more than one")
    return (used or abs(given)) if given else 0
