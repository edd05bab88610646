"""Finds a cell's back end. Each is imported only when it is used, since some are slow to load."""

import importlib
import os

from hotfire.backends.interface import Backend
from hotfire.matrix.cell import Cell


def backend_for(cell: Cell) -> Backend:
    """HOTFIRE_BACKEND may name a module of your own, whose `BACKEND` then starts every engine."""
    module = cell.backend.module
    if cell.backend.can_be_started:
        module = os.environ.get("HOTFIRE_BACKEND") or module
    backend: Backend = importlib.import_module(module).BACKEND
    return backend
