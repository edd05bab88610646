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
        now, before = _settings_of(cell.planned), _settings_of(baseline.planned)
        old_env = baseline.planned.settings.env
        changed_env = {name for name, value in cell.planned.settings.env.items() if old_env.get(name) != value}
        added |= {text: None for name, text in now.items() if before.get(name) != text or name in changed_env}
        removed |= {name: None for name in before if name not in now}
    parts = [f"{word} {' '.join(texts)}" for word, texts in (("with", added), ("without", removed)) if texts]
    return f"{version.title} {' and '.join(parts)}".rstrip()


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
