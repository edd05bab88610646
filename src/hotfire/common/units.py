"""Sizes, times and shares as people write them. Parsers raise `ValueError` with the fix."""

import re

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
MOST_TOKENS = 16_000_000

_NUMBER = r"(\d{1,15}(?:\.\d*)?|\.\d+)"
_SECONDS = {
    **dict.fromkeys(["ms"], 0.001),
    **dict.fromkeys(["", "s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86400),
}


def parse_size(text: str) -> int:
    """Reads a size in bytes. `GB` is decimal. `GiB`, `Gi` and, as in Docker, a bare `G` are binary."""
    match = re.fullmatch(_NUMBER + r"\s*(?:([kmgt])(i?)(b?)|(b|bytes?))?", text.strip().lower())
    if not match:
        raise ValueError(f"{text!r} is not a size; write it like 512MiB or 20 GB")
    number, prefix, binary, suffix, in_bytes = match.groups()
    if prefix:
        base = 1000 if suffix and not binary else 1024
        return int(float(number) * base ** ("kmgt".index(prefix) + 1))
    if not in_bytes and float(number):
        raise ValueError(f"{text!r} has no unit; write it like {number}MiB or {number}GiB")
    return int(float(number))


def parse_time(text: str) -> float:
    part = _NUMBER + r"\s*([a-z]*)\s*"
    spelled = text.strip().lower()
    parts = re.findall(part, spelled)
    if not parts or re.sub(part, "", spelled) or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError(f"{text!r} is not a time; write it like 2s or 10m")
    if len(parts) > 1 and not all(unit for _, unit in parts):
        raise ValueError(f"a number in {text!r} has no unit; write it like 1m30s")
    return float(sum(float(number) * _SECONDS[unit] for number, unit in parts))


def parse_share(text: str) -> float:
    match = re.fullmatch(_NUMBER + r"\s*(%?)", text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a share; write it like 10% or 0.1")
    number = float(match[1])
    if match[2]:
        return number / 100
    if number > 1:
        raise ValueError(f"{text!r} is ambiguous; write {match[1]}% or {number * 100:g}%")
    return number


def format_size(size_bytes: float) -> str:
    for unit, name, digits in ((GIB, "GiB", 2), (MIB, "MiB", 1), (KIB, "KiB", 1)):
        if abs(size_bytes) >= unit:
            value = size_bytes / unit
            return f"{round(value, digits if abs(value) < 100 else 0):g} {name}"
    return f"{size_bytes:.0f} B"


def format_time(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{round(seconds, 1 if seconds < 10 else 0):g} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{round(seconds / 3600, 1):g} h"
