"""The secrets of a plan."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from hotfire.common.command_line import Flag, flags_in, is_flag, values_by_name
from hotfire.common.redaction import Redactor, secrets_in
from hotfire.common.redaction.names import is_secret_name
from hotfire.common.redaction.origins import is_harmless
from hotfire.deployment.container import Outside
from hotfire.matrix.cell import Cell

# A word up to this long in a variable that the engine only inherits is most likely no secret, and common in a log.
_LONGEST_WORD = 12


def with_secrets(cell: Cell, outside: Mapping[str, Outside]) -> Cell:
    """The cell, knowing that these variables came from an env file, a Secret or the shell."""
    settings = cell.settings
    given = flags_in([*settings.args, *(word for pair in cell.config.items() for word in pair)])
    secrets: dict[str, str] = {}
    for name, (value, _, is_secret) in outside.items():
        # On the command line, it is each flag that says what its value is.
        flags = _flags_filled_by(value, given)
        secrets |= {flag: own for flag, own in flags if not is_harmless(flag, own)}
        if is_secret or is_secret_name(name):
            is_shown = is_harmless("SECRET", value)
        else:
            is_shown = is_harmless(name, value) or (bool(flags) and all(is_harmless(*each) for each in flags))
        if not is_shown:
            secrets[name] = value
    made_of_one = {
        name: value
        for name, value in settings.env.items()
        if any(secret in value for secret in secrets.values()) and not is_harmless(name, value)
    }
    return replace(cell, secrets=cell.secrets | secrets | made_of_one) if secrets else cell


def _flags_filled_by(value: str, given: Sequence[Flag]) -> list[tuple[str, str]]:
    """The flags of the command that a variable is the value of, or that it holds with their values."""
    inside = values_by_name(value.split()) if is_flag(value) else {}
    filled = [flag for flag in given if flag.value == value or flag.name in inside]
    return [(flag.spelling, "" if flag.value.startswith("--") else flag.value) for flag in filled]


def redactor_for(cells: Sequence[Cell], *also: str) -> Redactor:
    settings = [cell.settings for cell in cells]
    builds = {tuple(cell.build.args.items()) for cell in cells if cell.build}
    launches = {(*(own.command or ()), *own.args) for own in settings}
    launches |= {(*own.pip_args, *own.pip, *own.conda) for own in settings}
    environments = {tuple(cell.settings.env.items()) for cell in cells} | builds
    templates = {id(cell.pod_template): cell.pod_template for cell in cells if cell.pod_template}.values()
    for init in (each for template in templates for each in template.spec.get("initContainers") or ()):
        launches.add(tuple(map(str, (*init.get("command", ()), *init.get("args", ())))))
        environments.add(tuple((str(each.get("name")), str(each.get("value", ""))) for each in init.get("env", ())))
    withheld = {pair for cell in cells for pair in cell.secrets.items()}
    withheld |= {
        (flag.spelling, flag.value) for words in launches for flag in flags_in(words) if flag.name == "--api-key"
    }
    written = [*(word for words in launches for word in words), *(value for env in environments for _, value in env)]
    inherited = list(_of_the_shell(written))

    secrets = {secret for words in launches for secret in secrets_in(words, {})}
    secrets.update(secret for env in environments for secret in secrets_in((), dict(env)))
    secrets.update(value for _, value in withheld)
    secrets.update(value for _, value in inherited if not (value.isalpha() and len(value) <= _LONGEST_WORD))
    for cell in cells:
        secrets.update(
            secrets_in([word for pair in cell.config.items() for word in pair], cell.config) if cell.config else ()
        )
        secrets.add(os.environ.get(cell.settings.api_key_env, "").strip() if cell.settings.api_key_env else "")
    bodies = {json.dumps(body, ensure_ascii=False) for cell in cells if (body := cell.settings.workload.body)}
    secrets.update(secrets_in(list(bodies), {}))
    public = {name for cell in cells for name in _public_names(cell) if name}
    return Redactor([*secrets, *also], public, [*withheld, *inherited])


def _of_the_shell(written: Iterable[str]) -> Iterator[tuple[str, str]]:
    """The variables that an engine may inherit, less those whose values the matrix spells out anyway."""
    text = "\n".join(written)
    return ((name, value) for name, value in os.environ.items() if not is_harmless(name, value) and value not in text)


def _public_names(cell: Cell) -> tuple[str | None, ...]:
    settings = cell.settings
    return cell.profile.name, cell.matrix, cell.version, cell.model, cell.folder, settings.image, settings.url
