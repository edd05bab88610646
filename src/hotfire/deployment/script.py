"""A script or a unit that runs on the host: the containers and the engines that it starts, and nothing around them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from hotfire.common.errors import UserError
from hotfire.deployment.container import Container, Mount, Need, Outside
from hotfire.deployment.docker_run import after_docker, read_docker_build, read_docker_exec, read_docker_run
from hotfire.deployment.dockerfile import build_into
from hotfire.deployment.engine import launch_in
from hotfire.deployment.gaps import GAP, how_to_fill, unset
from hotfire.deployment.held_files import as_a_file
from hotfire.deployment.process import read_process, with_its_launcher
from hotfire.deployment.shell.dry_run import DryRun, ScriptCommand
from hotfire.deployment.shell.variables import Variables, of_the_shell
from hotfire.deployment.slurm import read_allocation
from hotfire.deployment.tree import Tree

_STARTING_VERB = re.compile(r"""(?m)(?:^\s*|\|)["']?(start|up|serve|run)["']?\s*[|)]""")


def read_script(text: str, path: Path, arguments: Sequence[str], tree: Tree) -> list[Container]:
    source = tree.name_of(path)
    allocation = read_allocation(text, path, source)
    verbs = [] if arguments else [[verb] for verb in dict.fromkeys(_STARTING_VERB.findall(text))]
    for given in (arguments, *verbs):
        run = dry_run_on_the_host(path, allocation.variables, of_the_shell(), tree)
        run.files.append(path)
        run.variables.arguments = [str(path), *given]
        run.run_script(_as_it_was_meant(text), source)
        if containers := started_by(run, tree):
            return [allocation.given_to(container) for container in containers]
    raise UserError(f"{source}: {why_nothing_starts(run)}")


def dry_run_on_the_host(path: Path, own: Mapping[str, str], outside: Mapping[str, Outside], tree: Tree) -> DryRun:
    values = {"PWD": str(path.parent), "BASH_SOURCE": str(path), **own}
    return DryRun(Variables({name: [value] for name, value in values.items()}, outside), tree, _is_launch)


def _is_launch(words: list[str]) -> bool:
    return after_docker(words, "run", "create") is not None or launch_in(words) is not None


def _as_it_was_meant(text: str) -> str:
    """Mends what pasting from a terminal or a web page leaves behind. Every line keeps its number."""
    text = re.sub(r"(?m)^[ \t]*(\$ |```\w*$)|`#[^`\n]*`", "", text.replace("\xa0", " "))
    text = re.sub(r"(?m)\\[ \t]+$", r"\\", text)
    text = re.sub(r"(?<!\S)\\ (?= *-)", "", text)
    return re.sub(r"(?<=[= ])<[A-Za-z][\w -]*>", lambda found: f"'{unset(found[0].replace(' ', '-'))}'", text)


def why_nothing_starts(run: DryRun) -> str:
    lines = [" ".join(command.words) for command in run.commands]
    if any(re.match(r"\S*(docker|podman)[ -]compose\b", line) for line in lines):
        return "it starts a compose file; give that file"
    if any(re.match(r"\S*(kubectl|helm)\b", line) for line in lines):
        return "it deploys to Kubernetes; give the manifest, or the chart's values"
    if scripts := [name for name in run.missing if name not in run.sourced]:
        return f"it runs {scripts[0]}, which is not on this host; give that script"
    return (
        "hotfire sees no engine start in it; if it needs arguments, write deployment: {file: ..., args: [...]}. "
        "For a server of your own, write command in the matrix"
    )


def started_by(run: DryRun, tree: Tree) -> list[Container]:
    containers = list(_containers(list(map(with_its_launcher, run.commands)), tree))
    for container in containers:
        _give_written_files(container, run.written)
        values = [container.image or "", *container.words, *container.env.values()]
        values += [mount.source for mount in container.mounts]
        values += container.build.args.values() if container.build else ()
        read = run.variables.reads.from_outside
        used = {name: each for name, each in read.items() if any(each.value in value for value in values)}
        container.outside = used | container.outside
        container.outside_in_image = {name: each for name, each in used.items() if each.value in values[0]}
        container.files += run.files
        container.commands_nearby += [command.words for command in run.commands]
        container.left_out.append("the rest of the script")
        for name, path in run.stand_ins.items():
            container.may_need(f"{name}, which is not on this host: {tree.name_of(path)} was read in its place")
        for name in dict.fromkeys(name for name in run.sourced if name in run.missing):
            text = f"{name}, which the script reads and this host lacks: run where production does"
            container.needs.append(Need("variable", name, text))
    return containers


def _give_written_files(container: Container, written: Mapping[str, str]) -> None:
    """The script is not run, so the engine gets copies of the files that it would have written."""
    for path, text in written.items():
        mounts = [mount for mount in container.mounts if Path(path).is_relative_to(mount.source)]
        is_named = container.is_process and any(word.rpartition("=")[2] == path for word in container.command)
        if not (is_named or mounts) or path.endswith((".log", ".pid")):
            continue
        container.needs += [Need("variable", gap[2], how_to_fill(gap)) for gap in GAP.finditer(text)]
        copy = str(as_a_file(Path(path).name, text))
        container.command = [word.replace(path, copy) if is_named else word for word in container.command]
        container.mounts = [mount for mount in container.mounts if mount.source != path]
        container.mounts += [
            Mount(copy, str(Path(each.target, Path(path).relative_to(each.source)))) for each in mounts
        ]


def _containers(commands: Sequence[ScriptCommand], tree: Tree) -> Iterator[Container]:
    builds = dict(filter(None, map(read_docker_build, commands)))
    executed = [each for command in commands if (each := read_docker_exec(command.words))]
    # A restart starts the same server again.
    distinct = {tuple(command.words): command for command in reversed(commands)}
    for command in reversed(distinct.values()):
        if after_docker(command.words, "run", "create") is not None:
            container = read_docker_run(command, tree)
            inside = (words for name, words in executed if name == container.name)
            if serving := next((words for words in inside if launch_in(" ".join(words).split(), anywhere=True)), None):
                container.entrypoint, container.command = [], serving
            image = str(container.image)
            if build := builds.get(image) or builds.get(f"{image}:latest") or builds.get(image.removesuffix(":latest")):
                build_into(container, build, tree)
            yield container
        elif launch_in(command.words):
            yield read_process(command, commands, tree)
