"""What hotfire takes over from the engine's container, and what gives way to its own choices."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from hotfire.common.command_line import CommandLine
from hotfire.common.errors import UserError
from hotfire.deployment.config_file import on_the_host, read_config
from hotfire.deployment.container import USUAL_SHM_BYTES, Container, Mount, Need, is_hub_token
from hotfire.deployment.engine import Habits, gpus_of, known_engines, recognise, split_launcher, unwrap_shell
from hotfire.deployment.read import find_engine
from hotfire.deployment.shared_services import joining_settings, leave_production
from hotfire.deployment.shell import Script
from hotfire.deployment.tree import Tree
from hotfire.deployment.unsupported import why_unsupported
from hotfire.engines.catalog import load_profile
from hotfire.engines.profile import Profile

_PRIVILEGED = re.compile(r"/(dev|proc|sys|run|var/run|etc|boot)?|/(dev|proc|sys|run|var/run)/.*|.*\.sock")
_HUB_CACHE = re.compile(r".*/\.cache(/huggingface(/hub)?|/llama\.cpp)?")
_NO_VALUE_FOLLOWS = re.compile(r"=|^--(trust|enable|disable|enforce|no)[-_]")
_OFFLINE = ("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "LLAMA_OFFLINE", "LLAMA_ARG_OFFLINE")
HUB_VARIABLES = ("HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "TRANSFORMERS_CACHE")


@dataclass(frozen=True)
class Server:
    # With only the variables and mounts that are taken.
    container: Container
    engine: str
    habits: Habits
    # The words before the profile's flags, or None for the profile's own.
    launcher: list[str] | None
    args: list[str]
    model: str | None
    # The engine finds its model by itself, as in its image.
    model_is_inner: bool
    gpus: int
    # It runs offline, so it keeps its own cache of the hub, and the weights in it.
    is_offline: bool = False


def read_server(path: Path, service: str | None, engine: str | None, tree: Tree) -> Server:
    """`engine` is the matrix's, for an image that does not show what it runs."""
    container = find_engine(path, service, tree)
    if not (engine or recognise(container)[0] or not container.image):
        text = "its engine, which hotfire does not recognise and takes for any OpenAI-compatible server: set engine"
        container.needs.append(Need("optional_env", "", text))
    engine = engine or (recognise(container)[1] if container.image else "vllm")
    try:
        return _Takeover(container, engine, tree).server()
    except Script as script:
        fix = "write image, command and args in the matrix, and any packages that it installs under pip"
        raise UserError(f"{container.place}: {container.name} starts a shell script ({script}); {fix}") from None
    except ValueError as error:
        raise UserError(f"{container.place}: {error}") from None


