"""Writes down what really ran."""

import os
import platform
import re
from pathlib import Path

from hotfire import __version__
from hotfire.common.errors import RunnerError
from hotfire.host.gpus.inventory import driver_versions
from hotfire.host.gpus.lease import suitable_gpus
from hotfire.host.runner_profile import Runner
from hotfire.matrix.cell import Cell
from hotfire.matrix.command import Command
from hotfire.records.record import Environment, Record
from hotfire.sources.prepare import Prepared


def processor() -> tuple[str, int | None]:
    name = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    return name[1] if name else platform.machine(), os.cpu_count()


def describe_environment(cell: Cell, prepared: Prepared, command: Command, port: int, runner: Runner) -> Environment:
    source = prepared.source
    driver, cuda = driver_versions(runner) if cell.gpus else (None, None)
    cpu, cpu_count = processor()
    # An image holds hundreds of packages. Of those that the user put together, any may be the culprit.
    keep_all = cell.settings.pip or cell.settings.conda
    return Environment(
        hotfire=__version__,
        command=tuple(command.words),
        env=dict(command.env),
        port=port,
        image=cell.settings.image,
        image_digest=source.image_digest,
        source_id=source.id,
        model_revision=prepared.weights.revision,
        packages={
            name: version for name, version in source.packages.items() if keep_all or name in cell.profile.packages
        },
        driver=driver,
        cuda=cuda,
        platform=platform.platform(),
        cpu=cpu,
        cpu_count=cpu_count,
        runner=runner.name,
    )


def other_hardware(record: Record, cell: Cell, runner: Runner) -> str | None:
    """How a stored record's hardware differs from what the cell would get here."""
    gpus, environment = record.memory.gpus, record.environment
    if not (cell.backend.can_be_measured or record.cell.backend.can_be_measured):
        return None
    if len(gpus) != cell.gpus:
        return f"it ran on other hardware ({len(gpus)} GPUs)"
    # A cluster is asked for the stored record's kind of node, and the checks see whether it gave one.
    if environment.node or not cell.backend.is_on_this_host:
        return None if environment.node and not cell.backend.is_on_this_host else "only one of them runs in a cluster"
    if not gpus:
        same = (environment.cpu, environment.cpu_count) == processor()
        return None if same else f"it ran on other hardware ({environment.cpu}, {environment.cpu_count} cores)"
    try:
        here = suitable_gpus(runner.for_cell(cell), cell.gpus, cell.least_gpu_bytes).get(gpus[0].name, [])
    except RunnerError:
        return None  # Nothing could run here; a cell that tries will say what is missing.
    sizes = {memory.total_bytes if (memory := gpu.memory()) else None for gpu in here}
    return None if gpus[0].total_bytes in sizes else f"it ran on other hardware ({gpus[0].name})"


def ran_on_this_host(record: Record, cell: Cell, runner: Runner) -> bool:
    """Whether a record is from this host or its like: the same hardware and the same driver."""
    if other_hardware(record, cell, runner):
        return False
    if not (cell.gpus and cell.backend.is_on_this_host):
        return True
    return driver_versions(runner.for_cell(cell))[0] in (None, record.environment.driver)
