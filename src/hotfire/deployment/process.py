"""An engine that a script or a unit starts with no container."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from hotfire.common.command_line import flags_in, is_flag
from hotfire.common.files import beside
from hotfire.deployment.container import Container, Mount
from hotfire.deployment.engine import installed_by, known_engines, launch_in, pinned_beside_the_engine
from hotfire.deployment.gaps import has_gap
from hotfire.deployment.shell.dry_run import ScriptCommand
from hotfire.deployment.shell.wrappers import assigned_in, program_of
from hotfire.deployment.tree import Tree

_ENTRYPOINTS = {"vllm": "vllm serve", "ollama": "ollama", "llama": "llama-server", "tgi": "text-generation-launcher"}
_RELATIVE = re.compile(r"\.\.?/.*|[^/].*\.(gguf|jinja2?|j2|json|ya?ml|py)")


def with_its_launcher(command: ScriptCommand) -> ScriptCommand:
    """`apptainer run IMAGE FLAGS`, with the launcher that the image's entrypoint is."""
    words = command.words
    at = next((at for at, word in enumerate(words) if word.endswith(".sif") or word.startswith("docker://")), None)
    if (
        at is None
        or "run" not in words[:at]
        or not {"apptainer", "singularity"} & {Path(word).name for word in words[:at]}
    ):
        return command
    named = Path(words[at]).name.lower()
    launcher = next((each.split() for name, each in _ENTRYPOINTS.items() if name in named), None)
    if launcher is None:
        return command
    if launcher[0] == "vllm" and "--model" in words:
        launcher = ["python3", "-m", "vllm.entrypoints.openai.api_server"]
    exported = command.exported | assigned_in(words[:at])
    return command._replace(
        words=[*launcher, *words[at + 1 :]], wrapper=[*command.wrapper, *words[:at]], exported=exported
    )


def read_process(command: ScriptCommand, script: Sequence[ScriptCommand], tree: Tree) -> Container:
    launch = launch_in(command.words)
    assert launch
    container = Container(f"{launch.engine}/{command.place.line}", command.place, is_process=True, shm_bytes=None)
    binds = list(_binds(command.wrapper))
    container.command = [_on_the_host(word, command.folder, binds, tree) for word in command.words]
    # Apptainer passes these on without their prefix.
    container.env = {re.sub(r"^(APPTAINER|SINGULARITY)ENV_", "", name): text for name, text in command.exported.items()}
    container.gpus_are_unsaid = True
    container.left_out += [program_of(command.wrapper)] if command.wrapper else []
    lines = [" ".join(each.words) for each in script]
    program = container.command[0] = _in_its_environment(container.command[0], script)
    container.release = installed_by(lines)[1] or _installed_release(launch.engine, beside(command.folder, program))
    container.requirements = pinned_beside_the_engine(lines)
    return container


def _in_its_environment(program: str, script: Sequence[ScriptCommand]) -> str:
    sourced = (each.words[1] for each in script if each.words[0] == "source")
    activated = [name for name in sourced if name.endswith("/bin/activate") and not has_gap(name)]
    is_pythons = re.fullmatch(r"python[\d.]*|vllm|sglang|lmdeploy|trtllm-serve", program)
    return str(Path(activated[-1]).with_name(program)) if activated and is_pythons else program


def _binds(wrapper: list[str]) -> Iterator[Mount]:
    for flag in flags_in(wrapper):
        if flag.name in ("-B", "--bind", "--container-mounts"):
            yield from (Mount.parse(each) for each in flag.value.split(",") if ":/" in each)


def _on_the_host(word: str, folder: str, binds: Sequence[Mount], tree: Tree) -> str:
    """The word, with a path in it as it is from any folder."""
    flag, equals, value = word.partition("=") if is_flag(word) else ("", "", word)
    for bind in binds:
        if Path(value).is_relative_to(bind.target):
            return flag + equals + str(Path(bind.source, Path(value).relative_to(bind.target)))
    if not value or has_gap(value) or "://" in value or "\0" in value:
        return word
    # A script is often started from the root of its repository, and not from its own folder.
    places = [beside(each, value) for each in (Path(folder), *Path(folder).parents[:5]) if each.name]
    path = next(filter(tree.has, places), beside(folder, value))
    is_a_path = _RELATIVE.fullmatch(value) or ("/" in value and tree.has(path))
    return flag + equals + str(path) if is_a_path else word


def _installed_release(engine: str, program: Path) -> str | None:
    """From the virtual environment that it runs in, if that is on this host."""
    package, root = re.sub(r"\W.*", "", known_engines()[engine].pip.replace("-", "_")), program.parent.parent
    if not (package and os.access(root, os.R_OK)):
        return None
    found = next(root.glob(f"lib/python*/site-packages/{package}-*.dist-info"), None)
    return found.stem.partition("-")[2].partition("+")[0] if found else None
