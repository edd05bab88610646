"""What hotfire does in a pod before the engine starts: it learns the secrets to mask, and leaves this host's files."""

import os
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from hotfire.backends.interface import StartRequest
from hotfire.backends.kubernetes.pod import Pod, patiently
from hotfire.cluster.client import ClusterError
from hotfire.cluster.loop import finish
from hotfire.common.errors import RunnerError
from hotfire.common.redaction.origins import is_harmless
from hotfire.common.text import excerpt
from hotfire.common.units import GIB, format_size
from hotfire.deployment.container import Mount
from hotfire.deployment.shared_services import joins_production
from hotfire.matrix.pod.handover import FILES, GO_ON, HANDOVER, OF_A_CONFIG_MAP, OF_A_SECRET, files_for

_MOST_BYTES = GIB
PRINT_ENVIRONMENT = ["cat", "/proc/self/environ"]


def variables_in(environment: bytes) -> dict[str, str]:
    return dict(each.partition("=")[::2] for each in environment.decode(errors="replace").split("\0") if each)


def require_small(files: Sequence[Mount]) -> None:
    """They go through the API server, for every pod."""
    size = 0
    for mount in files:
        if not os.access(source := Path(mount.source), os.R_OK):
            raise RunnerError(f"{source} is not on this host, so it cannot be given to the pod; correct its path")
        for path in (source, *source.rglob("*")):
            if (size := size + (path.stat().st_size if path.is_file() else 0)) > _MOST_BYTES:
                raise RunnerError(
                    f"{source} brings the files for the pod to over {format_size(_MOST_BYTES)}; "
                    "put it in a claim, and give a manifest that mounts that as the deployment"
                )


def hand_over(pod: Pod, request: StartRequest) -> None:
    given = variables_in(_run(pod, PRINT_ENVIRONMENT))
    secrets, settings = (_under(prefix, given) for prefix in (OF_A_SECRET, OF_A_CONFIG_MAP))
    withheld = {name: value for name, value in secrets.items() if not is_harmless("SECRET", value)}
    request.redactor.learn(withheld.values(), withheld.items())
    spelled = {each["name"] for each in pod.manifest["spec"]["containers"][0]["env"] if "value" in each}
    for name, value in (secrets | settings).items():
        if value and name not in spelled and joins_production(name, value):
            raise RunnerError(
                f"the cluster gives the engine {name}, with which it would join production; "
                f'add env: {{{name}: ""}} to the matrix, or the address of a test service'
            )
    if "NVIDIA_VISIBLE_DEVICES" in (secrets | settings).keys() - spelled:
        raise RunnerError(
            "the cluster gives the engine NVIDIA_VISIBLE_DEVICES, with which it could take production's GPUs; "
            "put the ConfigMap that has it beside the manifest, so that hotfire can leave it out"
        )
    if files := files_for(request.cell):
        with tempfile.TemporaryFile() as archive:
            _pack(files, archive)
            _run(pod, ["tar", "-xof", "-", "-C", FILES], archive)
    # That ends the container, perhaps before it can answer.
    with suppress(ClusterError):
        _run(pod, ["sh", "-c", f": > {GO_ON}"])


def _under(prefix: str, variables: Mapping[str, str]) -> dict[str, str]:
    return {name.removeprefix(prefix): value for name, value in variables.items() if name.startswith(prefix)}


def _pack(files: Sequence[Mount], archive: BinaryIO) -> None:
    def for_any_user(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        entry.mode |= 0o755 if entry.isdir() else 0o644
        return entry if entry.isdir() or entry.isfile() else None

    with tarfile.open(fileobj=archive, mode="w", dereference=True) as packed:
        for number, file in enumerate(files):
            packed.add(file.source, str(number), filter=for_any_user)


def _run(pod: Pod, words: Sequence[str], stdin: BinaryIO | None = None) -> bytes:
    async def run() -> bytes:
        if stdin:
            stdin.seek(0)
        ran = await pod.cluster.run(pod.name, HANDOVER, words, stdin)
        if ran.exit_code and words[0] != "sh":
            raise RunnerError(
                f"{words[0]} failed in the engine's image ({excerpt(ran.errors or ran.output)}); add it there"
            )
        return ran.output

    return finish(patiently(run))
