"""A container that starts through a script or a launcher of its own. It is run as it is, and only read."""

import re
from dataclasses import dataclass

from hotfire.common.command_line import CommandLine, is_flag, values_by_name
from hotfire.deployment.container import Container, Need
from hotfire.deployment.engine import Habits, launch_in, split_image, split_launcher
from hotfire.deployment.gaps import GAP, as_the_shell_sees, has_gap, is_unset_extra
from hotfire.deployment.inside import Inside, look_inside
from hotfire.deployment.shell.wrappers import OWN_PROGRAM, SHELL, inline_script, program_of
from hotfire.deployment.tree import Tree
from hotfire.engines.profile import Profile

_TRIAL_FLAG = "--does-this-reach-the-engine"
_EVERY_ADDRESS = re.compile(r"(https?://)?(0\.0\.0\.0|\[?::]?|)(:\d+)?")
_ONLY_SETS_UP = ("echo", "printf")


@dataclass(frozen=True)
class OwnStart:
    words: list[str]
    # Flags that follow those words reach the engine.
    takes_flags: bool
    # hotfire has found the engine's own command in them.
    is_seen: bool
    port: int
    # What the engine is started with, as far as hotfire sees.
    flags: CommandLine
    # Those that have to be added so that hotfire can reach it.
    added: list[str]

    def settings(self, profile: Profile) -> dict[str, str]:
        """By flag, what tells hotfire how to talk to it: its limits and its key."""
        given = values_by_name(self.flags.words)
        given |= {name: self.flags.env[name] for name in profile.api_key_from if name in self.flags.env}
        address = (*address_names(profile, "{host}"), *address_names(profile, "{port}"))
        return {name: value for name, value in given.items() if name not in address and not has_gap(value)}


def address_names(profile: Profile, placeholder: str) -> list[str]:
    """The flags and variables that give the engine its `{host}` or its `{port}`."""
    flags = [name for names, value in profile.flags.items() if value == (placeholder,) for name in names.split()]
    return flags + [name for name, value in profile.env.items() if placeholder in value]


def unwrap_one_command(container: Container, inside: Inside) -> bool:
    """Puts the engine's command in place of a `sh -c` that does nothing else, and says whether it did."""
    commands = [each for each in inside.commands if each.words[0] not in _ONLY_SETS_UP]
    is_alone = len(commands) == 1 and inside.launches == commands and not inside.not_set and not inside.files
    if inline_script(container.words) is None or not is_alone:
        return False
    (command,) = commands
    own = container.whole_env
    exported = {name: value for name, value in command.exported.items() if own.get(name) != value}
    is_computed = any(gap[1] for text in (*command.words, *exported.values()) for gap in GAP.finditer(text))
    writes_a_file = re.search(r">(?!&|\s*/dev/)", " ".join(container.words).partition(command.words[0])[0])
    if is_computed or writes_a_file or {*command.wrapper} - {"exec"}:
        return False
    container.entrypoint = None if container.entrypoint is None else []
    container.command = command.words
    container.env |= exported
    if command.folder != (container.workdir or container.image_workdir):
        container.workdir = command.folder
    return True


def starts_its_own_way(container: Container, habits: Habits) -> bool:
    """Whether something other than the engine's launcher, or the image's entrypoint, takes its flags."""
    words = container.words
    if not words:
        is_official = habits.official and re.search(habits.official, split_image(container.image or "")[0])
        names_a_model = CommandLine((), container.env).get([*habits.model, *habits.hub_model])
        return bool(habits.official) and not (is_official or names_a_model)
    if SHELL.fullmatch(words[0]) or (words[0].endswith(".sh") and not launch_in(words)):
        return True
    if not habits.launcher or launch_in(words) or split_launcher(words, habits):
        return False
    is_a_program = OWN_PROGRAM.fullmatch(program_of(words))
    is_for_the_image = is_flag(words[0]) or words[0] == "serve" or (habits.positional and not is_a_program)
    return bool(container.entrypoint) or not is_for_the_image


