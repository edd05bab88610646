"""Searches that know nothing of engines: they take a function, and do no I/O."""

from hotfire.common.vocabulary import Verdict
from hotfire.search.bisection import Bisection, bisect
from hotfire.search.edge import Edge, find_edge

__all__ = ["Bisection", "Edge", "Verdict", "bisect", "find_edge"]
