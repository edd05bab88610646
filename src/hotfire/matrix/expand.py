"""Expands a matrix to its cells, each candidate right after its baseline."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence, Set, Sized

from msgspec.structs import replace

from hotfire.common.command_line import values_by_name
from hotfire.common.errors import UserError
from hotfire.common.redaction import inner_words
from hotfire.common.text import suggest
from hotfire.common.typed_yaml.nodes import Problems
from hotfire.deployment.tree import TreeAt
from hotfire.engines.catalog import load_profile
from hotfire.engines.profile import Profile
from hotfire.matrix.cell import Cell
from hotfire.matrix.contradictions import contradictions
from hotfire.matrix.deployed_cell import as_deployed, unfaithful
from hotfire.matrix.document import UNNAMED, Layer, Matrix
from hotfire.matrix.inputs import with_named_files_of
from hotfire.matrix.layers import Stack
from hotfire.matrix.named_files import with_config, with_env_files, with_mounts_of
from hotfire.matrix.placeholders import fill
from hotfire.matrix.selector import Selector
from hotfire.matrix.settings import OPEN_LOOP_CONCURRENCY, Settings

MOST_CELLS = 100_000
_KEYS_OF_A_URL = (
    "url",
    "api_key_env",
    "engine",
    "behaves_as",
    "workload",
    "limits",
    "timeouts",
    "probes",
    "stress",
    "repeat",
)


def count_cells(matrix: Matrix) -> int:
    axes: tuple[Sized, ...] = (
        matrix.versions,
        matrix.models,
        matrix.workloads,
        matrix.concurrency,
        *matrix.params.values(),
    )
    return math.prod(map(len, axes))


def refuse_too_many_cells(matrices: Sequence[Matrix]) -> None:
    for matrix, count in zip(matrices, itertools.accumulate(map(count_cells, matrices)), strict=True):
        if count > MOST_CELLS:
            raise UserError(f"{matrix.place}: {count:,} cells are over the limit of {MOST_CELLS:,}; shorten an axis")


def expand(matrix: Matrix, problems: Problems, *, named: bool, own_versions: bool = True) -> list[Cell]:
    """A matrix's cells. With `named`, ids start with the matrix's name, which keeps several matrices apart.

    Without `own_versions`, the command line chose them, and a selector may well be for others.
    """
    expansion = _Expansion(matrix, problems, named)
    cells = list(expansion.cells())
    doubts = tuple(_idle_selectors(matrix, expansion.used, own_versions))
    return [replace(cell, doubts=(*cell.doubts, *doubts)) for cell in cells] if doubts else cells


def _idle_selectors(matrix: Matrix, used: Set[int], own_versions: bool) -> Iterator[str]:
    """A doubt for each selector that picks no cell, or names a value that no cell has. Its keys then never apply."""
    axes = {
        "version": [layer.name for layer in matrix.versions],
        "model": [layer.name for layer in matrix.models],
        "workload": [layer.name for layer in matrix.workloads],
        "concurrency": [str(level) for level in matrix.concurrency],
        **matrix.params,
    }
    if not own_versions:
        del axes["version"]
    for key, selector in (
        *(("overrides", when) for when, _ in matrix.overrides),
        *(("exclude", when) for when in matrix.exclude),
        *(("known_failures", when) for when, _ in matrix.known_failures),
    ):
        if absent := next(selector.absent_values(axes), None):
            axis, value = absent
            fix = suggest(value, axes[axis])
            yield f"{selector.place}: {key} names the {axis} {value!r}, which matches no cell; {fix}"
        elif id(selector) not in used and (own_versions or "version" not in selector.wanted):
            yield f"{selector.place}: this selector of {key} matches no cell; correct it, or remove it"


def _reaching(concurrency: int, settings: Settings) -> Settings:
    """The settings with at least as many requests as streams.

    With fewer requests than streams, a cell would pass at a concurrency that it never reached.
    """
    workload = settings.workload
    if workload.requests and workload.requests < (least := concurrency * workload.turns) and not workload.is_open_loop:
        return replace(settings, workload=replace(workload, requests=least))
    return settings


def _is_open_loop(workload: Layer) -> bool:
    keys = workload.keys["workload"].entries if workload.keys else {}
    return any(str(keys[key].value).lower() not in ("none", "false") for key in keys.keys() & {"rate", "replay"})


def _given_flags(stack: Stack, values: dict[str, str]) -> dict[str, str]:
    words = [word for key in ("command", "args") for word in stack.get(key, values) or ()]
    return values_by_name(inner_words(words))


def _default_gpus(profile: Profile, stack: Stack, values: dict[str, str]) -> int:
    """The GPUs of a cell with no `gpus`. An engine that also runs on a CPU gets one if it is set up to use it."""
    signs = profile.gpu_signs
    if profile.gpus or signs is None:
        return profile.gpus
    given = _given_flags(stack, values) | (stack.get("env", values) or {})
    if (layers := next((given[name] for name in signs.layers_from if name in given), None)) is not None:
        return int(layers not in ("0", "none"))
    sources = [stack.get("image", values) or "", *(stack.get("conda", values) or ())]
    return int(bool(signs.source and re.search(signs.source, " ".join(sources))))


class _Expansion:
    def __init__(self, matrix: Matrix, problems: Problems, named: bool) -> None:
        self._matrix = matrix
        self._problems = problems
        self._named = named
        listed = matrix.places.get("versions", matrix.place)
        self._version_line = listed.line if listed.source == matrix.place.source else matrix.place.line
        self._deployed = Layer("", matrix.deployment.keys if matrix.deployment else {})
        self._stacks: dict[tuple[Layer, ...], Stack] = {}
        # The ids of the selectors that have picked a cell.
        self.used: set[int] = set()

    def cells(self) -> Iterator[Cell]:
        matrix = self._matrix
        for model, workload, chosen, concurrency in itertools.product(
            matrix.models, matrix.workloads, itertools.product(*matrix.params.values()), matrix.concurrency
        ):
            params = dict(zip(matrix.params, chosen, strict=True))
            baseline_id = None
            if "concurrency" not in matrix.places and _is_open_loop(workload):
                concurrency = OPEN_LOOP_CONCURRENCY
            for version in matrix.versions:
                cell = self._cell(version, model, workload, concurrency, params, baseline_id)
                if cell is not None:
                    baseline_id = cell.id if cell.is_baseline else baseline_id
                    yield cell
        # Or a mistake there would first show when --versions or a bisection gets to it.
        used = {layer for layers in self._stacks for layer in layers}
        for _, layer in matrix.overrides:
            if layer not in used:
                self._stack(layer).read_constants()

    def _stack(self, *layers: Layer) -> Stack:
        layers = tuple(layer for layer in layers if layer.keys)
        if layers not in self._stacks:
            self._stacks[layers] = Stack(layers, self._problems)
        return self._stacks[layers]

    def _picks(self, selector: Selector, axes: dict[str, str], release: str | None) -> bool:
        if picked := selector.matches(axes, release):
            self.used.add(id(selector))
        return picked

    def _cell(
        self,
        version: Layer,
        model: Layer,
        workload: Layer,
        concurrency: int,
        params: dict[str, str],
        baseline_id: str | None,
    ) -> Cell | None:
        matrix = self._matrix
        values = {"version": version.name, "model": model.name, "concurrency": str(concurrency)}
        axes = {**values, **params, "workload": workload.name, "matrix": matrix.name}
        in_params = {**params, "version": version.name, "concurrency": str(concurrency)}
        values |= {name: fill(value, in_params) for name, value in params.items()}
        layers = [self._deployed, matrix.top, workload, version, model]
        release = self._stack(*layers).get("behaves_as", values)
        if [selector for selector in matrix.exclude if self._picks(selector, axes, release)]:
            return None
        stack = self._stack(*layers, *(layer for when, layer in matrix.overrides if self._picks(when, axes, release)))
        release = stack.get("behaves_as", values)
        profile = self._profile(stack, values, release or version.name)
        gpus = stack.get("gpus", values)
        values["gpus"] = str(_default_gpus(profile, stack, values) if gpus is None else gpus)
        if profile.grammar_flags and not _given_flags(stack, values).keys().isdisjoint(profile.grammar_flags):
            profile = replace(profile, force_length={})
        parts = [
            matrix.name if self._named else "",
            version.name,
            "" if model.name == UNNAMED else model.name,
            workload.name,
            f"c{concurrency}",
            *(f"{name}={value}" for name, value in params.items()),
        ]
        cell = Cell(
            id="-".join(filter(None, parts)),
            matrix=matrix.name,
            version=version.name,
            model=model.name,
            concurrency=concurrency,
            params=params,
            gpus=int(values["gpus"]),
            settings=_reaching(concurrency, Settings(**stack.everything(values))),
            profile=profile,
            folder=str(matrix.folder),
            file=matrix.place.source,
            line=self._version_line,
            baseline_id=baseline_id,
            is_baseline=version is matrix.versions[0] and len(matrix.versions) > 1,
            baseline_is_excluded=baseline_id is None and version is not matrix.versions[0],
            known_failures=tuple(known for when, known in matrix.known_failures if self._picks(when, axes, release)),
        )
        cell = self._completed(cell, stack)
        for key, message in contradictions(cell, stack):
            node = stack.node(key)
            self._problems.add(node.place if node else matrix.places.get(key, matrix.place), message)
        return cell

    def _completed(self, cell: Cell, stack: Stack) -> Cell:
        """The cell with what its deployment and its files add. One that is already running takes none of that."""
        deployment, tree = self._matrix.deployment, self._matrix.tree
        if cell.settings.url:
            return replace(
                cell, gpus=0, settings=Settings(**{key: getattr(cell.settings, key) for key in _KEYS_OF_A_URL})
            )
        matrix_sets_gpus, matrix_sets_image = (
            stack.node(key) is not self._deployed.keys.get(key) for key in ("gpus", "image")
        )
        cell = with_env_files(cell, tree)
        if deployment:
            cell = as_deployed(
                cell, deployment, tree, matrix_sets_gpus=matrix_sets_gpus, matrix_sets_image=matrix_sets_image
            )
            if why := unfaithful(cell, deployment, matrix_sets_image=matrix_sets_image):
                self._problems.add(deployment.server.container.place, why)
        cell = with_config(cell, tree, matrix_sets_gpus=matrix_sets_gpus or bool(deployment))
        return with_named_files_of(with_mounts_of(cell, tree), tree) if isinstance(tree, TreeAt) else cell

    def _profile(self, stack: Stack, values: dict[str, str], release: str) -> Profile:
        try:
            return load_profile(stack.get("engine", values) or "openai", release, self._matrix.folder)
        except ValueError as error:
            node = stack.node("engine")
            self._problems.add(node.place if node else self._matrix.place, f"engine: {error}")
            return Profile("unknown", command=("unknown",))
