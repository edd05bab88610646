"""A manifest that is a template for `envsubst`."""

import os
import re

from hotfire.deployment.container import Outside
from hotfire.deployment.gaps import unset

# Kubernetes would refuse it there, and no script in a container could mean it.
_IN_A_FIELD = re.compile(
    r"(?m)^[ -]*(image|replicas|name|namespace|memory|cpu|value|[\w.]+/gpu): *[\"']?[\w./:-]*\$\{[A-Z]"
)
_VARIABLE = re.compile(r"\$\{([A-Z][A-Z\d_]*)}")


def substituted(text: str) -> tuple[str, dict[str, Outside]]:
    """The text with the shell's variables filled in, and those variables."""
    if not _IN_A_FIELD.search(text):
        return text, {}
    own = set(re.findall(r"name: *[\"']?([A-Z][A-Z\d_]*)", text))
    used = {name: Outside(os.environ[name]) for name in _VARIABLE.findall(text) if name in os.environ}

    def value(found: re.Match[str]) -> str:
        is_for_its_shell = found[1] in own and not text[max(found.start() - 20, 0) : found.start()].rstrip(
            "\"' "
        ).endswith("value:")
        return used[found[1]].value if found[1] in used else found[0] if is_for_its_shell else unset(found[1])

    return _VARIABLE.sub(value, text), used
