"""Masks secrets in text, and in the types that are stored."""

import json
import os
import re
import threading
from collections.abc import Iterable, Iterator, Set
from enum import Enum
from typing import Any
from urllib.parse import quote, unquote

import msgspec
from msgspec.structs import replace

from hotfire.common.redaction.names import is_secret_name, secret_values
from hotfire.common.shipped_checks import CHECKS
from hotfire.common.vocabulary import Cause, Phase, Step, Verdict

MASK = "***"
_MASK = MASK.encode()
# A shorter value, such as "1" or "none", would mask unrelated text. It is masked where its name stands before it.
_SHORTEST_SECRET = 6
_OUR_WORDS = {"hotfire", "default", "ollama", "openai", *CHECKS, *Cause, *Phase, *Step, *Verdict}
# It stands where Kubernetes puts a secret, and a reproduction's pod needs it.
_REFERENCE = re.compile(r"\$\([A-Z][A-Z0-9_]*\)")
# A secret like this may stand in a name or an answer by chance.
_WORD = re.compile(rb"[A-Za-z_]{1,20}")
# The fields that are looked up, parsed or compared, and that no engine writes a secret into. Masking a word there
# could change a verdict.
_IDENTIFYING = {
    *("id", "matrix", "version", "model", "row_model", "workload", "baseline", "baseline_id", "cell", "good", "bad"),
    *("name", "check", "checks", "own_checks", "shipped_checks", "fail_on", "parts", "kind", "outcome", "cpu"),
    *("folder", "file", "files", "log", "record", "prompts", "own_volumes", "secret_names"),
    *("weights", "basis", "endpoint", "prefix"),
    *("question", "probe", "route", "finish", "fields", "metric_families", "features", "untried", "skip"),
    *("pointless", "untested_probes"),
    *("step", "ingredients", "harm", "elsewhere", "failed_steps", "held_steps", "needed_steps"),
    *("text", "reasoning", "top", "input"),
}
_FINGERPRINTS = {"key", "baseline_key", "run", "source_id", "prompts_id", "asked", "salt", "uuid", "started_at"}
# An engine's switch, such as skip_special_token, is compared between versions.
_NO_SECRETS = ("", "true", "false")
# The keys that hold what a user wrote. Elsewhere, a `token` is a model's.
_SETTINGS = ("body", "common_fields", "env", "params")

_SHAPES = (
    rb"hf_[A-Za-z0-9]{30,}",
    rb"\b(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|(?:glpat|nvapi|sk)-(?=[\w-]*[A-Z])[\w-]{20,})",
    rb"(?:(?<=uthorization: Basic )|(?<=uthorization: Bearer ))[\w.~+/=-]{6,}",
    rb"(?<=://)(?:[^/\s:@]{0,200}:(?!\d{1,5}/)(?:(?!://)[^\s'\"]){1,400}|[\w.~%-]{6,400})(?=@)",
)
# Looking for these first spares most of a log the slower search for the shapes.
_STARTS_OF_SHAPES = (
    b"hf_",
    *(b"gh%c_" % kind for kind in b"pousr"),
    b"github_pat_",
    b"glpat-",
    b"nvapi-",
    b"sk-",
    b"uthorization: B",
    b"@",
)
_CUTS = (b"...", b"'", b'"')
_learning = threading.Lock()


def _may_be_secret(value: str) -> bool:
    return bool(value) and not _REFERENCE.fullmatch(value)


def _pieces(secret: str) -> Iterator[str]:
    """A secret's lines, so that a log keeps its own, and the password of a URL, which is also printed alone."""
    yield from (line.strip() for line in secret.splitlines())
    if password := re.search(r"://[^/:@]*:(.+)@", secret):
        yield from (password[1], unquote(password[1]))


def _spellings(secret: str) -> tuple[str, ...]:
    """A secret as it is, and as it stands in a URL, in JSON, in Python and inside a shell's single quotes."""
    in_a_url = quote(secret, safe="", errors="replace")
    return secret, in_a_url, json.dumps(secret)[1:-1], repr(secret)[1:-1], secret.replace("'", "'\"'\"'")


