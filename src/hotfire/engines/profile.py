"""The keys of an engine profile. docs/engines.md describes them for users."""

from typing import Any, Literal

from msgspec import Struct, field

from hotfire.common.typed_yaml.types import Bytes, Pattern, Seconds, Words

_USUAL_CONTEXT_ROUTES = {
    "/v1/models": "data.max_model_len",
    "/props": "default_generation_settings.n_ctx",
    "/info": "max_total_tokens",
    "/api/ps": "models.context_length",
}
_USUAL_SEQUENCES_ROUTES = {"/props": "total_slots", "/info": "max_concurrent_requests"}


class Stream(Struct, frozen=True):
    """What a whole response of this engine looks like."""

    terminator: bool = True
    ask_for_usage: bool = True
    stable_id: bool = True
    completions_finish: bool = True
    finish_reasons: tuple[str, ...] = ("stop", "length", "tool_calls", "function_call")


class TokenRoute(Struct, frozen=True):
    path: str
    text_field: str
    # Holds a count or a list of tokens. Empty when the answer itself is the list.
    answer_field: str = ""


class VersionRoute(Struct, frozen=True):
    paths: tuple[str, ...]
    field: str = "version"


class Metrics(Struct, frozen=True):
    """Prometheus names. Where several are listed, the first that the engine has is used."""

    path: str = "/metrics"
    running: tuple[str, ...] = ()
    waiting: tuple[str, ...] = ()
    kv_usage: tuple[str, ...] = ()
    preemptions: tuple[str, ...] = ()
    # Counters of prompt tokens. An engine needs only one of the two.
    cached_tokens: tuple[str, ...] = ()
    computed_tokens: tuple[str, ...] = ()
    # A counter of the draft tokens that speculative decoding has accepted.
    accepted_tokens: tuple[str, ...] = ()
    # Whether the KV use falls back when requests end, or goes on counting cached prefixes.
    kv_drains: bool = True
    # How old a reading may be, for an engine that updates its gauges on a timer.
    refresh: Seconds = 0.0

    @property
    def has_counters(self) -> bool:
        return bool(self.cached_tokens or self.computed_tokens or self.accepted_tokens)


class LogFigure(Struct, frozen=True):
    """A number in the log: the product of the pattern's groups, times `scale`."""

    pattern: Pattern
    scale: float = 1.0
    # The flag whose value, if the user gives it, replaces `scale`.
    scale_flag: str | None = None
    # Add up the matches, as with one line a device. Otherwise the last one counts.
    total: bool = False


class Figures(Struct, frozen=True):
    kv_tokens: tuple[LogFigure, ...] = ()
    # Only stored results of format 1 have it.
    stated_kv_tokens: tuple[LogFigure, ...] = ()
    kv_bytes: tuple[LogFigure, ...] = ()
    weights_bytes: tuple[LogFigure, ...] = ()
    # The engine rounds so coarsely that its `kv_bytes` may be far too low.
    kv_bytes_is_a_floor: bool = False


class StatedLimit(Struct, frozen=True):
    """Where the engine states one of its limits. The routes go before the log."""

    # By route, the field of its JSON, with dots between the levels.
    routes: dict[str, str] = {}
    log: tuple[LogFigure, ...] = ()
    # The flags and variables that set it, for `stress` to go by where neither of those tells.
    flags: tuple[str, ...] = ()


class ContextSize(StatedLimit, frozen=True):
    """The most tokens that one request may have. The default routes are for an engine that is not known."""

    routes: dict[str, str] = field(default_factory=_USUAL_CONTEXT_ROUTES.copy)


class Sequences(StatedLimit, frozen=True):
    """The most requests that it runs at once. The default routes are for an engine that is not known."""

    routes: dict[str, str] = field(default_factory=_USUAL_SEQUENCES_ROUTES.copy)


class GpuBudget(Struct, frozen=True):
    """How the engine sizes itself to a GPU, which decides whether ballast can stand in for a smaller one."""

    # `free`: from what is free. `total`: a fraction of the whole GPU for itself. `total_used`: a fraction of
    # the whole GPU for everyone on it. `other`: in a way that ballast would falsify.
    basis: Literal["free", "total", "total_used", "other"] = "free"
    flag: str | None = None
    # None where the engine, left alone, takes what is free.
    default: float | None = None
    # The defaults that the engine would choose on a GPU under `small_below`.
    small_below: Bytes = 0
    small_defaults: dict[str, str] = {}


