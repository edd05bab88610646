"""The exact command and environment of a cell."""

import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hotfire.common.command_line import values_by_name
from hotfire.common.files import cache_dir, slug
from hotfire.deployment.engine import known_engines
from hotfire.matrix.cell import Cell
from hotfire.matrix.model import ModelKind, gguf_parts
from hotfire.matrix.placeholders import fill

CACHE_IN_CONTAINER = Path("/hotfire/cache")
HUB_IN_CONTAINER = Path("/hotfire/hub")
_MODELS_IN_CONTAINER = Path("/hotfire/models")


class Command(NamedTuple):
    words: list[str]
    env: dict[str, str]


class GivenFlags:
    """The flags in a cell's own `command` and `args`, and in the engine's settings file. `_` and `-` are alike."""

    def __init__(self, cell: Cell) -> None:
        words = (*(cell.settings.command or ()), *cell.settings.args)
        self.values = cell.config | values_by_name(words)

    def get(self, names: str) -> str | None:
        """The value of a flag. `names` lists it and its aliases."""
        return next((self.values[name] for name in names.replace("_", "-").split() if name in self.values), None)


class CommandTemplate:
    """A cell's command, less the port and the weights, which are known only at launch. A trial makes one."""

    def __init__(self, cell: Cell, entrypoint: Sequence[str] = ()) -> None:
        """`entrypoint` is the image's, once that is known."""
        settings, profile = cell.settings, cell.profile
        self._cell = cell
        self._entrypoint = " ".join(entrypoint if settings.docker.entrypoint is None else settings.docker.entrypoint)
        self.given = GivenFlags(cell)
        self.model = cell.located_model
        self.chosen_port = chosen_port(cell, self.given)
        self._words = [*(self._profile_words() if settings.command is None else settings.command), *settings.args]
        self._env = profile.env | settings.env
        if self.model.kind is ModelKind.HUB and not (cell.backend.is_on_this_host or cell.has_own_command):
            self._have_it_download()
        if not cell.backend.can_be_started:
            self._words, self._env = [], {}
        self._values = {
            # Inside a container the engine has to accept the connections that Docker forwards.
            "host": "0.0.0.0" if settings.image else "127.0.0.1",
            "gpus": str(max(cell.gpus, 1)),
            "version": cell.version,
            "concurrency": str(cell.concurrency),
            "cache": str(CACHE_IN_CONTAINER if settings.image else self.cache),
        }

    @property
    def cache(self) -> Path:
        """What `{cache}` means in a profile: a folder that the engine keeps from run to run."""
        return cache_dir() / "engines" / slug(self._cell.profile.name)

    def _have_it_download(self) -> None:
        """Some engines take a model of the hub by another flag than a file."""
        habits = known_engines().get(self._cell.profile.name)
        if not (habits and habits.hub_model):
            return
        for at, word in enumerate(self._words[:-1]):
            if word in habits.model and self._words[at + 1] == "{model}":
                self._words[at] = habits.hub_model[0]
        self._env = {
            habits.hub_model[-1] if name in habits.model and value == "{model}" else name: value
            for name, value in self._env.items()
        }

    def _profile_words(self) -> list[str]:
        profile = self._cell.profile
        in_image = self._cell.settings.image and profile.image_command is not None
        usual = profile.image_command or () if in_image else profile.command
        fitting = (words for pattern, words in profile.by_entrypoint.items() if re.search(pattern, self._entrypoint))
        words = list(next(fitting, usual))
        for names, value in profile.flags.items():
            if self.given.get(names) is None:
                words += [names.split()[0], *value]
        return words

    @functools.cached_property
    def planned(self) -> Command:
        """The command as far as it is known before launch."""
        return self.filled()

    def filled(self, *, port: int | None = None, weights: Path | None = None, revision: str | None = None) -> Command:
        cell, flag = self._cell, self._cell.profile.revision_flag
        weights = weights or self.model.path
        if weights and cell.settings.image:
            weights = weights_mount(weights).weights
        values = self._values | {
            "model": str(weights or cell.model),
            "port": str(port or self.chosen_port or cell.profile.port),
        }
        pin = [flag.split()[0], revision] if revision and flag and self.given.get(flag) is None else []
        # Braces in the deployment's own script are the script's.
        kept = 0 if cell.has_own_command else len(cell.settings.command or ())
        words = [*self._words[:kept], *(fill(word, values) for word in (*self._words[kept:], *pin))]
        return Command(words, {name: fill(value, values) for name, value in self._env.items()})

    def api_key(self, env: dict[str, str]) -> str | None:
        """The key that the engine was told to require, so that hotfire's requests can carry it."""
        places = env | self.given.values
        return next((places[name] for name in self._cell.profile.api_key_from if places.get(name)), None)


def build_command(
    cell: Cell, *, port: int | None = None, weights: Path | None = None, revision: str | None = None
) -> Command:
    """A cell's command, for a caller that needs it only once."""
    return CommandTemplate(cell).filled(port=port, weights=weights, revision=revision)


def chosen_port(cell: Cell, flags: GivenFlags | None = None) -> int | None:
    """The port that the user gave the engine in place of `{port}`, if any."""
    port_flags = [names for names, value in cell.profile.flags.items() if value == ("{port}",)] or ["--port"]
    given = list(map((flags or GivenFlags(cell)).get, port_flags))
    given += [cell.settings.env.get(name) for name, value in cell.profile.env.items() if "{port}" in value]
    ports = [match[1] for value in given if value and (match := re.search(r"(?:^|:)(\d{1,5})$", value))]
    return int(ports[0]) if ports else None


def hub_caches() -> Path:
    """Holds hotfire's own cache of the hub, one for each that the host has."""
    return cache_dir() / "hub"


class WeightsMount(NamedTuple):
    source: Path
    target: Path
    weights: Path


def weights_mount(weights: Path) -> WeightsMount:
    """What to mount so that a container can read these weights, and where it then finds them."""
    if weights.is_relative_to(hub_caches()):
        cache = hub_caches().joinpath(*weights.relative_to(hub_caches()).parts[:2])
        return WeightsMount(cache, HUB_IN_CONTAINER, HUB_IN_CONTAINER / weights.relative_to(cache))
    # A snapshot of the hub's cache is links into its repository's folder, which may link on to blobs that all share.
    real = weights.resolve() if os.access(f"{weights}/.", os.F_OK) else weights.parent.resolve() / weights.name
    if repository := next((folder for folder in real.parents if folder.name.startswith("models--")), None):
        source, weights = repository.parent if os.access(repository.parent / "blobs", os.F_OK) else repository, real
    else:
        source = weights.parent if gguf_parts(weights.name)[1:] else weights
    target = _MODELS_IN_CONTAINER / source.name
    return WeightsMount(source, target, target / weights.relative_to(source))