class Redactor:
    def __init__(
        self, secrets: Iterable[str] = (), public: Set[str] = frozenset(), named: Iterable[tuple[str, str]] = ()
    ) -> None:
        """Masks these secrets, and those that the environment names as such.

        No part of a `public` name is a secret, even if a variable holds it, as in OPENAI_API_KEY=ollama.
        `named` are variables whose values are masked beside their names, however short or common they are.
        """
        self._shown = "\n".join(public)
        self._shapes = re.compile(b"|".join(_SHAPES))
        self._literals: list[bytes] = []
        self._named: set[tuple[str, str]] = set()
        self.learn((*secrets, *secret_values(os.environ.items())), named)

    def learn(self, secrets: Iterable[str], named: Iterable[tuple[str, str]] = ()) -> None:
        """Masks these too from now on. A cluster's secrets are known only once a pod has them."""
        spellings = {
            spelling.encode(errors="replace")
            for piece in {piece for secret in secrets if _may_be_secret(secret) for piece in _pieces(secret)}
            if len(piece) >= _SHORTEST_SECRET and piece not in self._shown and piece not in _OUR_WORDS
            for spelling in _spellings(piece)
        }
        with _learning:
            self._literals = sorted(spellings.union(self._literals), key=len, reverse=True)
            self._unmistakable = [literal for literal in self._literals if not _WORD.fullmatch(literal)]
            self._named = self._named | {(name, value) for name, value in named if _may_be_secret(value)}
            self._assignments = [
                (name.encode(errors="replace"), _assignment(name, value)) for name, value in sorted(self._named)
            ]

    def data(self, data: bytes) -> bytes:
        """Masks whole secrets. The number of lines stays."""
        for name, assignment in self._assignments:
            if name in data:
                data = assignment.sub(rb"\g<1>" + _MASK, data)
        return self._without(data, self._literals)

    def _without(self, data: bytes, literals: Iterable[bytes]) -> bytes:
        for literal in literals:
            data = data.replace(literal, _MASK)
        if any(start in data for start in _STARTS_OF_SHAPES):
            data = self._shapes.sub(_MASK, data)
        return data

    def text(self, text: str) -> str:
        """Also masks what an excerpt has left of a secret that it cut in two."""
        data = self.data(text.encode(errors="replace"))
        for literal in self._unmistakable:
            if literal[:_SHORTEST_SECRET] in data:
                data = _without_beginning(data, literal)
            if literal[-_SHORTEST_SECRET:] in data:
                data = _without_end(data, literal)
        return data.decode(errors="replace")

    def json(self, value: Any) -> bytes:
        return msgspec.json.encode(self._walk(value))

    def _walk(self, value: Any, in_settings: bool = False, *, identifies: bool = False) -> Any:
        """A copy with its texts masked. One that `identifies` something keeps the words that may be chance."""
        if isinstance(value, Enum) or not value:
            return value
        if isinstance(value, str):
            if identifies:
                return self._without(value.encode(errors="replace"), self._unmistakable).decode(errors="replace")
            return self.text(value)
        if isinstance(value, msgspec.Struct):
            return replace(value, **{name: self._field(name, getattr(value, name)) for name in value.__struct_fields__})
        if isinstance(value, dict):
            return {key: self._entry(key, item, in_settings, identifies) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [
                MASK if self._follows_its_flag(before, item) else self._walk(item, in_settings, identifies=identifies)
                for before, item in zip([None, *value], value, strict=False)
            ]
        return value

    def _follows_its_flag(self, before: object, word: object) -> bool:
        return isinstance(before, str) and isinstance(word, str) and (before, word) in self._named

    def _field(self, name: str, value: Any) -> Any:
        if name == "secrets":
            return dict.fromkeys(value, MASK)
        # Any of its fields may hold a secret, and none is needed to judge a record.
        if name == "pod_template":
            return None
        if name in _FINGERPRINTS:
            return value
        return self._walk(value, name in _SETTINGS, identifies=name in _IDENTIFYING)

    def _entry(self, key: Any, item: Any, in_settings: bool, identifies: bool) -> Any:
        if isinstance(key, str) and isinstance(item, str) and item not in _NO_SECRETS and not identifies:
            is_named_so = is_secret_name(key) and (in_settings or key != "token")
            if is_named_so or (key, item) in self._named:
                return MASK
        return self._walk(item, in_settings or key in _SETTINGS, identifies=identifies)


def _assignment(name: str, value: str) -> re.Pattern[bytes]:
    """Matches the value where it follows its name, as in a shell, in JSON or in Go. The first group is the rest."""
    between = r"""(?:=|['"]?,? ['"]?)""" if name.startswith("-") else r"""['"]? ?[=:] ?['"]?"""
    pattern = rf"((?<![\w-]){re.escape(name)}{between}){re.escape(value.splitlines()[0])}(?!\w)"
    return re.compile(pattern.encode(errors="replace"))


def _without_beginning(data: bytes, secret: bytes) -> bytes:
    for length in range(min(len(secret) - 1, len(data)), _SHORTEST_SECRET - 1, -1):
        for cut in _CUTS:
            data = data.replace(secret[:length] + cut, _MASK + cut)
        if data.endswith(secret[:length]):
            return data[:-length] + _MASK
    return data


def _without_end(data: bytes, secret: bytes) -> bytes:
    for length in range(min(len(secret) - 1, len(data)), _SHORTEST_SECRET - 1, -1):
        data = data.replace(b"..." + secret[-length:], b"..." + _MASK)
    return data
