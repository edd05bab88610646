"""Tells which engine a container runs, and takes its command apart: launcher, model, GPUs and the other flags."""

import functools
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from hotfire.common.command_line import CommandLine
from hotfire.common.typed_yaml.read import read_table
from hotfire.deployment.container import ALL_GPUS, Container
from hotfire.deployment.docker_options import note_slice
from hotfire.deployment.shell import Script, commands_in
from hotfire.deployment.unsupported import SEVERAL_NODES
from hotfire.deployment.variables import Variables, of_the_shell

_SHELL = re.compile(r"(.*/)?(ba|da|z|a)?sh")
_VISIBLE_GPUS = ("CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES")


class Habits(Struct, frozen=True):
    launcher: str = ""
    image: str = ""
    signs: str = ""
    chooses_program: tuple[str, ...] = ()
    positional: bool = False
    model: tuple[str, ...] = ()
    hub_model: tuple[str, ...] = ()
    own_download: tuple[str, ...] = ()
    parallel: tuple[tuple[str, ...], ...] = ()
    parallel_default: int | None = None
    shares_ranks: str = ""
    caches: tuple[str, ...] = ()
    refuses_repeated_flags: bool = False
    needs_gpu: bool = False
    gpu_layers: tuple[str, ...] = ()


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


def recognise(container: Container) -> tuple[int, str]:
    """How surely the container runs a known engine, from 0 for not at all, and which."""
    line = " ".join([*(container.entrypoint or ()), *container.command])
    texts = {
        "signs": f"{line.replace('_', '-')} {' '.join(container.env)}",
        "image": split_image(container.image or "")[0].lower(),
        "launcher": line,
    }
    matches = [
        (surely, name)
        for surely, (key, text) in enumerate(texts.items(), 1)
        for name, habits in known_engines().items()
        if getattr(habits, key) and re.search(getattr(habits, key), text)
    ]
    return max(matches, default=(0, "openai"))


def unwrap_shell(container: Container) -> None:
    """Puts the one command of a `sh -c` in its place. Raises `Script` if there is more to it."""
    words = [*(container.entrypoint or ()), *container.command]
    at = next((at for at, word in enumerate(words[1:-1], 1) if re.fullmatch(r"-[a-z]*c[a-z]*", word)), None)
    if at is None or not any(map(_SHELL.fullmatch, words[:2])):
        return
    variables = Variables({"HOME": "/root", **container.env}, of_the_shell())
    script = words[at + 1 + (words[at + 1] == "--") :][0]
    lines = [line for line in commands_in(script, variables) if line.words[0] != "echo"]
    if len(lines) != 1:
        raise Script(f"it runs {', '.join(line.words[0] for line in lines) or 'nothing'}")
    container.entrypoint = None if container.entrypoint is None else []
    container.command = lines[0].words
    container.env |= lines[0].exported
    container.needs += variables.take_needs()
    container.outside = variables.take_used() | container.outside


def split_launcher(words: Sequence[str], habits: Habits) -> int | None:
    """How many of the first words start the engine, if its launcher is among them."""
    return next(
        (
            n
            for n in range(1, len(words) + 1)
            if habits.launcher
            and re.search(f"({habits.launcher})$", " ".join(words[:n]))
            and words[n : n + 1] != ["serve"]
        ),
        None,
    )


def _needs_a_gpu(container: Container, habits: Habits, flags: CommandLine) -> bool:
    """Whether its engine, its build or its flags are for a GPU, and nothing says that it runs on the CPU."""
    image = (container.image or "").lower()
    if (layers := flags.get(habits.gpu_layers)) is not None:
        # llama.cpp's plain builds are for the CPU, and ignore it.
        return layers not in ("0", "none") and not re.fullmatch(r"(server|full)(-b\d+)?", split_image(image)[1])
    is_on_the_cpu = (
        re.search(r"(?<![a-z])(cpu|xeon|openvino)(?![a-z])", image)
        or flags.get(["--device", "VLLM_TARGET_DEVICE"]) == "cpu"
        or any(name.startswith(("VLLM_CPU_", "SGLANG_USE_CPU")) for name in flags.env)
    )
    return not is_on_the_cpu and (habits.needs_gpu or "cuda" in image)


def gpus_of(container: Container, habits: Habits, flags: CommandLine, config: Mapping[str, str]) -> int:
    """The GPUs that the engine uses. Its choice among the host's GPUs is left out: hotfire leases them."""
    given = container.gpus
    if not given and _needs_a_gpu(container, habits, flags):
        # Where nvidia is Docker's default runtime, a container gets the GPUs without asking.
        given = ALL_GPUS
    for name in reversed(_VISIBLE_GPUS):
        if (visible := flags.env.pop(name, None)) is not None:
            note_slice(container, visible)
            container.left_out.append(f"{name}, since hotfire chooses the GPUs")
            count = ALL_GPUS if visible == "all" else len(re.findall(r"[^,]+", re.sub("none|void|-1", "", visible)))
            given = count if given <= 0 or (name.startswith("CUDA") and 0 < count < given) else given
    groups = habits.parallel[:-1] if habits.shares_ranks in flags.words else habits.parallel
    values = (flags.get(names) or next((config[name] for name in names if name in config), "") for names in groups)
    sizes = [int(value) for value in values if value.isdecimal() and len(value) < 5]
    used = math.prod(sizes) if sizes else habits.parallel_default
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
