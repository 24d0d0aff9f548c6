# SPDX-License-Identifier: BSD-3-Clause
"""The lab itself, with no Ferrule in it: when these fail, the fault is not in the stack."""


def test_rxe_talks_to_rxe(linux, linux2):
    server = linux.start(f"rping -s -a {linux.rdma.ip} -p 7000 -C 5 -v -V")
    linux.wait_for_listener(7000)
    output = linux2.run(f"rping -c -a {linux.rdma.ip} -p 7000 -C 5 -v -V")
    assert output.count("ping data: rdma-ping-") == 5
    server.finish()
