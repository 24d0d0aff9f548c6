# SPDX-License-Identifier: BSD-3-Clause
"""perftest on Ferrule and on rxe, between the same two emulated guests, in alternating runs.

It measures, so the lab runs it only by name: ./dev lab -s perftest_figures.py
"""
import re
import statistics

from machines import VfioGuest
from verbs_ends import End, run_pair
from verbs_programs import Pair

RUNS = 3
# The program, bytes, iterations, and the name and place of the figure in its row of results.
MEASURES = [
    ("ib_write_bw", 65536, 200, "MiB/s", 3),
    ("ib_write_bw", 64, 5000, "million messages/s", 4),
    ("ib_write_lat", 64, 200, "us, typical", 4),
]


def test_figures(image):
    guests = [VfioGuest(image, name) for name in ("first", "second")]
    for guest in guests:
        guest.add_rxe()
    stacks = {
        "Ferrule": [End(guest, "--adaptive --sleep-after 200") for guest in guests],
        "rxe": [End(guest, rxe=True) for guest in guests],
    }
    for program, size, iterations, unit, column in MEASURES:
        command = f"{program} -F -x {{gid}} -s {size} -n {iterations}"
        row = rf"^ {size} +{iterations} .*"
        pair = Pair(program, command, command + " {kernel}", row)
        figures: dict[str, list[float]] = {name: [] for name in stacks}
        for _ in range(RUNS):
            for name, ends in stacks.items():
                [line] = re.findall(row, run_pair(pair, *ends), re.MULTILINE)
                figures[name].append(float(line.split()[column]))
        for name, values in figures.items():
            print(f"\nemulated {program}, {size} B, {name}: {statistics.median(values):g} {unit} "
                  f"({min(values):g} to {max(values):g})", end="")
