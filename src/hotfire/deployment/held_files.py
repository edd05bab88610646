"""Files that a deployment holds in its own text, such as a ConfigMap's, written out so that they can be mounted."""

from collections.abc import Mapping
from pathlib import Path

from hotfire.common.files import cache_dir, fingerprint, write_atomically


def held_files() -> Path:
    return cache_dir() / "held-files"


def as_a_folder(files: Mapping[str, str]) -> Path:
    parent = held_files()
    # They may hold secrets. Docker mounts what is inside all the same.
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = parent / fingerprint(files)
    for name, text in files.items():
        if Path(name).is_absolute() or ".." in Path(name).parts or not Path(name).name:
            raise ValueError(f"{name!r} cannot name a file; give a path inside its volume")
        if not (folder / name).exists():
            write_atomically(folder / name, text.encode())
            # One may be the script that starts the engine.
            (folder / name).chmod(0o755)
    return folder


def as_a_file(name: str, text: str) -> Path:
    return as_a_folder({name: text}) / name
