"""Finds the features, so that adding one changes nothing outside its folder."""

import functools
import importlib
from pathlib import Path

from hotfire import features
from hotfire.launch.feature import Feature


@functools.cache
def all_features() -> tuple[Feature, ...]:
    """In the order of their names, which is also that of their steps and of their extra launches."""
    folders = sorted(path.parent.name for path in Path(features.__file__).parent.glob("*/feature.py"))
    return tuple(importlib.import_module(f"hotfire.features.{name}.feature").FEATURE for name in folders)
