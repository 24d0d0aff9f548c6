# SPDX-License-Identifier: BSD-3-Clause
"""rdma-core's own tests, on Ferrule and on rxe. Only ./dev verbs-suite runs this file."""
import collections
import gzip
import json
import re
from pathlib import Path

from image import SHARE
from verbs_ends import End

PACKAGED = Path("/usr/share/doc/rdma-core/tests")
RUNNER = Path(__file__).with_name("rdma_core_runner.py")
TIMEOUT = 1800

# The only tests that may pass on rxe and not on Ferrule, or fail on Ferrule. See doc/verbs.md.
EXCEPTIONS = {
    r"test_shared_pd\.": "imports objects through the kernel device's descriptor",
}


def run_suite(end, device):
    results = SHARE / f"{device}.json"
    command = f"/usr/bin/python3 -B {RUNNER} {SHARE}/tests {results} --dev {device}"
    end.start(command).finish(TIMEOUT)
    outcomes = json.loads(results.read_text())
    counts = collections.Counter(kind for kind, _ in outcomes.values())
    print(f"\n{device}: {len(outcomes)} tests,",
          ", ".join(f"{counts[kind]} {kind}" for kind in ("passed", "skipped", "failed")))
    return outcomes


def test_what_passes_on_rxe_passes_on_ferrule(host, linux):
    (SHARE / "tests").mkdir()
    for path in PACKAGED.glob("*.py*"):
        source = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        (SHARE / "tests" / path.name.removesuffix(".gz")).write_bytes(source)
    ours = run_suite(End(host, "--sleep-after 200"), "ferrule0")
    theirs = run_suite(End(linux), "rxe0")
    assert any(kind == "passed" for kind, _ in theirs.values())

    unexplained = []
    for name, (kind, why) in ours.items():
        on_rxe = theirs[name][0]
        if kind == "failed" or (on_rxe == "passed" and kind != "passed"):
            reasons = [reason for pattern, reason in EXCEPTIONS.items() if re.match(pattern, name)]
            print(f"{name}: {on_rxe} on rxe, {kind} on Ferrule: {(reasons or [why])[0]}")
            unexplained += [] if reasons else [name]
        elif kind != on_rxe:
            print(f"{name}: {on_rxe} on rxe, {kind} on Ferrule")
    assert unexplained == []