class _Takeover:
    def __init__(self, container: Container, engine: str, tree: Tree) -> None:
        unwrap_shell(container)
        self._container = container
        self._profile = load_profile(engine) if engine in known_engines() else Profile(engine)
        self._habits = known_engines().get(engine, Habits())
        self._tree = tree
        words = [*(container.entrypoint or ()), *container.command]
        length = split_launcher(words, self._habits)
        if length is None:
            flags = (at for at, word in enumerate(words) if word.startswith("-") and not self._starts(words[: at + 1]))
            length = next(flags, len(words))
            if script := next(filter(self._is_a_script, words[:length]), None):
                raise Script(script)
            # Of those words, the last may be the model.
            length -= bool(length and self._habits.positional and words[length - 1] != "serve")
        self._launcher = words[:length]
        self._flags = CommandLine(words[length:], container.env)
        # What is taken out of the one is gone from the other.
        container.env = self._flags.env

    def _is_a_script(self, word: str) -> bool:
        """Whether the word names a shell script, or a mounted program that is started in place of the engine."""
        container = self._container
        path = on_the_host(word, container.mounts)
        is_the_program = [word] == (container.entrypoint or [])[:1]
        return word.endswith(".sh") or bool(path and is_the_program and self._habits.launcher)

    def _starts(self, words: list[str]) -> bool:
        """Whether the flag that ends these words is a part of how the program is chosen."""
        is_pythons = re.fullmatch(r"(\S*/)?python[\d.]*( -[a-zA-Z])+", " ".join(words))
        return bool(is_pythons) or (not words[1:] and words[0] in self._habits.chooses_program)

    def server(self) -> Server:
        container, flags = self._container, self._flags
        path = on_the_host(flags.get(self._profile.config_flags) or "", container.mounts)
        config = read_config(path, self._tree) if path else {}
        if why := why_unsupported(container, config):
            raise ValueError(why)
        if path and (joining := joining_settings(config)):
            fix = "mount a copy without that in its place, under docker.volumes"
            target = str(flags.get(self._profile.config_flags))
            container.needs.append(
                Need("volume", target, f"a {path.name} without {joining[0]}, which joins production: {fix}")
            )
        self._give_way()
        # A commit names the weights, wherever they come from.
        is_pinned = re.fullmatch(r"[0-9a-f]{40}", flags.get(["--revision", "REVISION"]) or "")
        is_offline = bool(container.image) and runs_offline(flags.words, flags.env) and not is_pinned
        model, is_inner = self._name_own_model(config) if is_offline else self._take_model(config)
        gpus = gpus_of(container, self._habits, flags, config)
        self._sort_mounts(
            [*flags.words, *([model] if model and is_inner else [])], keeps_caches=is_offline and is_inner
        )
        if container.entrypoint is not None:
            container.entrypoint = []
        if container.ipc not in (None, "host", "private", "shareable"):
            container.left_out.append("ipc, which names another container")
            container.ipc = container.shm_bytes = None
        if container.ipc == "host" and container.shm_bytes == USUAL_SHM_BYTES:
            container.shm_bytes = None
        has_words = container.image and (self._launcher or container.entrypoint is not None or "{model}" in flags.words)
        launcher = self._launcher if has_words else None
        return Server(
            container,
            self._profile.name,
            self._habits,
            launcher,
            flags.words,
            model,
            is_inner,
            gpus,
            is_offline and is_inner,
        )

    def _give_way(self) -> None:
        """Takes out the address, which is hotfire's to choose, and values that only stand in for a secret."""
        container, profile = self._container, self._profile
        own = [
            name
            for names, value in profile.flags.items()
            if value in (("{host}",), ("{port}",))
            for name in names.split()
        ]
        own += [name for name, value in profile.env.items() if "{host}" in value]
        container.left_out += [f"{name}, since hotfire chooses the address" for name in self._flags.remove(own)]
        container.left_out += [
            f"{name}, so that it joins nothing of production's" for name in leave_production(self._flags)
        ]
        for name, value in list(container.env.items()):
            if re.fullmatch(r"<[\w -]+>", value) or (is_hub_token(name) and not value):
                del container.env[name]
                if name in os.environ:
                    container.take_from_outside({name: os.environ[name]}, None)
                else:
                    text = f"{name}, which the file does not hold: export it"
                    container.needs.append(Need("optional_env" if is_hub_token(name) else "env", name, text))

    def _name_own_model(self, config: dict[str, str]) -> tuple[str | None, bool]:
        """As `_take_model`, for an engine that looks for a model of the hub only in its own cache."""
        if hub_model := self._flags.get(self._habits.hub_model):
            return hub_model, True
        model, is_inner = self._take_model(config)
        return model, is_inner or bool(model and not model.startswith("/"))

    def _take_model(self, config: dict[str, str]) -> tuple[str | None, bool]:
        """The model as a matrix would name it, and whether the engine has to find it. `{model}` takes its place."""
        flags, habits = self._flags, self._habits
        named = flags.get(habits.model)
        if own := flags.get(habits.own_download):
            return named or own.partition("?")[0].rpartition("/")[2], True
        if hub_model := flags.get(habits.hub_model):
            flags.remove([*habits.hub_model, *habits.model])
            return hub_model, False
        if named and not self._container.image:
            flags.remove(habits.model)
        elif named:
            flags.replace(habits.model, "{model}")
        elif habits.positional and (at := _positional(flags.words)) is not None:
            named = flags.words.pop(at)
            self._launcher.append("{model}")
        else:
            named = next((config[name] for name in habits.model if name in config), None)
            return named, bool(named and named.startswith(("/", ".")))
        if not self._container.image:
            return named, False
        if path := on_the_host(named, self._container.mounts):
            return str(path), False
        return named, not re.fullmatch(r"\w[\w.-]*/[\w.-]+", named) or named.endswith(".gguf")

    def _sort_mounts(self, words: list[str], *, keeps_caches: bool) -> None:
        container, mounts = self._container, self._container.mounts
        caches = [
            *self._habits.caches,
            *(container.env[name].rstrip("/") for name in HUB_VARIABLES if name in container.env),
        ]
        replaced = [] if keeps_caches else self._flags.remove(HUB_VARIABLES)
        container.left_out += [f"{name}, since hotfire mounts its own cache" for name in replaced]

        def is_cache(target: str) -> bool:
            holds_one = any(Path(cache).is_relative_to(target) for cache in caches) and keeps_caches
            return holds_one or target in caches or bool(_HUB_CACHE.fullmatch(target))

        def is_idle_cache(target: str) -> bool:
            return is_cache(target) and not keeps_caches and not mentions(words, target)

        def why_not(mount: Mount) -> str | None:
            if mount.target == "/dev/shm":
                container.shm_bytes = None
                return "since it gets shared memory of its own, as large as the host's"
            if _PRIVILEGED.fullmatch(mount.source) and not mount.source.startswith("/dev/shm"):
                return "which would give it the host"
            if is_idle_cache(mount.target):
                return "since hotfire mounts its own cache"
            is_missing = "/" in mount.source and not self._tree.has(Path(mount.source))
            is_used = mentions([*words, *container.env.values()], mount.target) or is_cache(mount.target)
            return "whose source is not on this host" if is_missing and not is_used else None

        reasons = {mount: why_not(mount) for mount in mounts}
        container.mounts = [mount for mount in mounts if not reasons[mount]]
        container.left_out += [f"the mount at {mount.target}, {why}" for mount, why in reasons.items() if why]
        if keeps_caches:
            container.needs = [
                replace(need, kind="cache") if need.kind == "volume" and is_cache(need.name) else need
                for need in container.needs
            ]
        for need in [need for need in container.needs if need.kind == "volume" and is_idle_cache(need.name)]:
            container.needs.remove(need)
            container.left_out.append(f"{need.text.partition(': ')[0]}, since hotfire mounts its own cache")


def runs_offline(words: Sequence[str], env: Mapping[str, str]) -> bool:
    return "--offline" in words or any(env.get(name, "").lower() in ("1", "true", "on", "yes") for name in _OFFLINE)


def mentions(words: list[str], folder: str) -> bool:
    return any(re.search(rf"(?<![\w./-]){re.escape(folder)}(?![\w.-])", word) for word in words)


def _positional(words: list[str]) -> int | None:
    """The place of a word that is no flag's value: the first, or else a model's name after a switch or a value."""
    if words and not words[0].startswith("-"):
        return 0
    after_values = (
        at
        for at in range(1, len(words))
        if not words[at - 1].startswith("-") or _NO_VALUE_FOLLOWS.search(words[at - 1])
    )
    return next((at for at in after_values if re.fullmatch(r"[\w.]*[\w.-]*/[\w./-]+", words[at])), None)
