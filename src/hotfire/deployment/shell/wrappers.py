"""The programs that only start another, such as `sudo`, `nohup` and `srun`."""

import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

SHELL = re.compile(r"(.*/)?(ba|da|z|a)?sh")
OWN_PROGRAM = re.compile(r"python[\d.]*|uvicorn|gunicorn|\S+\.py")
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.S)
_WRAPPER = re.compile(
    r"(sudo|doas|env|exec|nohup|time|timeout|setsid|stdbuf|nice|ionice|numactl|taskset|caffeinate|tini|dumb-init|gosu"
    r"|srun|mpirun|screen|tmux|su|runuser|uvx|(uv|poetry|pixi|pipenv|conda|mamba|micromamba) run"
    r"|(apptainer|singularity)( -\S+)* (exec|run))( .*)?",
    re.S,
)
# Wrappers have too many options to know each, so what they start is told by its name.
_PROGRAM = re.compile(
    r"(?!-)([^\s=:]*/)?(docker|podman|nerdctl|(ba|da|z|a)?sh|python[\d.]*|[\w.-]+\.sh|llama-server"
    r"|text-generation-launcher|trtllm-serve|apptainer|singularity)"
)
_SERVES = re.compile(r"(\S*/)?(vllm|sglang|lmdeploy|ollama) (serve|pull|run|create)")


class Unwrapped(NamedTuple):
    wrapper: list[str]
    words: list[str]
    env: dict[str, str]


def program_of(words: Sequence[str]) -> str:
    return posixpath.basename(words[0]) if words else ""


def unwrap(words: list[str]) -> Unwrapped:
    length = 0
    while _WRAPPER.fullmatch(" ".join([program_of(words[length:]), *words[length + 1 : length + 4]])):
        if (start := _start_of_the_command(words, length + 1)) is None:
            break
        length = start
    wrapper = words[:length]
    env = assigned_in(wrapper)
    # As in `tmux new -d "vllm serve ..."`.
    if length and " " in words[length]:
        return Unwrapped(wrapper, ["sh", "-c", words[length]], env)
    return Unwrapped(wrapper, words[length:], env)


def assigned_in(wrapper: Sequence[str]) -> dict[str, str]:
    """Apptainer's `--env` and srun's `--export` take several, with commas between them."""
    parts = (part for word in wrapper for part in re.split(r"(?:,|^--env=|^--export=)(?=[A-Z_]\w*=)", word))
    return {found[1]: found[2] for found in map(ASSIGNMENT.fullmatch, parts) if found}


def unset_in(wrapper: Sequence[str]) -> list[str]:
    return re.findall(r"(?:^| )(?:-u ?|--unset[ =])([A-Z_]\w*)", " ".join(wrapper).partition("env ")[2])


def _start_of_the_command(words: list[str], first: int) -> int | None:
    takes_a_line = program_of(words[first - 1 :]) in ("tmux", "screen", "su", "runuser")
    for at in range(first, len(words)):
        is_a_line = takes_a_line and " " in words[at]
        if is_a_line or _PROGRAM.fullmatch(words[at]) or _SERVES.fullmatch(" ".join(words[at : at + 2])):
            return at
    is_simple = program_of(words[first - 1 :]) in ("sudo", "env", "exec", "nohup", "time", "setsid", "tini")
    plain = (at for at in range(first, len(words)) if not (words[at].startswith("-") or ASSIGNMENT.match(words[at])))
    return next(plain, None) if is_simple else None


def inline_script(words: Sequence[str]) -> int | None:
    """The place of the script in `sh -c SCRIPT`."""
    if not (words and SHELL.fullmatch(words[0])):
        return None
    has_c = False
    for at, word in enumerate(words[1:], 1):
        if not word.startswith("-") and not re.fullmatch(r"-[a-z]*o", words[at - 1]):
            return at if has_c else None
        has_c |= bool(re.fullmatch(r"-[a-z]*c[a-z]*", word))
    return None
