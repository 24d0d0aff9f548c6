# SPDX-License-Identifier: BSD-3-Clause
"""ferrule-cli against Debian's rping on Linux, in both roles."""

PINGS = 5


def test_shell_serves_and_runs_rping(linux, host):
    shell = host.ferrule("app/cli/ferrule-cli")
    shell.send("rping serve s port=7901")
    shell.expect("state=running")
    assert linux.run(f"rping -c -v -V -a {host.rdma.ip} -p 7901 -C {PINGS} 2>/dev/null").count(
        "ping data:") == PINGS
    shell.send("rping info s")
    shell.expect(f"pings={PINGS}")

    server = linux.start(f"rping -s -v -a {linux.rdma.ip} -p 7902 2>/dev/null")
    linux.wait_for_listener(7902)
    shell.send(f"rping run peer={linux.rdma.ip} port=7902 count={PINGS}")
    shell.expect(f"pings={PINGS} seconds")
    server.wait()
    assert server.output.count("ping data:") == PINGS
    shell.send("quit")
    shell.finish()
