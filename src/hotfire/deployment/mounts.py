"""Which of a container's mounts the test engine gets."""

import re
from pathlib import Path

from msgspec.structs import replace

from hotfire.deployment.container import Container, Mount
from hotfire.deployment.engine import Habits
from hotfire.deployment.tree import Tree

GIVES_THE_HOST = re.compile(r"/(dev|proc|sys|run|var/run|etc|boot)?|/(dev|proc|sys|run|var/run)/.*|.*\.sock")
_HUB_CACHE = re.compile(r".*/\.cache(/huggingface(/hub)?|/llama\.cpp)?")
HUB_VARIABLES = ("HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "TRANSFORMERS_CACHE")


def sort_mounts(container: Container, habits: Habits, tree: Tree, words: list[str], *, keeps_caches: bool) -> None:
    """Leaves out the mounts that the engine is not to have. `words` are those that may name a path in one."""
    mounts = container.mounts
    caches = [
        *habits.caches,
        *(container.env[name].rstrip("/") for name in HUB_VARIABLES if name in container.env),
    ]
    replaced = [name for name in HUB_VARIABLES if not keeps_caches and container.env.pop(name, None) is not None]
    container.left_out += [f"{name}, since hotfire mounts its own cache" for name in replaced]

    def is_cache(target: str) -> bool:
        holds_one = any(Path(cache).is_relative_to(target) for cache in caches) and keeps_caches
        return holds_one or target in caches or bool(_HUB_CACHE.fullmatch(target))

    def is_idle_cache(target: str) -> bool:
        return is_cache(target) and not keeps_caches and not mentions(words, target)

    def why_not(mount: Mount) -> str | None:
        if mount.target == "/dev/shm":
            container.shm_bytes = None
            return "since it gets shared memory of its own, as large as the host's"
        if GIVES_THE_HOST.fullmatch(mount.source) and not mount.source.startswith("/dev/shm"):
            return "which would give it the host"
        if is_idle_cache(mount.target):
            return "since hotfire mounts its own cache"
        is_missing = "/" in mount.source and not tree.has(Path(mount.source))
        is_used = mentions([*words, *container.env.values()], mount.target) or is_cache(mount.target)
        return "whose source is not on this host" if is_missing and not is_used else None

    reasons = {mount: why_not(mount) for mount in mounts}
    container.mounts = [mount for mount in mounts if not reasons[mount]]
    container.left_out += [f"the mount at {mount.target}, {why}" for mount, why in reasons.items() if why]
    if keeps_caches:
        container.needs = [
            replace(need, kind="cache") if need.kind == "volume" and is_cache(need.name) else need
            for need in container.needs
        ]
    for need in [need for need in container.needs if need.kind == "volume" and is_idle_cache(need.name)]:
        container.needs.remove(need)
        container.left_out.append(f"{need.text.partition(': ')[0]}, since hotfire mounts its own cache")


def mentions(words: list[str], folder: str) -> bool:
    return any(re.search(rf"(?<![\w./-]){re.escape(folder)}(?![\w.-])", word) for word in words)
