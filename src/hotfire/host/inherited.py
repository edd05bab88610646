"""The part of hotfire's environment that the programs which it starts should see."""

import os
import re

from hotfire.deployment.shared_services import joins_production

_HUB_TOKEN = re.compile(r"(HF|HUGGING_?FACE)_\w*TOKEN")


def inherited_environment() -> dict[str, str]:
    """All but pytest's variables, blank hub tokens, and those that would join production's cluster or tracing.

    Engines change their ways under the first. CI makes the second of an unset secret, and the hub answers it with 401.
    """
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("PYTEST_") and (value.strip() or not _HUB_TOKEN.fullmatch(name))
        if not joins_production(name, value)
    }
