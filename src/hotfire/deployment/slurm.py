"""What the `#SBATCH` lines of a script ask for."""

import re
from pathlib import Path
from typing import NamedTuple

from hotfire.common.command_line import CommandLine
from hotfire.common.errors import UserError
from hotfire.common.units import MIB
from hotfire.deployment.container import Container
from hotfire.deployment.docker_options import docker_size, note_mig_profile
from hotfire.deployment.unsupported import SEVERAL_NODES

_GPU_OPTIONS = ("--gpus", "-G", "--gpus-per-node", "--gpus-per-task")


class Allocation(NamedTuple):
    # Those that Slurm sets for a job.
    variables: dict[str, str]
    gpus: int = 0
    kind_of_gpu: str = ""
    memory_bytes: int | None = None

    def given_to(self, container: Container) -> Container:
        if container.is_process or container.gpus < 0:
            container.gpus = self.gpus or container.gpus
        container.memory_bytes = container.memory_bytes or self.memory_bytes
        note_mig_profile(container, self.kind_of_gpu)
        return container


def read_allocation(text: str, path: Path, source: str) -> Allocation:
    lines = re.findall(r"(?m)^#SBATCH[ \t]+([^#\n]*)", text)
    if not lines:
        return Allocation({})
    options = CommandLine(re.sub(r"(?<!\S)(-[NGc])(?=\d)", r"\1 ", " ".join(lines)).split())
    if re.match(r"[2-9]|1\d", options.get(["--nodes", "-N"]) or ""):
        raise UserError(f"{source}: {SEVERAL_NODES}")
    asked = options.get(_GPU_OPTIONS) or "".join(re.findall(r"\bgpu\b[^,]*", options.get(["--gres"]) or "")[:1])
    count = re.search(r"(?:^|:)(\d{1,3})$", asked)
    gpus = int(count[1]) if count else int(bool(asked))
    memory = re.fullmatch(r"(?i)(\d{1,9})([kmgt]b?)?", options.get(["--mem"]) or "")
    memory_bytes = (docker_size(memory[0]) if memory[2] else int(memory[1]) * MIB) if memory else None
    variables = {
        **dict.fromkeys(("SLURM_JOB_ID", "SLURM_JOBID", "SLURM_NNODES", "SLURM_JOB_NUM_NODES"), "1"),
        **dict.fromkeys(("SLURM_GPUS", "SLURM_GPUS_ON_NODE", "SLURM_GPUS_PER_NODE"), str(gpus)),
        **dict.fromkeys(("SLURM_NODEID", "SLURM_PROCID"), "0"),
        "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(gpus))),
        "SLURM_CPUS_PER_TASK": options.get(["--cpus-per-task", "-c"]) or "1",
        "SLURM_SUBMIT_DIR": str(path.parent),
    }
    return Allocation(variables, gpus, asked, memory_bytes or None)
