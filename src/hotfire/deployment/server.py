"""What hotfire takes over from the engine's container, and what gives way to its own choices."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from hotfire.common.command_line import CommandLine, is_flag
from hotfire.common.errors import UserError
from hotfire.deployment.as_is import OwnStart, address_names, own_start, starts_its_own_way, unwrap_one_command
from hotfire.deployment.config_file import on_the_host, read_config
from hotfire.deployment.container import USUAL_SHM_BYTES, Container, Need
from hotfire.deployment.engine import VISIBLE_GPUS, Habits, gpus_of, known_engines, launch_in, recognise, split_launcher
from hotfire.deployment.gaps import GAP, how_to_fill, unset
from hotfire.deployment.inside import look_inside
from hotfire.deployment.kubernetes.in_cluster import keep_in_the_cluster
from hotfire.deployment.mounts import HUB_VARIABLES, sort_mounts
from hotfire.deployment.needs import close_gap_in_image, close_gaps_in_env, close_gaps_in_flags
from hotfire.deployment.ollama_models import find_model
from hotfire.deployment.read import DeploymentKey, find_engine
from hotfire.deployment.shared_services import joining_settings, leave_production
from hotfire.deployment.tree import Tree
from hotfire.deployment.unsupported import why_unsupported
from hotfire.engines.catalog import load_profile
from hotfire.engines.profile import Profile

_NO_VALUE_FOLLOWS = re.compile(r"=|^--(trust|enable|disable|enforce|no)[-_]")
_OFFLINE = ("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "LLAMA_OFFLINE", "LLAMA_ARG_OFFLINE")
_WRITTEN_TO = re.compile(
    r"HOME|TORCH_HOME|TE?MP(DIR)?|(XDG|APPTAINER|SINGULARITY)_\w+|PROMETHEUS_MULTIPROC_DIR"
    r"|(?!HF_|HUGGING|TRANSFORMERS)\w+_CACHE_(DIR|ROOT|PATH|HOME)"
)
_FETCHES = re.compile(r"\b(\w*download|wget|curl|git|cp|aws|gsutil|rclone|aria2c)\b")
_HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+(?<!\.gguf)")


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
    # With one, `launcher` is None and `args` are only those that hotfire adds.
    own_start: OwnStart | None = None


class OfTheMatrix(NamedTuple):
    """The keys of a matrix that change how its deployment is read."""

    # For an image that does not show what it runs.
    engine: str | None = None
    # A script may read these.
    env: Mapping[str, str] = {}
    is_for_amd: bool = False
    runs_as_pods: bool = False


def read_server(key: DeploymentKey, folder: Path, tree: Tree, said: OfTheMatrix) -> Server:
    container, others = find_engine(key, folder, tree)
    container.env_of_the_matrix, engine = dict(said.env), said.engine
    # The variables that show it are taken out later.
    container.asks_for_amd = said.is_for_amd or container.is_for_amd
    if container.pod and said.runs_as_pods:
        keep_in_the_cluster(container)
    else:
        container.pod = None
    if not (engine or recognise(container)[0] or not container.image):
        container.may_need(
            "its engine, which hotfire does not recognise and takes for any OpenAI-compatible server: set engine"
        )
    engine = engine or (recognise(container)[1] if container.image or container.is_process else "vllm")
    try:
        return _Takeover(container, others, engine, tree).server()
    except ValueError as error:
        raise UserError(f"{container.place}: {error}") from None


class _Takeover:
    def __init__(self, container: Container, others: Sequence[Container], engine: str, tree: Tree) -> None:
        self._container = container
        self._others = others
        self._profile = load_profile(engine) if engine in known_engines() else Profile(engine)
        self._habits = known_engines().get(engine, Habits())
        self._tree = tree
        self._own: OwnStart | None = None
        self._launcher: list[str] = []
        close_gap_in_image(container)
        if container.image:
            inside = look_inside(container, tree)
            container.files += inside.files
            if not unwrap_one_command(container, inside) and starts_its_own_way(container, self._habits):
                self._own = own_start(container, inside, self._profile, self._habits, tree)
        self._flags = self._own.flags if self._own else self._take_apart()

    def _take_apart(self) -> CommandLine:
        container, words = self._container, self._container.words
        launch = launch_in(words)
        length = launch.length if launch else split_launcher(words, self._habits)
        if length is None:
            flags = (at for at, word in enumerate(words) if word.startswith("-") and not self._starts(words[: at + 1]))
            length = next(flags, len(words))
            # Of those words, the last may be the model.
            length -= bool(length and self._habits.positional and words[length - 1] != "serve")
        self._launcher = words[:length]
        taken_apart = CommandLine(words[length:], container.env)
        # What is taken out of the one is gone from the other.
        container.env = taken_apart.env
        return taken_apart

    def _starts(self, words: list[str]) -> bool:
        """Whether the flag that ends these words is a part of how the program is chosen."""
        is_pythons = re.fullmatch(r"(\S*/)?python[\d.]*( -[a-zA-Z])+", " ".join(words))
        return bool(is_pythons) or (not words[1:] and words[0] in self._habits.chooses_program)

    def server(self) -> Server:
        container, flags, own = self._container, self._flags, self._own
        config = self._read_config()
        if why := why_unsupported(container, config):
            raise ValueError(why)
        self._give_way()
        # A commit names the weights, wherever they come from.
        is_pinned = re.fullmatch(r"[0-9a-f]{40}", flags.get(["--revision", "REVISION"]) or "")
        has_own_cache = bool(container.image) or not flags.env.keys().isdisjoint(HUB_VARIABLES)
        is_offline = has_own_cache and runs_offline(flags.words, container.image_env | flags.env) and not is_pinned
        model, is_inner = self._model(config, is_offline=is_offline)
        gpus = self._gpus(config)
        named = [*flags.words, *(own.words if own else ()), *([model] if model and is_inner else [])]
        keeps_caches = is_inner and (is_offline or self._profile.weights == "ollama")
        if container.pod is None:
            sort_mounts(container, self._habits, self._tree, named, keeps_caches=keeps_caches)
        self._close_gaps()
        if model and is_inner and model.startswith("/") and not self._may_hold(model):
            folder = Path(model).parent if model.endswith(".gguf") else model
            container.may_need(f"{model}, unless its image holds that: add docker: {{volumes: [./folder:{folder}]}}")
        if own and own.is_seen and not model and self._habits.model and not flags.get(self._habits.lists_models):
            container.may_need("a model, which its script does not name: set the variable that does under env")
        self._settle_container()
        has_words = container.image and (self._launcher or container.entrypoint is not None or "{model}" in flags.words)
        return Server(
            container,
            self._profile.name,
            self._habits,
            self._launcher if (has_words and not own) or container.is_process else None,
            own.added if own else flags.words,
            model,
            is_inner,
            gpus,
            is_offline and is_inner,
            own,
        )

    def _may_hold(self, path: str) -> bool:
        """Whether the deployment shows anything that would put a file there."""
        container = self._container
        places = [each.target for each in (*container.mounts, *container.image_files)]
        places += [need.name for need in container.needs if need.kind == "volume"]
        steps = [*container.build_steps, *map(" ".join, container.commands_inside)]
        is_mounted = any(Path(path).is_relative_to(each) for each in places)
        return is_mounted or any(map(_FETCHES.search, steps)) or bool(container.pod and container.pod.mounts(path))

    def _read_config(self) -> dict[str, str]:
        container, name = self._container, self._flags.get(self._profile.config_flags) or ""
        inner = str(Path(container.workdir or container.image_workdir, name))
        path = Path(name) if container.is_process else on_the_host(inner, [*container.mounts, *container.image_files])
        if not (name and path):
            return {}
        if not (self._tree.has(path) or self._own):
            container.needs.append(
                Need("variable", name, f"its settings, {self._tree.name_of(path)}: put the file there")
            )
            return {flag: unset(path.name) for flag in self._habits.model[:1]}
        config = read_config(path, self._tree)
        if joining := joining_settings(config):
            fix = "mount a copy without that in its place, under docker.volumes"
            text = f"a {path.name} without {joining[0]}, which joins production: {fix}"
            container.needs.append(Need("volume", name, text))
        return config

    def _give_way(self) -> None:
        """Takes out the address, which is hotfire's to choose, and all that would reach production."""
        container, profile = self._container, self._profile
        editable = CommandLine((), container.env) if self._own else self._flags
        container.env = editable.env
        address = [*address_names(profile, "{host}"), *address_names(profile, "{port}")]
        container.left_out += [f"{name}, since hotfire chooses the address" for name in editable.remove(address)]
        left = leave_production(editable)
        container.left_out += [f"{name}, so that it joins nothing of production's" for name in left]
        if container.is_process:
            own_files = editable.remove([*self._habits.own_files, *filter(_WRITTEN_TO.fullmatch, editable.env.copy())])
            container.left_out += [f"{name}, so that production's files stay as they are" for name in own_files]
        seen = CommandLine(self._flags.words, self._flags.env)
        # Which address a script gives its own process is no way out of the container.
        joining = [
            name for name in leave_production(seen) if name not in left and not re.search("HOST_IP|MASTER", name)
        ]
        if joining := [name for name in joining if name not in container.image_env]:
            raise ValueError(
                f"its script gives the engine {joining[0]}, with which a test engine would join production; "
                "have the script take that from a variable, or write command in the matrix"
            )

    def _gpus(self, config: dict[str, str]) -> int:
        container = self._container
        if not self._own:
            return gpus_of(container, self._habits, self._flags, config)
        chosen = " ".join(
            own for name in VISIBLE_GPUS if (own := self._flags.env.get(name)) and own != container.env.get(name)
        )
        for name in VISIBLE_GPUS:
            container.env.pop(name, None)
        # Where the script is out of sight, so are its parallel sizes.
        is_seen = self._own.is_seen or container.gpus < 0
        habits = self._habits if is_seen else replace(self._habits, parallel_default=None)
        gpus = gpus_of(container, habits, self._flags, config)
        # A script that picks the third GPU needs three.
        return max([gpus, *(int(index) + 1 for index in re.findall(r"\b\d\d?\b", chosen) if gpus)])

    def _close_gaps(self) -> None:
        container = self._container
        close_gaps_in_env(container, self._profile)
        if not self._own:
            close_gaps_in_flags(container, self._flags, self._profile)
        for word in self._own.words if self._own else self._launcher[container.is_process :]:
            container.needs += [Need("variable", gap[2], how_to_fill(gap)) for gap in GAP.finditer(word)]

    def _settle_container(self) -> None:
        container = self._container
        if container.entrypoint is not None:
            container.entrypoint = []
        if container.ipc not in (None, "host", "private", "shareable"):
            container.left_out.append("ipc, which names another container")
            container.ipc = container.shm_bytes = None
        if container.ipc == "host" and container.shm_bytes == USUAL_SHM_BYTES:
            container.shm_bytes = None

    def _model(self, config: dict[str, str], *, is_offline: bool) -> tuple[str | None, bool]:
        """The model as a matrix would name it, and whether the engine has to find it."""
        if self._profile.weights == "ollama":
            return self._model_of_ollama()
        flags, habits = self._flags, self._habits
        if flags.get(habits.lists_models) and not flags.get([*habits.model, *habits.hub_model]):
            return None, True
        if self._own or is_offline:
            model, is_inner = self._name_own_model(config, is_offline=is_offline)
        else:
            model, is_inner = self._take_model(config)
        if model and (gap := GAP.search(model)):
            if not self._own and model not in config.values():
                self._container.needs.append(Need("model", gap[2], f"{how_to_fill(gap)}; or list models"))
            return (None, True) if self._own else (model, False)
        return model, is_inner

    def _model_of_ollama(self) -> tuple[str | None, bool]:
        container = self._container
        if (model := find_model(container, self._others, self._tree)) is None:
            return None, False
        if model.is_made_inside:
            store = container.image_env.get("OLLAMA_MODELS", f"{self._habits.caches[0]}/models")
            container.env.setdefault("OLLAMA_MODELS", store)
        return model

    def _name_own_model(self, config: dict[str, str], *, is_offline: bool) -> tuple[str | None, bool]:
        """As `_take_model`, for an engine that looks only in its own cache, or whose command stays as it is."""
        flags, habits = self._flags, self._habits
        if hub_model := flags.get(habits.hub_model):
            return hub_model, True
        if not self._own:
            model, is_inner = self._take_model(config)
            return model, is_inner or bool(model and not model.startswith("/"))
        at = _positional(flags.words) if habits.positional else None
        model = flags.get(habits.model) or (None if at is None else flags.words[at])
        model = model or next((config[name] for name in habits.model if name in config), None)
        # Its value was a variable that is not set.
        model = None if is_flag(model or "") else model
        # hotfire downloads a model of the hub beforehand, so that no GPU waits for that.
        return model, is_offline or self._profile.weights != "snapshot" or not _HUB_ID.fullmatch(model or "")

    def _take_model(self, config: dict[str, str]) -> tuple[str | None, bool]:
        """As `_model`, and `{model}` takes its place in the command."""
        flags, habits = self._flags, self._habits
        named = flags.get(habits.model)
        if not named and (
            built_in := CommandLine((), self._container.image_env).get([*habits.model, *habits.hub_model])
        ):
            return built_in, True
        if own := flags.get(habits.own_download):
            return named or own.partition("?")[0].rpartition("/")[2], True
        if hub_model := flags.get(habits.hub_model):
            flags.remove([*habits.hub_model, *habits.model])
            return hub_model, False
        if named and not self._container.image:
            flags.remove(habits.model)
            self._launcher += [habits.model[0], "{model}"] if habits.positional else []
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
        inner = str(Path(self._container.workdir or self._container.image_workdir, named))
        path = on_the_host(inner, self._container.mounts)
        if path and (not _HUB_ID.fullmatch(named) or self._tree.has(path)):
            return str(path), False
        return named, not _HUB_ID.fullmatch(named)


def runs_offline(words: Sequence[str], env: Mapping[str, str]) -> bool:
    return "--offline" in words or any(env.get(name, "").lower() in ("1", "true", "on", "yes") for name in _OFFLINE)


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
