# SPDX-License-Identifier: BSD-3-Clause
"""Each key example shows what it says it shows."""

import os
import re
import subprocess

import pytest

OUTPUT = {
    "no_registration": r"received: no region was registered\n.*not all in DPDK's memory\.\n",
    "one_shot_key": r"(I/O \d read a block, and key 0x\w{8} has ended\n){3}.*wrong state.*\n",
    "protected_read": r"block 2 has guard 0x0000, and its data 0x(?!0000)\w{4}\n"
                      r"the client gets status 0x282\n",
    "skip_header": r"of 32 bytes, kept: only the body\n",
    "tenants": r"tenant 0 says hello\ntenant 1 says hello\n.*belongs to another PD\.\n",
}


@pytest.mark.parametrize("name", OUTPUT)
def test_example(name):
    eal = "--no-huge -m 128 --no-pci --no-shconf --no-telemetry --log-level=*:error".split()
    output = subprocess.check_output([f"{os.environ['FERRULE_BUILD']}/examples/keys/{name}", *eal],
                                     text=True)
    assert re.fullmatch(OUTPUT[name], output)
