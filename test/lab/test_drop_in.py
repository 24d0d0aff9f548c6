# SPDX-License-Identifier: BSD-3-Clause
"""Debian's verbs programs, with one end under ferrule-run and the other on Linux's rxe."""
import re

import pytest

from verbs_ends import End, run_pair
from verbs_programs import MORE_PAIRS, PAIRS


@pytest.mark.parametrize("role", ["server", "client"])
@pytest.mark.parametrize("pair", PAIRS + MORE_PAIRS, ids=str)
def test_against_linux(host, linux, pair, role):
    ends = [End(host, "--adaptive --listener-wait 60000 --sleep-after 200"), End(linux)]
    run_pair(pair, *(ends if role == "server" else reversed(ends)))


def test_ibv_devinfo_agrees_with_linux_on_the_port(host, linux):
    def port(end):
        output = end.start("ibv_devinfo -v").finish()
        assert f"::ffff:{end.machine.rdma.ip}, RoCE v2" in output
        return re.findall(r"^\s+(transport|state|active_mtu|link_layer):\s+(.*)", output, re.M)

    ours = port(End(host))
    assert len(ours) == 4 and ours == port(End(linux))
