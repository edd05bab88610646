"""hotfire's own init containers. They run the engine's image, so the cluster needs no other."""

from typing import Any


def helper(name: str, engine: dict[str, Any], words: list[str], mounts: list[dict[str, Any]]) -> dict[str, Any]:
    """It asks for the engine's CPUs and memory, so the pod needs no more, and keeps its class of service."""
    asked = engine.get("resources", {})
    sizes = {
        key: {name: size for name, size in asked[key].items() if name in ("cpu", "memory")}
        for key in ("limits", "requests")
        if key in asked
    }
    alike: dict[str, Any] = {
        key: engine[key] for key in ("image", "imagePullPolicy", "securityContext") if key in engine
    }
    return {"name": name, **alike, "command": ["sh", "-c", *words], "resources": sizes, "volumeMounts": mounts}
