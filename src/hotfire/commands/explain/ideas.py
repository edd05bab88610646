"""What to try, from what the two versions say of themselves. Nothing here knows any engine's answer."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from hotfire.commands.explain.advised import MENTION, NUMBER, advised_flags
from hotfire.commands.explain.change import Change
from hotfire.commands.explain.help_text import Help, Option, changed_flags, is_negative, stem, successor
from hotfire.common.command_line import flag_name, flags_in, is_flag, values_by_name
from hotfire.common.redaction import MASK
from hotfire.matrix.cell import Cell
from hotfire.matrix.command import build_command
from hotfire.records.searches import differences_of

_ON, _OFF = ("true", "on", "enabled", "yes", "1"), ("false", "off", "disabled", "no", "none", "0")
# These change where it listens, what it serves or who may ask, or do something other than serve.
_OFF_LIMITS = re.compile(
    r"(^|-)(host|port|help|version|key|token|ssl|path|dir|file|url|repo|log|logs|remote|trust|tools"
    r"|mock|dummy|fake|dry-run|simulat\w+)(-|$)|(^|-)models?(-name|-id)?$"
)
_NO_SETTING = re.compile(r"(?i)download|internet|\b(and exit|show|print|list of)\b")
_ADVISES = re.compile(r"(?i)\b(add|use|pass|set|try|specify|disable|restore|revert|turn)\b")


@dataclass(frozen=True)
class Version:
    cell: Cell
    help: Help
    settings: Mapping[str, str]
    packages: Mapping[str, str]
    log: str

    @property
    def flags(self) -> dict[str, tuple[str, ...]]:
        """The flags that it is started with, each with its values."""
        words = build_command(self.cell).words
        if words and "python" in words[0].rpartition("/")[2]:
            # Python's own flags end at its script or module.
            words = list(itertools.dropwhile(is_flag, words[1:]))
        return {flag.spelling: flag.values for flag in flags_in(words)}


class Ideas:
    def __init__(self, good: Version, bad: Version, advice: str, evidence: str) -> None:
        self._good, self._bad = good, bad
        self._advice = advice
        self._evidence = evidence

    def groups(self) -> list[list[Change]]:
        """The likeliest first. The changes of a group can all be made at once."""
        rejected = self._rejected()
        kinds: list[Iterable[Change]] = [
            [self._renamed(flag) for flag in rejected],
            [Change(flag, remove=(flag,), why=f"no longer has {flag}") for flag in rejected],
            self._as_the_matrix_had_it(),
            self._settings_put_back(),
            self._hinted_in_the_log(),
            self._pins(),
            self._defaults_put_back(),
            self._settings_no_longer_shown(),
            self._new_features_off(),
            self._advised(),
            self._new_switches(),
        ]
        seen: set[Change] = set()
        groups: list[list[Change]] = []
        for kind in kinds:
            own: list[list[Change]] = []
            for change in (change for change in kind if change not in seen):
                seen.add(change)
                free = next((group for group in own if all(each.subject != change.subject for each in group)), None)
                if free is None:
                    own.append(free := [])
                free.append(change)
            groups += own
        return groups

    def successors(self) -> dict[str, str]:
        found = {flag: successor(flag, self._good.help, self._bad.help) for flag in self._rejected()}
        return {flag: option.name for flag, option in found.items() if option}

    def _rejected(self) -> list[str]:
        good, bad = self._good.help, self._bad.help
        named = re.findall(r"--?[\w-]+", self._evidence)
        return [
            flag
            for flag in self._bad.flags
            if not bad.get(flag) and (flag in named or (good.get(flag) and bad.options))
        ]

    def _renamed(self, flag: str) -> Change:
        option, values = successor(flag, self._good.help, self._bad.help), self._bad.flags[flag]
        if option is None:
            return Change(flag, remove=(flag,), why=f"no longer has {flag}")
        words = (option.name, *values) if values else _switch(option, flag, on=True)
        return Change(flag, words or (), remove=(flag,), why=f"has {option.name} in place of {flag}")

    def _set(self, option: Option | None, words: Sequence[str] | None, why: str) -> Iterator[Change]:
        """The change, if it is one and may be tried."""
        if (
            option
            and words
            and MASK not in words
            and option.allows(words[1:])
            and not _OFF_LIMITS.search(stem(option.name))
            and self._bad.flags.get(words[0]) != tuple(words[1:])
        ):
            yield Change(option.name, tuple(words), replaces=option.names, why=why)

    def _set_to(self, option: Option, name: str, value: str, why: str) -> Iterator[Change]:
        """`name` is the setting's or the flag's own, whose `value` may be a truth."""
        is_truth = value.lower() in (*_ON, *_OFF) and not (option.takes_value and value.isdecimal())
        if is_truth and (value.lower() != "none" or not option.takes_value):
            yield from self._set(option, _switch(option, name, on=value.lower() in _ON), why)
        elif option.takes_value and value != "none" and not value.startswith("["):
            yield from self._set(option, (option.name, value.removeprefix("torch.")), why)

    def _as_the_matrix_had_it(self) -> Iterator[Change]:
        """Where the two versions are given other flags or variables."""
        good, bad = self._good, self._bad
        for flag in {**good.flags, **bad.flags}:
            before, now = good.flags.get(flag), bad.flags.get(flag)
            if before is None and flag_name(flag) in values_by_name(bad.cell.settings.args):
                yield Change(flag, remove=(flag,), why=f"is given {flag}")
            elif before is not None and before != now and (bad.help.get(flag) or not bad.help.options):
                why = f"is not given {flag}" if now is None else f"is given {flag} {' '.join(now)}"
                yield from self._set(bad.help.get(flag) or Option((flag,)), (flag, *before), why)
        for each in differences_of(good.cell.settings.env, bad.cell.settings.env):
            # A variable that holds the version chooses the engine, and putting it back is staying on the old one.
            if not (good.cell.version in (each.good or "") and bad.cell.version in (each.bad or "")):
                is_new = each.good is None
                env = () if each.good is None else ((each.name, each.good),)
                yield Change(each.name, env=env, remove=(each.name,) * is_new, why=f"is given another {each.name}")

    def _options_for(self, setting: str) -> list[Option]:
        bad, known = self._bad.help, self._bad.cell.profile.settings.flags.get(setting)
        if known or not bad.options:
            flag = known or f"--{setting.replace('_', '-')}"
            is_switch = self._bad.settings.get(setting) in ("true", "false")
            return [bad.get(flag) or Option((flag, f"--no-{flag[2:]}") if is_switch else (flag,), not is_switch)]
        return bad.for_setting(setting)

    def _settings_put_back(self) -> Iterator[Change]:
        for each in differences_of(self._good.settings, self._bad.settings):
            if each.good is None or each.bad is None:
                continue
            why = f"changed {each.name} from {each.good} to {each.bad}"
            if each.name.isupper():
                yield Change(each.name, env=((each.name, each.good),), why=why)
            for option in () if each.name.isupper() else self._options_for(each.name):
                yield from self._set_to(option, each.name, each.good, why)

    def _settings_no_longer_shown(self) -> Iterator[Change]:
        """An engine such as vLLM logs some settings only when they are not at their defaults."""
        if not self._bad.settings:
            return
        for each in differences_of(self._good.settings, self._bad.settings):
            option = self._bad.help.get(f"--{each.name.replace('_', '-')}")
            if option and each.good and each.bad is None and not _is_default(option, each.good):
                yield from self._set_to(option, each.name, each.good, f"no longer sets {each.name} to {each.good}")

    def _hinted_in_the_log(self) -> Iterator[Change]:
        """Flags and variables that only the bad version's log tells its reader to use."""
        for line in dict.fromkeys(
            line for line in self._bad.log.splitlines() if len(line) < 500 and _ADVISES.search(line)
        ):
            for name, value in (each for each in MENTION.findall(line) if each[0] not in self._good.log):
                why, option = f"has a new behaviour that its log ties to {name}", self._bad.help.get(name)
                if (
                    not name.startswith("-")
                    and f"{name}={value}" in line
                    and value
                    and not _OFF_LIMITS.search(stem(name))
                ):
                    yield Change(name, env=((name, value),), why=why)
                elif option and (value or not option.takes_value):
                    yield from self._set(option, (name, value) if option.takes_value else (name,), why)

    def _pins(self) -> Iterator[Change]:
        settings, profile = self._bad.cell.settings, self._bad.cell.profile
        listed = [
            canonicalize_name(found[0])
            for each in settings.pip
            if (found := re.match(r"[A-Za-z]\w*([.-][A-Za-z]\w*)*", each.rpartition("/")[2]))
        ]
        # Pinning the engine itself is staying on the old version.
        engine = {*profile.packages[:1], *(() if settings.image else listed[:1])}
        for each in differences_of(self._good.packages, self._bad.packages) if settings.pip or settings.image else ():
            if each.good and each.bad and each.name not in engine:
                why = f"brought {each.name} {each.bad} in place of {each.good}"
                yield Change(each.name, pip=(f"{each.name}=={each.good.partition('+')[0]}",), why=why)

    def _defaults_put_back(self) -> Iterator[Change]:
        for each in changed_flags(self._good.help, self._bad.help):
            option = self._bad.help.get(each.name)
            if option and each.good and each.bad and self._bad.flags.keys().isdisjoint(option.names):
                why = f"changed the default of {each.name} from {each.good} to {each.bad}"
                yield from self._set_to(option, each.name, each.good, why)
        for each in differences_of(self._good.help.variables, self._bad.help.variables):
            if each.good and each.bad and not _OFF_LIMITS.search(stem(each.name)):
                why = f"changed the default of {each.name} from {each.good} to {each.bad}"
                yield Change(each.name, env=((each.name, each.good),), why=why)

    def _new_options(self) -> Iterator[Option]:
        new = (
            self._bad.help.get(each.name)
            for each in changed_flags(self._good.help, self._bad.help)
            if each.good is None
        )
        return (option for option in new if option and not _NO_SETTING.search(option.text))

    def _new_features_off(self) -> Iterator[Change]:
        for option in self._new_options():
            for words in _ways_to_turn_off(option):
                yield from self._set(option, words, f"has the new {option.name}")
        for each in differences_of(self._good.settings, self._bad.settings):
            for option in self._options_for(each.name) if each.good is None and each.bad == "true" else ():
                yield from self._set_to(option, each.name, "false", f"has the new {each.name}")

    def _new_switches(self) -> Iterator[Change]:
        for option in (option for option in self._new_options() if not option.takes_value):
            yield from self._set(option, (option.name,), f"has the new {option.name}")

    def _advised(self) -> Iterator[Change]:
        for advised in advised_flags(self._advice):
            if (option := self._bad.help.get(advised.name)) is None:
                continue
            if not option.takes_value:
                yield from self._set(option, (advised.name,), "")
                continue
            for value in advised.values_to_try(self._value_of(option)):
                yield from self._set(option, (option.name, value), "")

    def _value_of(self, option: Option) -> str:
        given = (values[0] for name in option.names if (values := self._bad.flags.get(name)))
        told = (
            value
            for name, value in self._bad.settings.items()
            if stem(name) == stem(option.name) or self._bad.cell.profile.settings.flags.get(name) in option.names
        )
        return next(given, None) or next(told, None) or option.default or ""


