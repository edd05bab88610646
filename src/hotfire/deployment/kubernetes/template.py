"""Production's pod, for a test that runs in the cluster too. The cluster then supplies what the files only name."""

import re
from collections.abc import Container
from pathlib import Path
from typing import Any

from msgspec import Struct

# What a chart is rendered as, where the matrix names no release.
NO_RELEASE = "release-name"
# What Kubernetes fills in: $(NAME), with the name as its group, or the $$ that stands for one $.
VARIABLE = re.compile(r"\$\$|\$\(([\w.-]+)\)")


def kind_of_source(keys: Container[str]) -> tuple[str, str]:
    """What an entry of `envFrom` with these keys takes, and the key that names it."""
    return ("Secret", "secretRef") if "secretRef" in keys else ("ConfigMap", "configMapRef")


class Reference(Struct, frozen=True):
    """Where a variable comes from, as in Secret/NAME, and its value as far as hotfire knows it."""

    source: str
    value: str | None = None


class PodTemplate(Struct, frozen=True, kw_only=True):
    # Without its containers.
    spec: dict[str, Any] = {}
    # The engine's, without its command and without the variables that it spells out.
    container: dict[str, Any] = {}
    namespace: str | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    references: dict[str, Reference] = {}
    # By source, a fingerprint of each ConfigMap and Secret that the files hold.
    held: dict[str, str] = {}
    # The sources that the cluster may have otherwise than the files do, so that the pod has to bring their content.
    by_value: tuple[str, ...] = ()
    # Those whose content it cannot bring: what its init containers read, and its volumes but for plain ConfigMaps.
    only_by_reference: tuple[str, ...] = ()
    # The matrix says how many GPUs the pod asks for.
    has_own_gpus: bool = False

    def mounts(self, path: str) -> bool:
        return any(
            Path(path).is_relative_to(each.get("mountPath", "")) for each in self.container.get("volumeMounts") or ()
        )

    @property
    def start(self) -> object:
        """All of it that may change how the engine runs, less its image."""
        return self.spec, {key: value for key, value in self.container.items() if key != "image"}, self.held
