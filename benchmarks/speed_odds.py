"""How often `speed` fails equal versions and slower ones, in seeded simulations on the measured noise.

Usage: python -m benchmarks.speed_odds [RUNS]
"""

import itertools
import sys

from tests.project import DATA
from tests.speed_simulation import simulate, simulate_cells, simulate_stored, simulate_two_speeds

CELLS = 50


def main(runs=10_000):
    runs = int(runs)
    for name in sorted(path.stem for path in (DATA / "speed-noise").iterdir()):
        for times in (1, 1.05, 1.3, 1.5, 2):
            seen = simulate(name, times, runs if times == 1 else runs // 10)
            print(
                f"{name}, {times} times: fails {seen['fail']:.2%}, unknown {seen['unknown']:.1%}, "
                f"looks slow {seen['suspected']:.0%}, {seen['starts']:.1f} extra starts"
            )
        for cells, times, share in ((CELLS, 1, 10), (4, 2, 20)):
            seen = simulate_cells(name, times, cells, runs // share)
            print(
                f"{name}, {times} times, {cells} cells of one launch with noise of their own: "
                f"fails {seen['fail']:.1%}, unknown {seen['unknown']:.1%}, {seen['starts']:.1f} extra starts"
            )
        for stored, times in itertools.product((1, 5), (1, 1.5, 2, 3)):
            seen = simulate_stored(name, times, stored, runs // 5)
            print(f"{name}, {times} times, {stored} stored: fails {seen['fail']:.1%}, unknown {seen['unknown']:.1%}")
    seen = simulate_two_speeds(0.5, runs)
    print(
        f"equal, each launch fast or 3 times slower by chance: fails {seen['fail']:.2%}, unknown {seen['unknown']:.1%}"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
