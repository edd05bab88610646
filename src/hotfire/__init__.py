"""The regression suite to run before you upgrade an LLM inference engine.

`hotfire.checks` and `hotfire.search` are the public modules; docs/python.md lists what they offer.
"""

import importlib
from types import ModuleType

__version__ = "0.1.0"

__all__ = ["__version__", "checks", "search"]


def __getattr__(name: str) -> ModuleType:
    """Imports a public module on first use, since a plain `import hotfire` must stay quick."""
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module 'hotfire' has no attribute {name!r}")
