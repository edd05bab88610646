"""Finds the secrets that a name gives away: a flag's, a variable's, a header's or a key's in JSON."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile

from hotfire.common.command_line import flags_in
from hotfire.common.shell_words import split_words

_SECRET_NAME = re.compile(
    r"(^|[-_])(token|secret|password|passwd|credentials?|(api|access|secret|private|license)[-_]?keys?)$|(^|-)(authorization|cookie)$"
    r"|(?-i:_(PASS|PWD|DSN|PAT|WEBHOOK(_URL)?)$|PASS(WORD|PHRASE)$|(^|_)SECRET_KEY_)",
    re.I,
)
# Flags that name a vocabulary token or count tokens, such as --eos-token.
_MODEL_TOKEN = re.compile(r"(^|[-_])(bos|eos|pad|unk|stop|start|end|image|per|max|min)[-_]token$", re.I)
# Such a variable may as well name a cache or a mode, so only a long value counts.
_PERHAPS_SECRET_NAME = re.compile(r"[A-Z0-9_]+_KEY|([A-Z0-9_]+_)?AUTH")
_SHORTEST_PERHAPS_SECRET = 12
_IN_JSON = re.compile(r'"([\w.-]{1,100})"\s*:\s*"([^"]+)"')
_IN_QUERY = re.compile(r"[?&]([\w.-]{1,100})=([^&#\s'\"]+)")
_SIGNED = re.compile(r"(^|[-_])(sig|signature|key|jwt)$", re.I)
_BEARER = re.compile(r"\bBearer +([\w.~+/=-]+)")
_HEADER = re.compile(r"(?<![\w/-])(?=([A-Za-z][\w-]{0,100})[:=] *([^'\"\n]+))")
_SPACE = re.compile(r"\s")
_LOOSE_WORD = re.compile(r"(?<!\w)'([^']*)'|\"([^\"]*)\"|(\S+)")
_LIST_IN_JSON = re.compile(r'"([\w.-]{1,100})"\s*:\s*\[([^]]*)]')
_LIST_OF_KEYS = re.compile(r"--api[-_]keys?(=.*)?")


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _MODEL_TOKEN.search(name)


def secret_values(named: Iterable[tuple[str, str]]) -> Iterator[str]:
    for name, value in named:
        perhaps = len(value) >= _SHORTEST_PERHAPS_SECRET and _PERHAPS_SECRET_NAME.fullmatch(name)
        # As in <|im_end|>, which is a model's.
        if (perhaps or is_secret_name(name)) and not re.fullmatch(r"<.*>", value):
            yield value


def _listed_keys(words: Sequence[str]) -> Iterator[str]:
    """Each key of a flag that takes several, as in `--api-key A B` or `--api-key A,B`."""
    for place, word in enumerate(words):
        if _LIST_OF_KEYS.fullmatch(word):
            values = takewhile(lambda value: not re.match(r"[-&|;<>{]", value), words[place + 1 :])
            yield from (key for value in (word.split("=", 1)[1:] or values) for key in (value, *value.split(",")))


def inner_words(words: Iterable[str], depth: int = 3) -> list[str]:
    """The words of a command, with those of any script in it, such as follows `sh -c`, in place of the script."""
    found = []
    for text in words:
        try:
            parts = [part.rstrip(";") for part in split_words(text)] if _SPACE.search(text) else [text]
        # A lone quote, as in a comment.
        except ValueError:
            parts = ["".join(match) for match in _LOOSE_WORD.findall(text)]
        for part in parts:
            found += inner_words([part], depth - 1) if depth and part != text and " -" in part else [part]
    return found


def _named_in(text: str) -> Iterator[tuple[str, str]]:
    """Each name and value in a text that is JSON, a header or a list of headers."""
    yield from _IN_JSON.findall(text)
    for name, items in _LIST_IN_JSON.findall(text):
        yield from ((name, item) for item in re.findall(r'"([^"]+)"', items))
    for name, value in _HEADER.findall(text):
        first, *rest = value.partition(",")[0].split() or [""]
        if name.lower() == "cookie":
            yield from ((name, cookie) for cookie in re.findall(r"=([^;\s]+)", value))
        # Its first word is a scheme, such as Basic.
        has_scheme = rest and (name.lower().endswith("authorization") or first.lower() == "bearer")
        yield name, rest[0] if has_scheme else first.partition("&")[0].rstrip(";")


def secrets_in(words: Sequence[str], env: Mapping[str, str]) -> Iterator[str]:
    """What a command and its environment name as a key, a token or a password.

    That is also inside `sh -c`, after `env`, in a URL's query, in JSON, in a header, and after `Bearer`.
    """
    texts = (*words, *env.values())
    inner = inner_words(texts)
    assigned = (word.partition("=")[::2] for word in (*words, *inner) if "=" in word)
    pairs = (pair for text in texts for pair in _named_in(text))
    flags = ((flag.spelling, flag.value) for flag in (*flags_in(words), *flags_in(inner)))
    named = (*flags, *assigned, *env.items(), *pairs)
    yield from (value.strip("'\"") for value in secret_values(named))
    yield from (*_listed_keys(words), *_listed_keys(inner))
    for text in texts:
        yield from (value for name, value in _IN_QUERY.findall(text) if is_secret_name(name) or _SIGNED.search(name))
        yield from _BEARER.findall(text)
