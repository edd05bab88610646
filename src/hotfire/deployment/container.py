"""A container as a file describes it, with what could not be taken over."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from hotfire.common.typed_yaml.nodes import Place
from hotfire.deployment.kubernetes.template import PodTemplate

ALL_GPUS = -1
# What Docker and Kubernetes give a container that asks for nothing.
USUAL_SHM_BYTES = 64 << 20
# In the name of an image, a package or a program.
FOR_ROCM = re.compile(r"(?i)(?<![a-z])(rocm|hip(?![a-z])|gfx\d{3})")


class Need(Struct, frozen=True):
    """Something that the file refers to and does not hold. `name` is a variable, a flag or a path in the container."""

    kind: Literal["variable", "tag", "model", "flag", "env", "optional_env", "env_file", "volume", "cache"]
    name: str
    text: str


def is_hub_token(name: str) -> bool:
    """A public model needs none, and hotfire passes on the one that this host has."""
    return bool(re.fullmatch(r"(HF|HUGGING_?FACE)\w*_TOKEN", name))


class Outside(NamedTuple):
    """A variable's value that the deployment does not spell out."""

    value: str
    # The file that holds it, or None for the shell.
    file: Path | None = None
    # The deployment itself calls it a secret.
    is_secret: bool = False


class Mount(NamedTuple):
    # An absolute path, or the name of a Docker volume.
    source: str
    target: str
    read_only: bool = False

    def __str__(self) -> str:
        return f"{self.source}:{self.target}{':ro' * self.read_only}"

    @classmethod
    def parse(cls, volume: str) -> "Mount":
        source, target, *modes = volume.split(":")
        return cls(source, target.rstrip("/") or "/", "ro" in ",".join(modes).split(","))


# What a version replaces: the base's tag, a build argument, a package that is installed on top, or what is cloned.
VersionSource = Literal["base", "argument", "pip", "clone"]


class Build(Struct, frozen=True):
    """How an image is built from a Dockerfile."""

    context: str
    dockerfile: str
    args: dict[str, str] = {}
    target: str | None = None
    # Of the FROM that the cell's image takes the place of.
    base_lines: tuple[int, int] = (1, 1)
    version_from: VersionSource | None = None
    # Of that argument or that package.
    version_name: str | None = None
    # The tag at which the engine's repository is cloned.
    ref: str = ""
    # What it copies from the context.
    inputs: tuple[str, ...] = ()


@dataclass
class Container:
    """Or a process, where there is no container."""

    name: str
    place: Place
    image: str | None = None
    entrypoint: list[str] | None = None
    command: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    env_of_the_matrix: dict[str, str] = field(default_factory=dict)
    # By name, the variables that it takes from an env file, a Secret or the shell, and those that its image does.
    outside: dict[str, Outside] = field(default_factory=dict)
    outside_in_image: dict[str, Outside] = field(default_factory=dict)
    # The other files that it was read from, or would be if they were there.
    files: list[Path] = field(default_factory=list)
    gpus: int = 0
    # Its kind of file has no place to ask for one.
    gpus_are_unsaid: bool = False
    # What it gets in place of a whole GPU, and the memory of that if it is known.
    slice: str | None = None
    slice_bytes: int | None = None
    asks_for_amd: bool = False
    # The GPUs that it is given one by one under /dev/dri.
    render_nodes: int = 0
    # What it asks for that is a GPU or the like, and may be neither NVIDIA's nor AMD's.
    other_accelerator: str | None = None
    # With one, `image` is the base, and what follows is what the Dockerfile adds to it.
    build: Build | None = None
    build_steps: list[str] = field(default_factory=list)
    image_env: dict[str, str] = field(default_factory=dict)
    image_files: list[Mount] = field(default_factory=list)
    image_workdir: str = "/"
    # Why its Dockerfile cannot be used.
    unbuildable: str | None = None
    is_process: bool = False
    is_of_a_pod: bool = False
    # If it is to run as one, with the variables that its words and its other variables refer to.
    pod: PodTemplate | None = None
    filled_in: set[str] = field(default_factory=set)
    # The engine's version, where no tag gives it.
    release: str | None = None
    # What a process's script installs beside the engine.
    requirements: list[str] = field(default_factory=list)
    # Those by which Docker knows production's container.
    labels: dict[str, str] = field(default_factory=dict)
    # It starts only on request, or runs once.
    is_off: bool = False
    # What it runs, as far as its scripts show.
    commands_inside: list[list[str]] = field(default_factory=list)
    # What is run beside it, by the same script or by other containers.
    commands_nearby: list[list[str]] = field(default_factory=list)
    memory_bytes: int | None = None
    # None is as much as the host has.
    shm_bytes: int | None = USUAL_SHM_BYTES
    ipc: str | None = None
    cpus: str | None = None
    user: str | None = None
    workdir: str | None = None
    ulimits: dict[str, str] = field(default_factory=dict)
    mounts: list[Mount] = field(default_factory=list)
    # Where it listens, inside.
    port: int | None = None
    probed_port: int | None = None
    left_out: list[str] = field(default_factory=list)
    needs: list[Need] = field(default_factory=list)
    # Why it cannot be read without guessing. That only matters if it is the engine's.
    refusal: str | None = None

    @property
    def words(self) -> list[str]:
        return [*(self.entrypoint or ()), *self.command]

    @property
    def whole_env(self) -> dict[str, str]:
        return self.image_env | self.env | self.env_of_the_matrix

    @property
    def is_for_amd(self) -> bool:
        program = "".join(self.words[:1]) if self.is_process else self.image or ""
        variables = " ".join(self.env) if self.is_process else ""
        return self.asks_for_amd or bool(FOR_ROCM.search(program) or re.search(r"\b(HIP|ROCR|HSA)_", variables))

    def may_need(self, text: str) -> None:
        self.needs.append(Need("optional_env", "", text))

    def pass_on(self, name: str, value: str | None) -> None:
        """Sets a variable, or notes that the file names it without a value and this host has none."""
        if value is None:
            self.needs.append(Need("optional_env", name, f"{name}, if the engine needs it: export it"))
        else:
            self.env[name] = value

    def take_from_outside(self, values: Mapping[str, str], file: Path | None, *, is_secret: bool = False) -> None:
        self.env |= values
        self.outside |= {name: Outside(value, file, is_secret) for name, value in values.items()}

    def lacks_env_file(self, what: str) -> None:
        self.needs.append(Need("env_file", what, f"the variables of {what}: put them in a file, under docker.env_file"))

    def lacks_volume(self, target: str, what: str) -> None:
        fix = f"add docker: {{volumes: [./folder:{target}]}}"
        self.needs.append(Need("volume", target.rstrip("/"), f"what {what} holds at {target}: {fix}"))