def _is_default(option: Option, value: str) -> bool:
    default = (option.default or "none").lower()
    return value.lower() == default or {value.lower(), default} <= set(_OFF)


def _ways_to_turn_off(option: Option) -> list[tuple[str, ...] | None]:
    default = (option.default or "").lower()
    if not option.takes_value or (default in _ON and not default.isdecimal()):
        return [_switch(option, stem(option.name), on=False)]
    if default in _OFF:
        return []
    if said := re.search(r"(-?\d+) *(?:-|=|to|turns it|means)? *(?:disable|off)", option.text):
        return [(option.name, said[1])]
    others = sorted(
        (each for each in option.choices if each.lower() != default), key=lambda each: each.lower() not in _OFF
    )
    return [(option.name, value) for value in others[:3] or ["0"] * bool(NUMBER.fullmatch(default))]


def _switch(option: Option, name: str, *, on: bool) -> tuple[str, ...] | None:
    """The words that make `name` true or false, if the option has any."""
    is_wanted = on != is_negative(name)
    if option.takes_value:
        spellings = _ON if is_wanted != is_negative(option.name) else _OFF
        usual = spellings[_ON.index(default)] if (default := (option.default or "").lower()) in _ON else spellings[0]
        return option.name, next((each for each in option.choices if each.lower() in spellings), usual)
    longest_first = sorted(option.names, key=len, reverse=True)
    # Of --no-disable-x, two negatives make it positive.
    fitting = (
        each
        for each in longest_first
        if each.startswith("--") and len(re.findall(r"\b(no|disable|without)-", each)) % 2 != is_wanted
    )
    if flag := next(fitting, None):
        return (flag,)
    # As Go's flags take it.
    return (f"{option.name}=false",) if option.default == "true" and is_wanted == is_negative(option.name) else None
