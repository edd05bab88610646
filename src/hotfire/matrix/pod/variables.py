"""The variables of a pod's engine: by reference where production has them so, and spelled out otherwise."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from hotfire.deployment.engine import VISIBLE_GPUS
from hotfire.deployment.kubernetes.template import VARIABLE, PodTemplate, kind_of_source
from hotfire.deployment.shared_services import joins_production
from hotfire.matrix.cell import Cell


def source_of(entry: Mapping[str, Any]) -> str:
    """Of an entry of `envFrom`, as in Secret/NAME."""
    kind, key = kind_of_source(entry)
    return f"{kind}/{entry.get(key, {}).get('name')}"


def variables(cell: Cell, template: PodTemplate, env: Mapping[str, str]) -> dict[str, Any]:
    """The container's `env` and `envFrom`."""
    references = {name: each for name, each in template.references.items() if each.source not in template.by_value}
    spelled = {name: value for name, value in env.items() if name not in references or references[name].value != value}
    spelled = {"PYTHONUNBUFFERED": "1"} | spelled | ({} if cell.gpus else {"NVIDIA_VISIBLE_DEVICES": "void"})
    joining = {
        name for name, each in references.items() if name not in env and joins_production(name, each.value or "")
    }
    unwanted = {*spelled, *joining, *VISIBLE_GPUS}
    named = {each.get("name"): each for each in template.container.get("env", ())}
    # What comes with a whole ConfigMap cannot be left out, only emptied.
    spelled |= dict.fromkeys(sorted(joining - named.keys()), "")
    # A value can refer only to those before it.
    listed = [_with_its_label(each, template) for name, each in named.items() if name in references.keys() - unwanted]
    for name, value in spelled.items():
        listed.append({"name": name, "value": escaped(value, listed, template)})
    sources = [each for each in template.container.get("envFrom") or () if source_of(each) not in template.by_value]
    return {"env": listed, "envFrom": sources}


def _with_its_label(variable: dict[str, Any], template: PodTemplate) -> dict[str, Any]:
    """The pod has few of production's labels and annotations, so a variable cannot take its value from them."""
    path = str(variable["valueFrom"].get("fieldRef", {}).get("fieldPath"))
    if not (found := re.fullmatch(r"metadata\.(labels|annotations)\['(.*)']", path)):
        return variable
    return {"name": variable["name"], "value": getattr(template, found[1]).get(found[2], "")}


def escaped(text: str, env: Sequence[Mapping[str, Any]], template: PodTemplate) -> str:
    """The text, so that Kubernetes fills in nothing but what production has by reference."""
    spelled = {each["name"] for each in env} - template.references.keys()
    return VARIABLE.sub(lambda found: _kept(found, spelled), text)


def _kept(found: re.Match[str], spelled: set[str]) -> str:
    if not found[1]:
        return "$$$$"
    return f"${found[0]}" if found[1] in spelled else found[0]
