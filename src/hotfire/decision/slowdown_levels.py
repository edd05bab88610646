"""Says of a slowdown at which concurrencies it shows, which only the cells together can."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from hotfire.common.text import counted
from hotfire.common.vocabulary import Verdict
from hotfire.matrix.cell import Cell
from hotfire.records.results import CellResult


def with_levels(cells: Sequence[Cell], results: Mapping[str, CellResult]) -> dict[str, CellResult]:
    """The results, with "only above 8 streams" in the message of each slowdown that lighter loads passed."""
    ladders: dict[object, list[CellResult]] = {}
    for cell in (cell for cell in cells if cell.id in results and "speed" in results[cell.id].checks):
        ladders.setdefault(tuple((cell.axes | {"concurrency": ""}).items()), []).append(results[cell.id])
    told = dict(results)
    for ladder in ladders.values():
        failed = [each for each in ladder if each.checks["speed"].verdict is Verdict.FAIL]
        lightest = min((each.concurrency for each in failed), default=0)
        lighter = [each for each in ladder if each.concurrency < lightest]
        if not lighter or any(each.checks["speed"].verdict is not Verdict.PASS for each in lighter):
            continue
        passed = counted(max(each.concurrency for each in lighter), "stream")
        for each in failed:
            check = replace(
                each.checks["speed"], message=f"{each.checks['speed'].message}. It shows only above {passed}"
            )
            told[each.id] = replace(each, checks=each.checks | {"speed": check})
    return told
