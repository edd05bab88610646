"""Runs Compose, Helm and Kustomize, each of which reads its own format."""

import functools
import resource
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hotfire.common.errors import RunnerError, UserError
from hotfire.common.units import MIB, format_size

_MOST_MEMORY_BYTES = 512 * MIB
_MOST_OUTPUT_BYTES = 8 * MIB
_PATIENCE_S = 60


class Tool(NamedTuple):
    # The ways in which a host may have it. conda-forge's package has the first.
    commands: tuple[tuple[str, ...], ...]
    # The help of this subcommand names this option, if it is recent enough.
    subcommand: str
    option: str
    package: str


COMPOSE = Tool((("docker-compose",), ("docker", "compose")), "config", "--no-env-resolution", "docker-compose ==5.5.1")
HELM = Tool((("helm",),), "template", "--skip-tests", "kubernetes-helm ==4.2.0")
KUBECTL = Tool((("kubectl",),), "kustomize", "--load-restrictor", "kubernetes-client ==1.34.3")


class Ran(NamedTuple):
    succeeded: bool
    output: str
    errors: str


@functools.cache
def command_of(tool: Tool) -> tuple[str, ...]:
    """The host's own if it will do, or else conda-forge's."""
    for program, *rest in tool.commands:
        if path := shutil.which(program):
            with suppress(OSError, subprocess.TimeoutExpired):
                asked = subprocess.run([path, *rest, tool.subcommand, "--help"], capture_output=True, timeout=20)
                if tool.option.encode() in asked.stdout:
                    return (path, *rest)
    from hotfire.packages.conda import conda_environment  # Slow to import.

    try:
        return (f"{conda_environment([tool.package], lambda *_: None).prefix}/bin/{tool.commands[0][0]}",)
    except RunnerError as error:
        name = " ".join(tool.commands[-1])
        raise RunnerError(f"this deployment needs a recent {name}; install it, since {error}") from None


def run_tool(
    tool: Tool, words: Sequence[str], source: str, folder: Path, env: Mapping[str, str] | None = None, stdin: str = ""
) -> Ran:
    """Raises `UserError`, which names `source`, for a file that makes the tool run away."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        command = [*command_of(tool), *words]
        with subprocess.Popen(command, cwd=folder, env=env, stdin=subprocess.PIPE, stdout=output, stderr=errors) as ran:
            with suppress(OSError):
                resource.prlimit(ran.pid, resource.RLIMIT_DATA, (_MOST_MEMORY_BYTES, _MOST_MEMORY_BYTES))
                resource.prlimit(ran.pid, resource.RLIMIT_CORE, (0, 0))
            try:
                ran.communicate(stdin.encode(), _PATIENCE_S)
            except subprocess.TimeoutExpired:
                raise UserError(f"{source}: {tool.commands[0][0]} took over {_PATIENCE_S} s to read it") from None
            finally:
                ran.kill()
        is_too_long = output.tell() > _MOST_OUTPUT_BYTES
        output.seek(0)
        errors.seek(0)
        printed, said = (file.read(_MOST_OUTPUT_BYTES).decode(errors="replace") for file in (output, errors))
    if is_too_long or (ran.returncode and ("out of memory" in said or "cannot allocate memory" in said)):
        limits = f"{format_size(_MOST_MEMORY_BYTES)} of memory or {format_size(_MOST_OUTPUT_BYTES)} of text"
        raise UserError(f"{source}: filled in, it takes over {limits}; look for a value that repeats another")
    return Ran(not ran.returncode, printed, said)
