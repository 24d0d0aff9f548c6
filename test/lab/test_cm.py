# SPDX-License-Identifier: BSD-3-Clause
"""Debian's rping, ucmatose and udaddy against Ferrule, in both roles, on each kind of network."""
import contextlib
import itertools
import re
from typing import NamedTuple

import pytest

from machines import VLAN
from peers import GRH_SIZE, Qp, ferrule_peer

RPING = "examples/rping/rping"
PINGS = 10
PING_SIZE = 10_000
MESSAGES = 5

ports = itertools.count(7100)


class Network(NamedTuple):
    linux_ip: str
    ip: str
    cidr: str
    options: str
    mtu: int


@pytest.fixture(scope="module", params=itertools.product(["ipv4", "ipv6", "vlan"], [1024, 4096]),
                ids=lambda param: f"{param[0]}-mtu{param[1]}")
def network(request, linux, host):
    """Only Linux's MTU changes. As a server it accepts any, so Ferrule's clients are told it."""
    kind, mtu = request.param
    theirs, ours = linux.rdma, host.rdma
    with contextlib.ExitStack() as changes:
        if mtu == 1024:
            changes.enter_context(linux.mtu(1500))
        if kind == "vlan":
            changes.enter_context(linux.vlan())
        yield {
            "ipv4": Network(theirs.ip, ours.ip, ours.cidr, "", mtu),
            "ipv6": Network(theirs.ip6, ours.ip6, ours.cidr6, "", mtu),
            "vlan": Network(theirs.vlan_ip, ours.vlan_ip, ours.vlan_cidr, f"--vlan {VLAN}", mtu),
        }[kind]


@pytest.fixture
def ferrule(host, network):
    return ferrule_peer(host, network.cidr, network.options)


def assert_all_pings(client, server):
    """rping can exit with 0 on a broken path, so compare what each side printed."""
    returned = re.findall(r"^ping data: (.*)$", client.finish(), re.MULTILINE)
    assert [len(text) for text in returned] == [PING_SIZE - 1] * PINGS
    assert re.findall(r"server ping data: (.*)$", server.finish(), re.MULTILINE) == returned


def rping_options(ip):
    port = next(ports)
    return port, f"-a {ip} -p {port} -C {PINGS} -S {PING_SIZE} -v -V"


def debian_rping(linux, options):
    """Its threads' messages on standard error could land in the middle of a data line."""
    return linux.start(f"rping {options} 2>/tmp/rping.log; s=$?; cat /tmp/rping.log; exit $s")


def test_rping_client_on_linux(linux, host, network):
    _, options = rping_options(network.ip)
    server = host.ferrule(RPING, f"{network.options} -s {options}", network.cidr)
    server.expect("listening")
    assert_all_pings(debian_rping(linux, f"-c {options}"), server)


def test_rping_server_on_linux(linux, host, network):
    port, options = rping_options(network.linux_ip)
    server = debian_rping(linux, f"-s {options}")
    linux.wait_for_listener(port)
    client = host.ferrule(RPING, f"{network.options} -c -m {network.mtu} {options}", network.cidr)
    assert_all_pings(client, server)


def trade(qp, size):
    """Sends, and checks that as many messages of that size arrive."""
    qp.post("send", 0, size, repeats=MESSAGES)
    assert [done.length for done in qp.succeed(2 * MESSAGES)] == [size] * 2 * MESSAGES


def test_ucmatose_client_on_linux(linux, ferrule, network):
    port, size, qp = next(ports), 3 * network.mtu + 1, Qp(ferrule)
    qp.post("recv", 0, size, repeats=MESSAGES)
    ferrule.ask("listen", port, "rc")
    client = linux.start(f"ucmatose -s {network.ip} -p {port} -C {MESSAGES} -S {size}")
    qp.ask("accept")
    trade(qp, size)
    qp.ask("hang-up")
    qp.ask("await-disconnect")
    assert "return status 0" in client.finish()
    ferrule.quit()


def test_ucmatose_server_on_linux(linux, ferrule, network):
    port, size, qp = next(ports), 3 * network.mtu + 1, Qp(ferrule)
    server = linux.start(f"ucmatose -b {network.linux_ip} -p {port} -C {MESSAGES} -S {size}")
    linux.wait_for_listener(port)
    qp.post("recv", 0, size, repeats=MESSAGES)
    qp.ask("dial", network.linux_ip, port, network.mtu)
    assert [done.length for done in qp.succeed(MESSAGES)] == [size] * MESSAGES
    # Four packets each show that this MTU, and no smaller one, was agreed.
    assert ferrule.counter("rx_packets") - ferrule.counter("duplicates") in range(
        4 * MESSAGES, 5 * MESSAGES)
    qp.post("send", 0, size, repeats=MESSAGES)
    qp.ask("await-disconnect")
    assert "return status 0" in server.finish()
    ferrule.quit()


UDADDY_PORT = 7174


def test_udaddy_client_on_linux(linux, ferrule, network):
    size, qp = network.mtu, Qp(ferrule, "ud")
    qp.post("recv", 0, GRH_SIZE + size, repeats=MESSAGES)
    ferrule.ask("listen", UDADDY_PORT, "ud")
    client = linux.start(f"udaddy -s {network.ip} -C {MESSAGES} -S {size}")
    qp.ask("accept")
    received = qp.succeed(MESSAGES)
    # udaddy sends its QP number as the immediate.
    assert {(done.length, done.imm) for done in received} == {
        (GRH_SIZE + size, received[0].source_qpn)}
    qp.connect(network.linux_ip, received[0].source_qpn)
    qp.post("send-imm", 0, size, operand=qp.number, repeats=MESSAGES)
    qp.succeed(MESSAGES)
    assert "return status 0" in client.finish()
    ferrule.quit()


def test_udaddy_server_on_linux(linux, ferrule, network):
    size, qp = network.mtu, Qp(ferrule, "ud")
    server = linux.start(f"udaddy -b {network.linux_ip} -C {MESSAGES} -S {size}")
    linux.wait_for_listener(UDADDY_PORT)
    qp.post("recv", 0, GRH_SIZE + size, repeats=MESSAGES)
    (qpn,) = qp.ask("dial", network.linux_ip, UDADDY_PORT, network.mtu)
    qp.connect(network.linux_ip, qpn)
    qp.post("send-imm", 0, size, operand=qp.number, repeats=MESSAGES)
    qp.succeed(MESSAGES)
    assert {(done.length, done.imm) for done in qp.succeed(MESSAGES)} == {(GRH_SIZE + size, qpn)}
    assert "return status 0" in server.finish()
    ferrule.quit()