class GpuSigns(Struct, frozen=True):
    """What shows that a matrix with no `gpus` means to use a GPU. Without one, it would pass on the CPU."""

    # The flags and variables that say how many layers go to a GPU. If one is given, it decides.
    layers_from: tuple[str, ...] = ()
    # Matches the image or the conda package of a build for GPUs.
    source: Pattern | None = None


class Download(Struct, frozen=True):
    """What of a hub repository the engine reads, or would fetch for itself while it holds the GPU."""

    # The files to leave out, for an engine that fetches all the others. None leaves the choice to hotfire.
    skip: tuple[str, ...] | None = None
    # Mistral's second copy of the weights, beside the shards.
    consolidated: bool = False


class Effective(Struct, frozen=True):
    """Where the engine tells the settings that it runs with. The defaults are for an engine that is not known."""

    # What each matches in the start-up log holds names and values. A named group is one setting.
    lines: tuple[Pattern, ...] = (
        r"(?im)^.*\b(settings?|config\w*|\w*args|arguments|options|param\w*)\b.*(?:(?<=:)(?:\n[ \t]+.*)+)?",
        r"(?m)\b[\w.-]+ *= *\S+$",
    )
    routes: tuple[str, ...] = ("/props", "/info", "/server_info")
    # The flag for each setting whose name does not tell it.
    flags: dict[str, str] = {}


class Profile(Struct, frozen=True):
    name: str
    gpus: int = 1
    gpu_signs: GpuSigns | None = None
    # False for an engine that takes only as many of its GPUs as the model needs.
    uses_every_gpu: bool = True
    port: int = 8000
    command: Words = ()
    image_command: Words | None = None
    # In place of that, for an image whose entrypoint matches the key.
    by_entrypoint: dict[str, Words] = {}
    # Keyed by a flag and its aliases, parted by spaces. Left out when the user gives any of them.
    flags: dict[str, Words] = {}
    env: dict[str, str] = {}
    api_key_from: tuple[str, ...] = ("--api-key",)
    config_flags: tuple[str, ...] = ()
    weights: Literal["snapshot", "gguf", "ollama"] = "snapshot"
    download: Download = Download()
    revision_flag: str | None = None
    # Python distributions whose versions the record keeps.
    packages: tuple[str, ...] = ()
    repository: str | None = None
    release_tag: str = "v{version}"
    card_budget: GpuBudget = GpuBudget()
    health: str = "/v1/models"
    pause_when_ready: Seconds = 0.0
    model_id: str | None = None
    # Every entry of /v1/models after the first is a LoRA adapter, though none names a parent.
    lists_adapters: bool = False
    # The flag that names the adapters, for an engine that lists them nowhere.
    adapters_flag: str | None = None
    # The field of a request that takes an adapter's name.
    adapter_field: str = "model"
    force_length: dict[str, Any] = {}
    # Flags that hold every answer to a grammar, and so turn `force_length` off.
    grammar_flags: tuple[str, ...] = ()
    stream: Stream = Stream()
    token_route: TokenRoute | None = None
    version_route: VersionRoute | None = None
    settings: Effective = Effective()
    help_flags: tuple[str, ...] = ("--help",)
    metrics: Metrics = Metrics()
    figures: Figures = Figures()
    context: ContextSize = ContextSize()
    sequences: Sequences = Sequences()
    fallbacks: tuple[Pattern, ...] = ()
    # The same, for lines that are no news in a cell without GPUs.
    cpu_fallbacks: tuple[Pattern, ...] = ()
    # The same again, where nothing at all is left on the GPU.
    cpu_only: tuple[Pattern, ...] = ()
    # For `hotfire diagnose`, which is not told whose log it reads.
    signature: Pattern | None = None
    # Keyed by cause, or by `cause.step` and `cause.phase` for something more exact.
    advice: dict[str, str] = {}
