"""What a container would run, read from its command and from the scripts that are mounted or built into it."""

import re
from pathlib import Path
from typing import NamedTuple

from hotfire.common.errors import UserError
from hotfire.deployment.config_file import on_the_host
from hotfire.deployment.container import Container
from hotfire.deployment.engine import launch_in
from hotfire.deployment.shell.dry_run import DryRun, ScriptCommand
from hotfire.deployment.shell.variables import Variables
from hotfire.deployment.tree import Tree


class Inside(NamedTuple):
    commands: list[ScriptCommand]
    # The variables that it reads and that only the image could set.
    not_set: set[str]
    # The scripts on this host that it runs.
    files: list[Path]

    @property
    def launches(self) -> list[ScriptCommand]:
        """Each distinct start of an engine."""
        return list({tuple(each.words): each for each in self.commands if launch_in(each.words)}.values())


def look_inside(container: Container, tree: Tree, words: list[str] | None = None) -> Inside:
    """A script that cannot be followed shows nothing, and is run all the same."""
    # A container inherits nothing from the host.
    variables = Variables.exporting(container.whole_env)
    variables.arrays = {"HOME": ["/root"], "PWD": [container.workdir or container.image_workdir]} | variables.arrays

    def find(inner: str) -> Path | None:
        layers = [[mount] for mount in reversed(container.image_files)]
        found = (on_the_host(inner, mounts) for mounts in (container.mounts, *layers))
        return next((path for path in found if path and tree.has(path)), None)

    run = DryRun(variables, tree, lambda words: launch_in(words) is not None, find)
    try:
        run.run_command(container.words if words is None else words, container.place)
    except UserError:
        return Inside([], set(), run.files)
    not_set = {name for name in variables.reads.not_set if re.fullmatch(r"[A-Za-z_]\w*", name)}
    return Inside(run.commands, not_set | set(run.missing), run.files)
