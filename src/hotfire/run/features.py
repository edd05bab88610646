"""Finds the features, so that adding one changes nothing outside its folder."""

import functools
import importlib
from collections.abc import Sequence
from pathlib import Path

from hotfire import features
from hotfire.common.shipped_checks import SHIPPED_PREFIX, shipped_check
from hotfire.launch.feature import Feature
from hotfire.matrix.cell import Cell


@functools.cache
def all_features() -> tuple[Feature, ...]:
    """In the order of their names, which is also that of their steps and of their extra launches."""
    folders = sorted(path.parent.name for path in Path(features.__file__).parent.glob("*/feature.py"))
    return tuple(importlib.import_module(f"hotfire.features.{name}.feature").FEATURE for name in folders)


def only_for(check: str, cell: Cell, parts: Sequence[str] = ()) -> Cell:
    """The cell with only the steps that this check reads. One of the user's may read anything but extra starts."""
    if shipped_check(check) is None:
        return cell.without_extra_starts
    for feature in all_features():
        if feature.only_for:
            cell = feature.only_for(cell, check.removeprefix(SHIPPED_PREFIX), parts)
    return cell
