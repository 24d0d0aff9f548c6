# SPDX-License-Identifier: BSD-3-Clause
"""Ferrule owning a PCI NIC through VFIO, on hugepages, with Linux rxe in another guest."""
import re
import struct

import pytest

from machines import VLAN
from peers import Qp, dial, exchange, ferrule_peer, verbs_peer, wire

ENGINES = 4


@pytest.fixture(params=["vfio", "e1000e"], ids=["virtio", "e1000e-without-avx"])
def guest(request):
    return request.getfixturevalue(request.param)


def test_verified_transfers(guest, linux):
    ours, theirs = guest.rdma, linux.rdma
    assert ("avx" in guest.run("cat /proc/cpuinfo")) == (guest.name != "e1000e")
    with linux.vlan():
        ferrule = ferrule_peer(
            guest, options=f"--ip {ours.cidr6} --vlan 0 --ip {ours.vlan_cidr} --vlan {VLAN}")
        assert re.search(r"IOMMU type 1\b.*using huge pages", ferrule.process.output, re.DOTALL)
        ferrule.ask("listen", 7300, "rc")
        # Linux calls, so that it has to find us: for IPv6, through the NIC's multicast filter.
        for ferrule.ip, ip in [(ours.ip, theirs.ip), (ours.ip6, theirs.ip6),
                               (ours.vlan_ip, theirs.vlan_ip)]:
            rxe = verbs_peer(linux, ip)
            exchange(*dial(Qp(rxe), Qp(ferrule), 7300), size=100_001)
            rxe.quit()

    # A connection outlasts a short loss of the carrier.
    ferrule.ip = ours.ip
    pair = wire(Qp(ferrule), Qp(verbs_peer(linux)))
    guest.set_carrier(False)
    try:
        ferrule.ask("await-event", "link-down")
    finally:
        guest.set_carrier(True)
    ferrule.ask("await-event", "link-up")
    exchange(*pair)

    assert ferrule.counter("drop_icrc") == ferrule.counter("drop_malformed") == 0
    ferrule.quit()
    assert "DMAR" not in guest.console.read_text()


def test_four_engines(guest, linux):
    """virtio has a queue for each engine. The e1000e has one, which the engines share."""
    ferrule, rxe = ferrule_peer(guest, engines=ENGINES), verbs_peer(linux)
    pairs = [wire(Qp(rxe), Qp(ferrule, engine=i % ENGINES)) for i in range(4 * ENGINES)]
    for pair in pairs[:ENGINES]:
        exchange(*pair)

    # Each value of a counter that all engines add to must be seen exactly once.
    adds = 64
    (first,) = struct.unpack_from("Q", ferrule.memory())
    for index, (theirs, _) in enumerate(pairs):
        theirs.post("fetch-add", index * adds * 8, 8, ferrule, 0, operand=1, repeats=adds)
    for theirs, _ in pairs:
        theirs.succeed(adds)
    seen = struct.unpack_from(f"{len(pairs) * adds}Q", rxe.memory())
    assert sorted(seen) == list(range(first, first + len(seen)))

    # An engine hands over only what its own queue received.
    receiving = [i for i in range(ENGINES) if ferrule.counter("handoffs", i) > 0]
    assert len(receiving) > 1 if guest.name == "vfio" else receiving == [0]

    # Once deregistration has returned, no engine writes through the key.
    pairs[-1][0].stream(ferrule)
    ferrule.ask("deregister")
    expected = ferrule.scramble()
    assert rxe.reply()[0] == "remote-access-error"
    ferrule.assert_memory(expected)
    ferrule.quit()
