# SPDX-License-Identifier: BSD-3-Clause
"""Linux's rdma_cm against a listener whose backlog is full."""
from process import wait_until

CLIENTS = 2


def test_linux_resends_a_request_beyond_the_backlog(linux, host):
    shell = host.ferrule("app/cli/ferrule-cli")
    for line in ("pd create p", "cq create c", "cm listen s port=7903 backlog=1"):
        shell.send(line)
    shell.expect("7903")
    client = linux.start(f"ucmatose -s {host.rdma.ip} -p 7903 -c {CLIENTS} -C 0")

    def put_off():
        shell.send("counters")
        return "backlog_full" in shell.output

    wait_until(put_off, "a request beyond the backlog")
    for i in range(CLIENTS):
        shell.send(f"qp create q{i} pd=p cq=c")
        shell.send(f"cm accept s qp=q{i} timeout-ms=30000")
    for _ in range(CLIENTS):
        shell.send("cm expect established timeout-ms=30000")
    for i in range(CLIENTS):
        shell.send(f"cm disconnect s.{i + 1}")
    assert "return status 0" in client.finish()
    shell.send("quit")
    shell.finish()
