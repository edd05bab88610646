"""The files that `hotfire init` gives a repository."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import yaml

from hotfire.common.errors import UserError
from hotfire.common.files import beside, bundled
from hotfire.common.text import suggest
from hotfire.common.vocabulary import JOB_IMAGE
from hotfire.deployment.engine import split_image
from hotfire.deployment.read import DeploymentKey
from hotfire.deployment.server import OfTheMatrix, Server, read_server
from hotfire.deployment.tree import Tree
from hotfire.engines.catalog import engine_names, load_profile
from hotfire.matrix.inputs import all_inputs
from hotfire.matrix.plan import plan
from hotfire.matrix.schema import schema_text

_HEAD = "# yaml-language-server: $schema=hotfire.schema.json\n"
_ORDER = "# The oldest version comes first: the others are compared with it.\n"
_DEPLOYED = (
    "# The deployment is read at every run. To test a change to it: hotfire run hotfire.yaml --against HEAD\n"
    "# To compare tags of its image, list them under versions, oldest first.\n"
)
_GATE = ".github/workflows/hotfire-gate.yml"
_ON_A_GPU_HOST = "    runs-on: [self-hosted, gpu]\n"
# The scale set of runners/kubernetes/values.yaml.
_IN_A_CLUSTER = f"""    runs-on: hotfire
    container: {JOB_IMAGE} # zizmor: ignore[unpinned-images] pin it to a digest that your cluster can pull
"""
# A starter has these keys already.
_EXAMPLES = {
    "workload": "# workload: {prompt_tokens: 2000, max_tokens: 256}   # the lengths that production sees\n",
    "limits": "# limits: {leak: 16KiB, ttft: 2s}   # memory growth per request; time to the first token\n",
}
_TAIL = """
# More that you may want. hotfire plan hotfire.yaml shows what any change does.
# repeat: 3                      # for a failure that comes and goes
# memory: 64GiB                  # a cap on host memory, as in production
# min_card_size: 40GB            # run only on such GPUs
# params: {seqs: [64, 256]}      # one more axis; use it as {seqs} in any value
# overrides:                     # flags that only some versions have
#   - {when: {version: ">=0.11"}, args: --a-new-flag}
# known_failures:                # still shown, but they leave the exit code 0
#   - {when: {concurrency: 16}, cause: gpu_oom, reason: reported upstream}
"""


def _starter(engine: str) -> str:
    starters = [name for name in engine_names() if (bundled("matrices") / f"{name}.yaml").exists()]
    if engine.lower() not in starters:
        raise UserError(f"--engine {engine}: has no starter; {suggest(engine, starters)}")
    return _ORDER + (bundled("matrices") / f"{engine.lower()}.yaml").read_text().partition("\n")[2]


def matrix_for(deployment: DeploymentKey, said: OfTheMatrix, folder: Path) -> tuple[dict[str, object], Server]:
    """The keys that a deployment leaves to be written, and its server. Raises `UserError` if it cannot be read."""
    server = read_server(deployment, Path.cwd(), Tree(), said)
    files = [os.path.relpath(file, folder) for file in deployment.file]
    chart = deployment.chart
    chart = os.path.relpath(chart, folder) if chart and Path(chart).exists() else chart
    env_file = deployment.env_file and os.path.relpath(deployment.env_file, folder)
    more = {
        "service": deployment.service,
        "env_file": env_file,
        "chart": chart,
        "release": deployment.release,
        "args": list(deployment.args),
    }
    more = {key: value for key, value in more.items() if value}
    file = files if files[1:] else files[0]
    keys: dict[str, object] = {"deployment": {"file": file, **more} if more else file}
    keys |= {"engine": said.engine} if said.engine else {}
    keys |= {"gpu_vendor": "amd"} if said.is_for_amd else {}
    return keys | {"concurrency": [1, 8], "reuse_engine": True}, server


def lacks_a_model(server: Server) -> bool:
    return server.model is None and not server.model_is_inner and server.engine != "openai"


def needs_chat(server: Server, versions: Sequence[str]) -> bool:
    """Whether one of these versions, or else the deployed one, cannot be judged on completions."""
    names = versions or [split_image(server.container.image or "")[1]]
    return not all(load_profile(server.engine, name).stream.completions_finish for name in names)


def sources_of(server: Server) -> dict[str, str]:
    """For an engine with no container that is no Python package: by key, where its versions may come from."""
    if server.container.is_process and server.container.asks_for_amd:
        return {"image": server.habits.rocm_image} if server.habits.rocm_image else {}
    if not server.container.is_process or server.habits.pip:
        return {}
    conda = {"conda": f"{server.habits.conda} =={{version}} {'cuda' if server.gpus else 'cpu'}*"}
    image = str(yaml.safe_load(_starter(server.engine))["image"])
    if server.engine == "llama.cpp":
        image = image.replace("{version}", f"server{'-cuda' * bool(server.gpus)}-b{{version}}")
    return (conda if server.habits.conda else {}) | {"image": image}


def _github_files(folder: Path, deployment: object, *, has_pods: bool) -> dict[str, str]:
    files = {
        ".github/actionlint.yaml": (bundled("ci") / "actionlint.yaml").read_text(),
        ".github/actions/hotfire/action.yml": (bundled("ci") / "action.yml").read_text(),
        **{
            f".github/workflows/{path.name}": path.read_text() for path in sorted(bundled("ci").glob("workflows/*.yml"))
        },
    }
    watched = "".join(f"    {name}\n" for name in _watched(folder, deployment))
    files[_GATE] = files[_GATE].replace("    hotfire.yaml\n", watched, 1)
    if has_pods:
        files = {name: text.replace(_ON_A_GPU_HOST, _IN_A_CLUSTER) for name, text in files.items()}
    return files


def _watched(folder: Path, deployment: object) -> list[str]:
    """The repository's files that the matrix and its deployment read or mount."""
    root = folder.absolute()
    paths = [root / "hotfire.yaml"]
    files = deployment["file"] if isinstance(deployment, dict) else deployment or []
    paths += [beside(root, file) for file in (files if isinstance(files, list) else [str(files)])]
    # The gate itself asks for what a matrix that is not yet whole turns out to need.
    with suppress(UserError):
        paths += [path for cell in plan([str(paths[0])]) for path in all_inputs(cell)]
    names = (str(path.relative_to(root)) for path in paths if path.is_relative_to(root))
    # GitHub would fill in an expression.
    return [name for name in dict.fromkeys(names) if name.isprintable() and "${{" not in name]


