"""An engine's flags, from its --help as argparse, clap, click, Typer, Go and llama.cpp print it."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from hotfire.common.command_line import flags_in
from hotfire.common.text import excerpt, printable
from hotfire.records.searches import Difference

_FLAG = r"--?[A-Za-z][\w.-]*"
_ENTRY = re.compile(rf"(?m)^ {{0,8}}(?={_FLAG})")
_HEAD = re.compile(rf"(?:{_FLAG}(?:[ =](?!-)\S+)*?(?:, *| +/ +| (?=-)|(?= {{2}}|\t|\n|$)))+")
_DEFAULT = re.compile(r"(?i)\bdefaults?(?: value)?(?: is| to|:|=|(?<=\(default)) *['\"`]?([^\s,;)\]'\"`]+)")
_CHOICES = re.compile(r"\{([\w.,-]+)}|[\[<]([\w.-]+(?:\|[\w.-]+)+)[]>]|possible values: ([^]]+)]")
# As vLLM's "{a,b} or name registered in --plugin".
_OPEN_CHOICES = re.compile(r"\{[\w.,-]+} or name .*")
_LONGEST_HEAD = 1500
_BOXED = re.compile(r"(?m)^│[ *]+(-\S+(?: +-\S+)*)( +(?:[A-Z]{3,}|\[\S+\|\S+]))?")
_VARIABLE = re.compile(r"(?m)^ {0,8}([A-Z][A-Z0-9]*_[A-Z0-9_]+)(?: {2}|\t)(.*)")
_LINK = re.compile(r" *\[\([^]]*\)]\(http[^)]*\)")
_POLARITY = re.compile(r"^-+((no|disable|enable|use|with|without)-)*")
_LEAST_LIKENESS = 0.55


@dataclass(frozen=True)
class Option:
    # All its spellings, with those that turn it off.
    names: tuple[str, ...]
    takes_value: bool = True
    default: str | None = None
    choices: tuple[str, ...] = ()
    variable: str | None = None
    text: str = ""

    @property
    def name(self) -> str:
        return next((name for name in self.names if name.startswith("--")), self.names[0])

    def allows(self, values: Iterable[str]) -> bool:
        """False for a value outside the choices that it lists. A start with one would only be refused."""
        choices = {choice.lower() for choice in self.choices}
        return not choices or all(value.lower() in choices for value in values)


def stem(name: str) -> str:
    """A flag or a setting without its dashes, and without the words that turn it on or off."""
    return _POLARITY.sub("", "-" + name.lower().replace("_", "-"))


def is_negative(name: str) -> bool:
    return bool(re.match(r"-*(no|disable|without)[-_]", name.lower()))


class Help:
    def __init__(self, text: str = "") -> None:
        text = _out_of_boxes(printable(text))
        self.options = [option for entry in _ENTRY.split(text)[1:] if (option := _option(entry))]
        # The default of each variable that it lists.
        self.variables = {name: found[1] for name, told in _VARIABLE.findall(text) if (found := _DEFAULT.search(told))}
        self._by_name = {name.replace("_", "-"): option for option in self.options for name in option.names}

    def get(self, flag: str) -> Option | None:
        return self._by_name.get(flag.replace("_", "-"))

    def meanings(self, args: Sequence[str]) -> dict[str, str]:
        """What it says of each flag among these, for a user who has to justify the flag in a review."""
        meanings = {}
        for flag in (each.spelling for each in flags_in(args)):
            if (option := self.get(flag)) and option.text:
                is_spelled_out = flag.startswith("--") or flag == option.name
                meanings[flag if is_spelled_out else f"{flag} ({option.name})"] = excerpt(
                    _LINK.sub("", option.text), 160
                )
        return meanings

    def counterpart(self, option: Option) -> Option | None:
        """Another version's option, as this one has it."""
        return next(filter(None, map(self.get, sorted(option.names, key=len, reverse=True))), None)

    def for_setting(self, name: str) -> list[Option]:
        """The options that are named after a setting: its own, and any that turns it off."""
        wanted = _words(name)
        exact = [each for each in self.options if any(stem(name) == stem(flag) for flag in each.names)]
        alike = [each for each in self.options if any(wanted == _words(flag) for flag in each.names)]
        wider = [
            each
            for each in self.options
            if wanted and (wanted < _words(each.name) or wanted < _words(each.variable or ""))
        ]
        told = [each for each in self.options if wanted and wanted <= _words(each.text.partition(". ")[0][:80])]
        return exact or alike or (wider if len(wider) == 1 else []) or (told if len(told) == 1 else [])


def _out_of_boxes(text: str) -> str:
    def entry(found: re.Match[str]) -> str:
        return f"{', '.join(found[1].split())} {(found[2] or '').strip()}".rstrip() + "  "

    return _BOXED.sub(entry, text).replace("│", " ")


def _words(name: str) -> set[str]:
    words = {word.removesuffix("s") for word in re.findall(r"[a-z0-9]+", stem(name))}
    return words - {"n", "num", "total", "enabled", "size", "count"}


def _option(entry: str) -> Option | None:
    entry = _OPEN_CHOICES.sub("NAME", entry, count=1)
    if (head := _HEAD.match(entry[:_LONGEST_HEAD])) is None:
        return None
    names = re.findall(rf"(?<!\S){_FLAG}", head[0].replace(",-", ", -"))
    # A paragraph at the margin is the next section's title.
    text = " ".join(re.split(r"\n\n(?=\S)", entry[head.end() :])[0].split())
    default, listed, variable = (
        _DEFAULT.search(text),
        _CHOICES.search(f"{head[0]} {text}"),
        re.search(r"env: (\w+)", text),
    )
    choices = re.split(r"[,|] *", next(filter(None, listed.groups()))) if listed else ()
    takes_value = bool(re.sub(rf"(?<![^\s,]){_FLAG}|[\s,/]", "", head[0]))
    value = default[1].rstrip(".") if default else None
    return Option(tuple(dict.fromkeys(names)), takes_value, value, tuple(choices), variable and variable[1], text)


def changed_flags(good: Help, bad: Help) -> Iterator[Difference]:
    """The flags that changed their default, came or went. A flag with no default has an empty one."""
    if not (good.options and bad.options):
        return
    pairs = [(good.counterpart(option), option) for option in bad.options]
    yield from (
        Difference(new.name, old.default, new.default)
        for old, new in pairs
        if old and old.default and new.default and old.default != new.default
    )
    yield from (Difference(new.name, None, new.default or "") for old, new in pairs if old is None)
    yield from (Difference(old.name, old.default or "", None) for old in good.options if not bad.counterpart(old))


def successor(flag: str, good: Help, bad: Help) -> Option | None:
    """The option that most likely took the place of a flag that is gone."""
    old = good.get(flag) or Option((flag,))
    new: Iterable[Option] = [each for each in bad.options if not good.counterpart(each)] or bad.options

    def likeness(option: Option) -> float:
        is_named = (
            flag in option.text or option.name in old.text or bool(old.variable and old.variable == option.variable)
        )
        by_name = difflib.SequenceMatcher(None, stem(flag), stem(option.name)).ratio()
        by_text = difflib.SequenceMatcher(None, old.text.split(), option.text.split()).ratio() if old.text else 0
        return is_named + max(by_name, by_text) + min(by_name, by_text) / 10

    best = bad.counterpart(old) or max(new, key=likeness, default=None)
    return best if best and (bad.counterpart(old) or likeness(best) >= _LEAST_LIKENESS) else None
