"""A shell script that starts an engine's pod as its trial did, and forwards a port to it."""

import json
import shlex
from collections.abc import Iterator
from pathlib import Path

import yaml

from hotfire.common.redaction import MASK
from hotfire.common.vocabulary import OWNER_LABEL
from hotfire.matrix.model import ModelKind
from hotfire.matrix.pod.handover import FILES, GO_ON, HANDOVER, files_for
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
    if any(each["name"] == HANDOVER for each in manifest["spec"].get("initContainers", ())):
        yield f'until kube exec "$POD" --container {HANDOVER} -- sh -c : 2>/dev/null; do sleep 1; done'
        mounts = (
            each
            for each in manifest["spec"]["containers"][0].get("volumeMounts", ())
            if each["name"] == "hotfire-files"
        )
        sources = {each.target: each.source for each in files_for(cell)}
        for mount in mounts:
            source = sources.get(mount["mountPath"], mount["mountPath"])
            kind, weights = cell.located_model
            source = f"./{Path(source).name}" if kind is ModelKind.BUILTIN and source == str(weights) else source
            yield f'kube cp --container {HANDOVER} {shlex.quote(source)} "$POD":{FILES}/{shlex.quote(mount["subPath"])}'
        yield f"kube exec \"$POD\" --container {HANDOVER} -- sh -c ': > {GO_ON}' || true"
    yield 'kube wait pod "$POD" --for condition=Ready --timeout 30m'
    yield "# kubectl gives up whenever the engine does not listen yet."
    forward = f'kube port-forward "$POD" "$PORT:{record.environment.port}"'
    yield f'while kube get pod "$POD" >/dev/null; do {forward} || sleep 2; done'
