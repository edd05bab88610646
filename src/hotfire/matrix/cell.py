"""A cell: one point of a matrix, with everything that a trial and its checks need to know."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from hotfire.common.shipped_checks import CHECKS, SHIPPED_PREFIX
from hotfire.common.vocabulary import Cause, GpuVendor
from hotfire.deployment.container import FOR_ROCM, Build
from hotfire.deployment.kubernetes.template import PodTemplate
from hotfire.engines.profile import Profile
from hotfire.matrix.backend import BackendKind, backend_kind
from hotfire.matrix.model import Model, ModelKind, locate_model
from hotfire.matrix.settings import Limits, Settings

# The checks that a cause can fail. A failure of any other is a second fault.
_FAILED_BY_A_DEATH = ("startup", "no_oom", "alive", "complete", "stress")
_FAILED_BY = {
    Cause.GPU_OOM: (*_FAILED_BY_A_DEATH, "gpu_memory"),
    Cause.HOST_OOM: (*_FAILED_BY_A_DEATH, "host_memory"),
}


class KnownFailure(Struct, frozen=True):
    checks: tuple[str, ...] = ()
    cause: Cause | None = None
    reason: str = ""

    def __post_init__(self) -> None:
        if not self.checks and self.cause is None:
            raise ValueError("would accept every failure; name the checks or the cause, as in checks: [complete]")

    def covers(self, check: str, cause: Cause) -> bool:
        if self.cause not in (None, cause):
            return False
        if self.checks:
            return check in self.checks
        # Only the user knows what their own check depends on.
        is_own = check.removeprefix(SHIPPED_PREFIX) not in CHECKS
        return is_own or check in _FAILED_BY.get(cause, _FAILED_BY_A_DEATH)


class Deployed(Struct, frozen=True, kw_only=True):
    """What became of the deployment that a cell comes from."""

    file: str
    container: str
    taken: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    # What the user has to supply: first that without which it cannot run.
    missing: tuple[str, ...] = ()
    wanted: tuple[str, ...] = ()
    # The variables whose values are secret, whatever their names.
    secret_names: tuple[str, ...] = ()
    # The engine finds its model by itself, as in its image.
    model_is_inner: bool = False
    # It runs offline, from the cache that production has.
    is_offline: bool = False
    # The places in the container that the matrix's own docker.volumes mount. Every other mount is production's.
    own_volumes: tuple[str, ...] = ()
    # The files that it is read from, or would be if they were there.
    files: tuple[str, ...] = ()
    # Its `command` is the deployment's own script or launcher, which may or may not pass flags on to the engine.
    runs_as_it_is: bool = False
    takes_flags: bool = True


class Cell(Struct, frozen=True, kw_only=True):
    id: str
    matrix: str
    version: str
    model: str
    concurrency: int
    params: dict[str, str]
    gpus: int
    settings: Settings
    profile: Profile
    # Where the matrix's relative paths start.
    folder: str
    # Where the matrix lists its versions.
    file: str = ""
    line: int = 1
    baseline_id: str | None = None
    # The first of several versions: under --gate it does not decide the exit code.
    is_baseline: bool = False
    # The matrix has an earlier version, and `exclude` leaves its cell of this row out.
    baseline_is_excluded: bool = False
    # Taken over from another run by --baseline: it is shown, and decides nothing.
    is_stored: bool = False
    # Its baseline ran in another run, and `report` has brought the two together.
    baseline_ran_apart: bool = False
    known_failures: tuple[KnownFailure, ...] = ()
    # What looks like a mistake in its matrix, and is not sure to be one.
    doubts: tuple[str, ...] = ()
    deployed: Deployed | None = None
    # With one, `settings.image` is the base that it is built on.
    build: Build | None = None
    # Production's, where the cell runs as a pod. It is not stored.
    pod_template: PodTemplate | None = None
    # What the engine's own settings file or script sets, by flag.
    config: dict[str, str] = {}
    # Under --against, the model of the cells that it is the baseline of, where that has changed.
    row_model: str | None = None
    # By name, the variables and flags whose values came from an env file or the like, and may not be shown.
    secrets: dict[str, str] = {}
    # In a stored plan: it starts otherwise than its baseline, which masked settings may no longer show.
    differs_from_baseline: bool = False

    @property
    def backend(self) -> BackendKind:
        return backend_kind(self.settings)

    @property
    def located_model(self) -> Model:
        is_elsewhere = not self.backend.can_be_started or (self.deployed and self.deployed.model_is_inner)
        is_in_a_claim = self.pod_template and self.pod_template.mounts(self.model)
        return Model(ModelKind.NAME) if is_elsewhere or is_in_a_claim else locate_model(self.model, self.folder)

    def protects(self, target: str) -> bool:
        """Whether the mount at this place is production's, and so must not change."""
        return self.deployed is not None and target not in self.deployed.own_volumes

    @property
    def limits(self) -> Limits:
        return self.settings.limits

    @property
    def may_ask_for_logprobs(self) -> bool:
        return self._allows(self.settings.probes.logprobs)

    @property
    def may_ask_for_grammars(self) -> bool:
        return self._allows(self.settings.probes.grammars)

    @property
    def is_stressed(self) -> bool:
        return self._allows(self.settings.stress.enabled) and bool(self.settings.stress.steps)

    def with_stress(self, **changes: object) -> "Cell":
        return replace(self, settings=replace(self.settings, stress=replace(self.settings.stress, **changes)))

    def _allows(self, setting: bool | None) -> bool:
        return self.backend.can_take_harm if setting is None else setting

    @property
    def without_extra_starts(self) -> "Cell":
        return replace(self, settings=replace(self.settings, limits=replace(self.limits, speed_starts=0)))

    @property
    def reference_id(self) -> str:
        """The id of its baseline, or its own if it has none: equal for all cells that are compared."""
        return self.baseline_id or self.id

    @property
    def least_gpu_bytes(self) -> int:
        return max(self.settings.min_card_size or 0, self.settings.simulate_card_size or 0)

    @property
    def gpu_vendor(self) -> GpuVendor | None:
        """Whose GPUs its engine is built for. None if only the runner can say, as for a build of the user's."""
        settings = self.settings
        source = " ".join([settings.image or "", *settings.conda, *settings.pip, *settings.pip_args])
        if settings.gpu_vendor or FOR_ROCM.search(source):
            return settings.gpu_vendor or "amd"
        return "nvidia" if source.strip() and "vulkan" not in source else None

    @property
    def has_own_command(self) -> bool:
        """Whether the matrix gives the command."""
        return self.settings.command is not None and not (self.deployed and self.deployed.runs_as_it_is)

    @property
    def takes_flags(self) -> bool:
        return self.deployed is None or self.deployed.takes_flags

    @property
    def fetches_weights(self) -> bool:
        """Whether hotfire downloads the model.

        A command of the user's may mean anything by a hub id, and Ollama has a library of its own.
        """
        is_known = not self.has_own_command and bool(self.profile.command) and self.profile.weights != "ollama"
        return is_known and self.backend.is_on_this_host

    @property
    def title(self) -> str:
        """How a sentence names the engine under test."""
        if self.profile.name == "openai":
            return f"version {self.version}"
        return f"{self.profile.name} {self.version}"

    @property
    def axes(self) -> dict[str, str]:
        return {
            "matrix": self.matrix,
            "version": self.version,
            "model": self.row_model or self.model,
            "concurrency": str(self.concurrency),
            "workload": self.settings.workload.name or "",
            **self.params,
        }

    @property
    def row(self) -> tuple[tuple[str, str], ...]:
        """Its axes without the version: equal for the cells that differ only in that."""
        return tuple((axis, value) for axis, value in self.axes.items() if axis != "version")


def rows_of(cells: Sequence[Cell]) -> list[list[Cell]]:
    """The cells in groups that differ only in their version."""
    rows: dict[object, list[Cell]] = {}
    for cell in cells:
        rows.setdefault(cell.row, []).append(cell)
    return list(rows.values())
