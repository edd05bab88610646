"""The settings that an engine says it runs with, less what differs from launch to launch or is nobody's business."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from hotfire.common.files import fingerprint
from hotfire.common.text import printable

_MOST_SETTINGS = 2000
_LONGEST_VALUE = 80
_LONGEST_TEXT = 64_000
_PAIR = re.compile(
    r"""(?<![\w.-])['"]?(?P<name>[A-Za-z][\w.-]{0,80})['"]?
        (?: [ ]*=[ ]* | :[ ](?![A-Z_]+:)(?=[^\n]{1,200}?(?:[,}]|$)) | (?<=[A-Z]{2}):(?=\S) )
        (?:Some\(\s*|<[\w.]+:[ ])?
        (?P<value> '[^'\n]*' | "(?!map\[)[^"\n]*" | \[[^][(){}=:\n]*] | [^\s,;(){}\[\]<>'"=]+ )
        (?![^\s,;)}\]>"] | [ ]*=)""",
    re.VERBOSE | re.MULTILINE,
)
_NOISY_NAME = re.compile(
    r"(?i)(^|[._-])(host(name)?|ports?|p?id|ids|uuid|path|dir|folder|file|url|addr(ess)?|proxy|origins|seed|sha|hash|commit"
    r"|label|version|build(_info)?|(up)?time|timestamp|created|started|(log(ging)?|verbosity)[._-]?level|source|msg|message"
    r"|alias|name|model|models|tag|tokenizer|template|revision|devices"
    r"|(is|supports)_\w+|total_slots|n_seq_max|n_ctx_(per_)?seq|marker)$|^level$"
)
_SECRET_NAME = re.compile(
    r"(?i)(keys?|token|secret|pass(word|wd|phrase)?|pwd|dsn|auth(orization)?|credentials?|cookie|jwt|signature|salt)$"
)
_NO_SECRET = re.compile(r"true|false|-?\d{1,5}")
_NOISY_VALUE = re.compile(r"[/=@]|^0x|\d+\.\d+\.\d+\.\d+|\d\d:\d\d|[0-9a-f]{16}|\*\*\*")


def read_settings(log: bytes, patterns: Sequence[str], answers: Iterable[object] = ()) -> dict[str, str]:
    """From a start-up log, and from the JSON of the engine's info routes. Where both have one, the log's stands."""
    pairs = [pair for answer in answers for pair in _in_json(answer, "")]
    for pattern in patterns:
        for found in re.finditer(pattern.encode(), log):
            named = [(name, _text(value)) for name, value in found.groupdict().items() if value]
            pairs += named or ((pair["name"], pair["value"]) for pair in _PAIR.finditer(_text(found[0])))
    # A template is too long to show, and a change of it explains changed answers.
    templates = [text for name, text in pairs if name == "chat_template" and "{%" in text]
    settings = {"chat_template_digest": fingerprint(templates[-1])[:8]} if templates else {}
    for name, text in pairs:
        value = _plain(text)
        is_noise = _NOISY_NAME.search(name) or _NOISY_VALUE.search(value) or len(value) > _LONGEST_VALUE
        is_secret = _SECRET_NAME.search(name) and not _NO_SECRET.fullmatch(value)
        if not (is_noise or is_secret) and (name in settings or len(settings) < _MOST_SETTINGS):
            settings[name] = value
    return settings


def _text(data: bytes) -> str:
    return printable(data[:_LONGEST_TEXT].decode(errors="replace"))


def _in_json(value: Any, name: str, depth: int = 0) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and depth < 4:
        for key, child in value.items():
            yield from _in_json(child, printable(key)[:80], depth + 1)
    elif name and not isinstance(value, dict):
        yield name, printable(value) if isinstance(value, str) else json.dumps(value)


def _plain(value: str) -> str:
    """One spelling for Python's, Rust's and JSON's."""
    value = value.strip("'\"")
    if re.fullmatch(r"-?\d{1,15}\.\d+", value):
        return f"{float(value):.6g}" if float(value) % 1 else str(int(float(value)))
    return {"true": "true", "false": "false", "none": "none", "null": "none"}.get(value.lower(), value)
