"""The flags and variables in which a version differs from its baseline. It has passed only with those."""

import shlex

from hotfire.common.command_line import flags_in
from hotfire.decision.version import JudgedVersion
from hotfire.matrix.cell import Cell


def with_its_settings(version: JudgedVersion) -> str:
    """Its title, as in "vllm 0.11 with --max-num-seqs 64 and without --enforce-eager"."""
    added: dict[str, None] = {}
    removed: dict[str, None] = {}
    for cell, baseline in version.pairs:
        own, gone = _own_changes(cell.planned, baseline.planned)
        added |= dict.fromkeys(own)
        removed |= dict.fromkeys(gone)
    parts = [f"{word} {' '.join(texts)}" for word, texts in (("with", added), ("without", removed)) if texts]
    return f"{version.title} {' and '.join(parts)}".rstrip()


def describe_own_changes(cell: Cell, baseline: Cell) -> tuple[str, ...]:
    added, removed = _own_changes(cell, baseline)
    return (*(f"with {text}" for text in added), *(f"without {name}" for name in removed))


def _own_changes(cell: Cell, baseline: Cell) -> tuple[list[str], list[str]]:
    """The flags and variables that the user gives this version in another form, and those left out for it."""
    now, before = _settings_of(cell), _settings_of(baseline)
    changed_env = {name for name, value in cell.settings.env.items() if baseline.settings.env.get(name) != value}
    added = [text for name, text in now.items() if before.get(name) != text or name in changed_env]
    return added, [name for name in before if name not in now]


def _settings_of(cell: Cell) -> dict[str, str]:
    """Each variable and flag by its name, as it is shown. Of a secret that is only the name."""
    settings = {
        name: name if name in cell.secrets else shlex.quote(f"{name}={value}")
        for name, value in cell.settings.env.items()
        if value != cell.version
    }
    from_file = [word for pair in cell.config.items() for word in pair if word]
    for flag in flags_in([*from_file, *cell.settings.args]):
        shown = shlex.join([flag.spelling, *flag.values])
        settings[flag.name] = f"{settings.get(flag.name, '')} {shown}".lstrip()
    return settings
