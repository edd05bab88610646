"""The shipped checks, as the checks.yaml in each feature's folder describes them."""

from pathlib import Path

import yaml
from msgspec import Struct, convert

from hotfire.common.vocabulary import Cause

# Those of the first release. A user's check cannot have one of these names.
FIRST_CHECKS = (
    *("startup", "no_oom", "complete", "alive", "gpu_memory", "host_memory"),
    *("capacity", "leak", "drain", "isolation", "speed"),
)
# A check of the user's may have had the name of a later one first. The shipped one then gets this prefix.
SHIPPED_PREFIX = "hotfire_"


class ShippedCheck(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    # Of several failures, the headline names the one with the lowest rank first.
    rank: int
    # What it looks at.
    topic: str
    # What a version that fails it does. It has to fit "it ..., and 1.0 does not".
    failure: str
    # The same of a comparison, with {baseline} in it.
    worse: str = ""
    # The same of each `kind` of `Failed`.
    kinds: dict[str, str] = {}
    # What would turn it on where it skips.
    fix: str = ""
    # What holds once a workaround has cured it.
    cured: str = ""
    # Earlier loads on a shared engine may have raised its figures, so a failure there is tried again.
    needs_fresh_engine: bool = False
    # The kinds of failure that are believed without that.
    final_kinds: tuple[str, ...] = ()
    # False if it fails whatever the load, so that `explain` does not look for a smaller one.
    depends_on_load: bool = True
    # Without it there is no service at all, so a workaround that fails it is none.
    is_essential: bool = False
    # The cause whose advice may help a version that fails it.
    advice_of: Cause | None = None


def _read_all() -> dict[str, ShippedCheck]:
    checks: dict[str, ShippedCheck] = {}
    for path in sorted(Path(__file__).parents[1].glob("features/**/checks.yaml")):
        entries = yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        checks |= convert(entries, dict[str, ShippedCheck])
    return checks


_SHIPPED = _read_all()
LATER_CHECKS = tuple(name for name in _SHIPPED if name not in FIRST_CHECKS)
# In the order in which reports list them.
CHECKS = (*FIRST_CHECKS, *LATER_CHECKS)


def shipped_check(name: str) -> ShippedCheck | None:
    return _SHIPPED.get(name.removeprefix(SHIPPED_PREFIX))
