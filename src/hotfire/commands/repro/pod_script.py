"""A shell script that starts an engine's pod as its trial did, and forwards a port to it."""

import json
import shlex
from collections.abc import Iterator
from pathlib import Path

import yaml

from hotfire.common.redaction import MASK
from hotfire.common.vocabulary import OWNER_LABEL
from hotfire.matrix.cell import Cell
from hotfire.matrix.model import ModelKind
from hotfire.matrix.pod.handover import FILES, GO_ON, HANDOVER, files_for
from hotfire.matrix.pod.manifest import Json
from hotfire.records.record import Record


def pod_script(record: Record) -> Iterator[str]:
    cell, manifest = record.cell, json.loads(str(record.environment.pod))
    # With the label, hotfire clean would take it for a leftover.
    del manifest["metadata"]["labels"][OWNER_LABEL]
    places = {"context": cell.settings.kubernetes.context, "namespace": manifest["metadata"].get("namespace")}
    yield f'kube() {{ {shlex.join(["kubectl", *(f"--{key}={name}" for key, name in places.items() if name)])} "$@"; }}'
    yield f"# The image's digest was {record.environment.image_digest}"
    if MASK in (text := yaml.safe_dump(manifest, sort_keys=False)):
        yield f"# Fill in each {MASK} first."
    yield f"POD=$(printf '%s' {shlex.quote(text)} | kube create --filename - --output jsonpath='{{.metadata.name}}')"
    yield "trap 'kube delete pod \"$POD\" --wait=false' EXIT"
    yield "trap exit INT TERM"
    yield 'is() { [ "$(kube get pod "$POD" --output jsonpath=\'{.status.phase}\')" = "$1" ]; }'
    if any(each["name"] == HANDOVER for each in manifest["spec"].get("initContainers", ())):
        yield from _handing_over(cell, manifest)
    yield "while is Pending; do sleep 1; done"
    yield "# kubectl gives up whenever the engine does not listen yet."
    forward = f'kube port-forward "$POD" "$PORT:{record.environment.port}" >/dev/null'
    yield f"while is Running; do {forward} || sleep 1; done &"
    yield "# In the background, so that a signal ends the pod at once."
    yield f'kube logs --follow "$POD" --container {shlex.quote(manifest["spec"]["containers"][0]["name"])} &'
    yield "wait $!"


def _handing_over(cell: Cell, manifest: Json) -> Iterator[str]:
    """Copies the local files in, and lets the engine start."""
    yield f'while is Pending && ! kube exec "$POD" --container {HANDOVER} -- sh -c : 2>/dev/null; do sleep 1; done'
    sources = {each.target: each.source for each in files_for(cell)}
    kind, weights = cell.located_model
    for mount in manifest["spec"]["containers"][0].get("volumeMounts", ()):
        if mount["name"] == "hotfire-files":
            source = sources.get(mount["mountPath"], mount["mountPath"])
            source = f"./{Path(source).name}" if kind is ModelKind.BUILTIN and source == str(weights) else source
            yield f'kube cp --container {HANDOVER} {shlex.quote(source)} "$POD":{FILES}/{shlex.quote(mount["subPath"])}'
    yield f"kube exec \"$POD\" --container {HANDOVER} -- sh -c ': > {GO_ON}' || true"
