"""What the API server says of a pod."""

from datetime import datetime
from typing import Any

from msgspec import Struct


class _Part(Struct, frozen=True, rename="camel"):
    pass


class Phase(_Part, frozen=True):
    """What a container is doing, or how it ended."""

    reason: str = ""
    message: str = ""
    exit_code: int = 0
    finished_at: datetime | None = None


class _State(_Part, frozen=True):
    waiting: Phase | None = None
    running: Phase | None = None
    terminated: Phase | None = None


class ContainerState(Struct, frozen=True, rename={"image_id": "imageID"}):
    name: str = ""
    image_id: str = ""
    state: _State = _State()

    @property
    def digest(self) -> str:
        """Its image's in the registry. One that was put on the node by hand has none."""
        name, _, digest = self.image_id.partition("@")
        return "" if "/import-" in name else digest


class Condition(_Part, frozen=True):
    type: str
    status: str
    reason: str = ""
    message: str = ""


class _Metadata(_Part, frozen=True):
    name: str
    uid: str = ""
    labels: dict[str, str] = {}
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None


class _Spec(_Part, frozen=True):
    node_name: str = ""
    active_deadline_seconds: int = 0
    resource_claims: tuple[dict[str, Any], ...] = ()


class _Status(_Part, frozen=True):
    phase: str = ""
    reason: str = ""
    message: str = ""
    podIP: str = ""
    conditions: tuple[Condition, ...] = ()
    init_container_statuses: tuple[ContainerState, ...] = ()
    container_statuses: tuple[ContainerState, ...] = ()


class PodState(_Part, frozen=True):
    metadata: _Metadata
    spec: _Spec = _Spec()
    status: _Status = _Status()

    @property
    def containers(self) -> tuple[ContainerState, ...]:
        return (*self.status.init_container_statuses, *self.status.container_statuses)

    @property
    def has_ended(self) -> bool:
        return self.status.phase in ("Failed", "Succeeded")

    def container(self, name: str) -> ContainerState:
        return next((each for each in self.containers if each.name == name), ContainerState())

    def condition(self, kind: str, status: str) -> Condition | None:
        return next((each for each in self.status.conditions if (each.type, each.status) == (kind, status)), None)