def scaffold(
    folder: Path, engine: str, keys: Mapping[str, object] | None = None, *, workflows: bool = True
) -> Iterator[tuple[Path, bool]]:
    """Writes the files that are missing, and gives each file with whether it is new.

    The matrix has these keys. With no deployment among them, they take the place of those in the engine's starter.
    """
    keys = keys or {}
    lines = {
        key: yaml.safe_dump(
            {key: value}, default_flow_style=None if isinstance(value, list | dict) else False, width=999
        )
        for key, value in keys.items()
    }
    if "deployment" in keys:
        starter = _DEPLOYED + "".join(lines.values())
        examples = "".join(line for key, line in _EXAMPLES.items() if key not in keys)
    else:
        own = _starter(engine).splitlines(keepends=True)
        starter, examples = "".join(lines.get(line.partition(":")[0], line) for line in own), ""
        starter += lines.get("kubernetes", "")
    yield from _write(
        folder, {"hotfire.yaml": _HEAD + starter + _TAIL + examples, "hotfire.schema.json": schema_text()}
    )
    if workflows:
        yield from _write(folder, _github_files(folder, keys.get("deployment"), has_pods="kubernetes" in keys))


def _write(folder: Path, files: Mapping[str, str]) -> Iterator[tuple[Path, bool]]:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            with (folder / name).open("x") as file:
                file.write(text)
        except FileExistsError:
            yield folder / name, False
        else:
            yield folder / name, True
