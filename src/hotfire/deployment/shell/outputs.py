"""What the few commands print whose output follows from their words."""

import os
import posixpath
from collections.abc import Sequence

from hotfire.deployment.gaps import has_gap


def output_of(words: Sequence[str], folder: str, *, is_on_this_host: bool) -> str | None:
    plain = [word for word in words if word not in ("--", "-f", "-P", "-e", "-m", "-n", "-s")]
    match plain:
        case ["pwd"]:
            return folder
        case ["echo", *said]:
            return " ".join(said)
        case ["printf", "%s" | "%s\\n", said]:
            return said
        case ["which", program] | ["command", "-v", program]:
            return program
        case ["dirname", path] if not has_gap(path):
            return posixpath.dirname(path.rstrip("/")) or "."
        case ["basename", path, *ending]:
            return posixpath.basename(path.rstrip("/")).removesuffix("".join(ending))
        case ["realpath" | "readlink", path]:
            return path if has_gap(path) else posixpath.normpath(posixpath.join(folder, path))
        case ["id", "-u" | "-g" as which] if is_on_this_host:
            return str(os.getuid() if which == "-u" else os.getgid())
        case ["nproc"] if is_on_this_host:
            return str(os.cpu_count())
    return None
