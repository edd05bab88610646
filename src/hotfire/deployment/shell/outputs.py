"""What the few commands print whose output follows from their words."""

import os
import posixpath
import re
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


def filtered(words: Sequence[str], text: str) -> str | None:
    """What a command makes of this input. These are the ways in which scripts count GPUs and name a model."""
    if has_gap(text):
        return None
    line = " ".join(words)
    if fields := re.fullmatch(r"awk -F ?(.) \{ ?print NF ?}", line):
        return str(text.count(fields[1]) + 1)
    if cut := re.fullmatch(r"cut -d ?(.) -f ?([1-9])", line):
        return "".join(text.split(cut[1])[int(cut[2]) - 1 :][:1]) if cut[1] in text else text
    match words:
        case ["wc", "-l"]:
            return str(text.count("\n") + 1)
        case ["wc", "-w"]:
            return str(len(text.split()))
        case ["tr", "[:upper:]" | "A-Z", "[:lower:]" | "a-z"]:
            return text.lower()
        case ["tr", old, new] if len(old) == 1 and (len(new) == 1 or new == "\\n"):
            return text.replace(old, new.replace("\\n", "\n"))
    return None
