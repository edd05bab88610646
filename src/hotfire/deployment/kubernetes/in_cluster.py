"""Turns a container that was read for Docker into one for the cluster that it comes from."""

import json
import re
from pathlib import Path

from msgspec.structs import replace

from hotfire.common.errors import UserError
from hotfire.deployment.container import Container, Need
from hotfire.deployment.engine import VISIBLE_GPUS
from hotfire.deployment.gaps import GAP, how_to_fill, unset
from hotfire.deployment.held_files import held_files
from hotfire.deployment.kubernetes.shape import why_misshapen
from hotfire.deployment.kubernetes.template import NO_RELEASE

_OF_A_RELEASE = re.compile(
    rf'("(claimName|secretName|serviceAccountName)": |(Ref|configMap)": \{{[^}}]*"name": )"[\w-]*{NO_RELEASE}'
)
_LEFT_OUT = "its labels, probes, hooks, priority, privileges and host ports, so that production is left alone"


def keep_in_the_cluster(container: Container) -> None:
    """Nothing that the pod refers to has to be supplied, and no slice of a GPU has to be simulated."""
    template = container.pod
    assert template
    if why := why_misshapen(template):
        raise UserError(f"{container.place}: {why}")
    references = template.references
    # Such a variable would take the place of the GPUs that the pod is given, and a whole source cannot leave it out.
    container.pod = replace(
        template, by_value=tuple(references[name].source for name in VISIBLE_GPUS if name in references)
    )
    names = {gap[2] for text in (*container.words, *container.env.values()) for gap in GAP.finditer(text)}
    unread = names if template.container.get("envFrom") else names & references.keys()
    spellings = {unset(name): f"$({name})" for name in unread}
    secrets = {name: each.value for name, each in references.items() if each.source.startswith("Secret/")}
    spellings |= {value: f"$({name})" for name, value in secrets.items() if value and name in container.filled_in}

    def referring(text: str) -> str:
        for spelling, reference in spellings.items():
            text = text.replace(spelling, reference)
        return text

    container.entrypoint = container.entrypoint and list(map(referring, container.entrypoint))
    container.command = list(map(referring, container.command))
    container.env = {name: text if name in references else referring(text) for name, text in container.env.items()}
    container.mounts = [mount for mount in container.mounts if Path(mount.source).is_relative_to(held_files())]
    container.needs = [need for need in container.needs if need.kind == "volume" and not template.mounts(need.name)]
    written = json.dumps([template.spec, template.container, template.namespace], ensure_ascii=False)
    container.needs += [Need("variable", gap[2], how_to_fill(gap)) for gap in GAP.finditer(written)]
    if _OF_A_RELEASE.search(written):
        text = "the name of its Helm release, which its claims or Secrets are named after: set deployment.release"
        container.needs.append(Need("variable", "release", text))
    # The node's shared memory is production's too, so the pod gets as much of its own.
    container.shm_bytes = None if container.ipc == "host" else container.shm_bytes
    container.slice = container.slice_bytes = container.ipc = None
    container.left_out = [_LEFT_OUT, *(each for each in container.left_out if each.startswith("the container "))]