def own_start(container: Container, inside: Inside, profile: Profile, habits: Habits, tree: Tree) -> OwnStart:
    """Raises `ValueError` if hotfire could not reach the engine."""
    words, env = container.words, container.whole_env
    launch = next(iter(inside.launches), None)
    if launch and (found := launch_in(launch.words)):
        seen = [word for word in launch.words[found.length :] if not is_unset_extra(word)]
        flags = CommandLine(seen, env | launch.exported)
        _forget_what_differs(flags, inside)
        words = _passing_flags_on(words, launch.end) if len(inside.launches) == 1 else words
        tried = look_inside(container, tree, [*words, _TRIAL_FLAG]).launches
        reached = [[*each.words, _TRIAL_FLAG] for each in inside.launches]
        takes_flags = [each.words for each in tried] == reached
    else:
        last = inside.commands[-1].words if inside.commands else words
        first_flag = next((at for at, word in enumerate(last) if word.startswith("--")), len(last))
        flags = CommandLine(last[first_flag:], env)
        takes_flags = last == words and bool(flags.words or not habits.launcher) and inline_script(words) is None

    port = _port_of(container, flags, profile, is_seen=launch is not None)
    host_names = address_names(profile, "{host}")
    host, added = flags.get(host_names), []
    is_closed = host is not None and not _EVERY_ADDRESS.fullmatch(host) and "HOST" not in host_names[0]
    if launch and takes_flags and is_flag("".join(host_names[:1])) and (is_closed or host is None):
        added = [] if host is None and profile.name in ("vllm", "tgi", "lmdeploy") else [host_names[0], "0.0.0.0"]
    elif is_closed and container.port not in (None, port):
        # Something in the container stands in front of it.
        port = int(container.port or port)
    elif is_closed and not has_gap(str(host)):
        raise ValueError(f"its script makes the engine listen on {host} alone; have it take that from a variable")
    if gap := GAP.search(flags.get(profile.api_key_from) or ""):
        if gap[1]:
            text = f"the API key, which its script makes up: set {gap[2]} under env"
            container.needs.append(Need("variable", gap[2], text))
        flags.replace(profile.api_key_from, as_the_shell_sees(flags.get(profile.api_key_from) or ""))
    for name in (
        sorted(inside.not_set & {gap[2] for word in launch.words for gap in GAP.finditer(word) if not gap[1]})
        if launch
        else ()
    ):
        container.needs.append(Need("optional_env", name, f"{name}, which its script reads: set it under env"))
    if launch is None:
        container.may_need(f"a look at {container.name}: hotfire cannot see how it starts, and will ask on port {port}")
    return OwnStart(words, takes_flags, launch is not None, port, flags, added)


def _forget_what_differs(flags: CommandLine, inside: Inside) -> None:
    """Of a script that may start the engine in several ways, only what they share is known."""
    others = [values_by_name(each.words) for each in inside.launches[1:]]
    own = values_by_name(flags.words)
    flags.remove([name for name, value in own.items() if any(other.get(name) != value for other in others)])
    if (
        flags.words
        and not is_flag(flags.words[0])
        and any(flags.words[0] not in each.words for each in inside.launches)
    ):
        del flags.words[0]


def _passing_flags_on(words: list[str], end: int | None) -> list[str]:
    """A `sh -c`, with `"$@"` after the engine's command in it. With no further flags, that changes nothing."""
    at = inline_script(words)
    if at is None or end is None or words[at + 1 :] or re.search(r"\$\{?[@*#\d]|\bset +--", words[at]):
        return words
    script = words[at].encode()
    return [*words[:at], (script[:end] + b' "$@"' + script[end:]).decode(), "sh"]


def _port_of(container: Container, flags: CommandLine, profile: Profile, *, is_seen: bool) -> int:
    names = address_names(profile, "{port}") or ["--port"]
    variables = {"llama.cpp": ["LLAMA_ARG_PORT"], "tgi": ["PORT"]}.get(profile.name, [])
    given = flags.get([*names, *variables])
    if given and (number := re.search(r"(?:^|:)(\d{1,5})$", given)):
        return int(number[1])
    if is_seen and not (given and has_gap(given)):
        return profile.port
    return container.probed_port or container.port or profile.port
