# SPDX-License-Identifier: BSD-3-Clause
"""What each stack does when the other refuses, or is killed."""
import pytest

from machines import MTU
from peers import Qp, dial, exchange, ferrule_peer, verbs_peer

RPING = "examples/rping/rping"


def test_linux_has_no_listener(linux, host):
    client = host.ferrule(RPING, f"-c -a {linux.rdma.ip} -p 7201")
    assert client.wait() == 1
    assert "nobody listens on port 7201" in client.output


def test_ferrule_has_no_listener(linux, host):
    host.ferrule(RPING, "-s -p 7202").expect("listening")
    client = linux.start(f"rping -c -a {host.rdma.ip} -p 7203")
    assert client.wait() != 0
    assert "RDMA_CM_EVENT_REJECTED, error 8" in client.output


def test_switch_without_jumbo_frames_is_named_as_the_cause(linux, host):
    rxe, ferrule = verbs_peer(linux), ferrule_peer(host)
    rxe.ask("listen", 7206, "rc")
    host.run(f"ip link set {linux.name} mtu 1500")
    try:
        ours, _ = dial(Qp(ferrule), Qp(rxe), 7206)
        ours.post("write", 0, 1024, rxe)
        ours.succeed()
        ours.post("write", 0, 4096, rxe)
        assert ours.statuses() == ["retry-exceeded"]
    finally:
        host.run(f"ip link set {linux.name} mtu {MTU}")
    assert "path MTU" in ferrule.process.output


def test_ferrule_outlives_a_killed_linux_program(linux, host):
    ferrule, victim = ferrule_peer(host), verbs_peer(linux)
    ferrule.ask("listen", 7204, "rc")
    theirs, ours = dial(Qp(victim), Qp(ferrule), 7204)
    ours.post("recv", 0, 8)
    ours.stream(victim)
    theirs.stream(ferrule)
    victim.process.kill()

    # Linux's kernel says goodbye for it, before or after it takes away the region.
    statuses = ferrule.reply() + ours.statuses()
    assert statuses[0] in ("flushed", "remote-access-error", "retry-exceeded")
    assert set(statuses[1:]) == {"flushed"}
    ours.ask("await-disconnect")
    exchange(*dial(Qp(verbs_peer(linux)), Qp(ferrule), 7204))
    ferrule.quit()


@pytest.mark.parametrize("nic", ["vfio", "e1000e"])
def test_killed_ferrule_restarts_on_the_same_nic(request, linux, nic):
    guest = request.getfixturevalue(nic)
    rxe, victim = verbs_peer(linux), ferrule_peer(guest)
    rxe.ask("listen", 7205, "rc")
    theirs, ours = dial(Qp(victim), Qp(rxe), 7205)
    ours.stream(victim)
    theirs.stream(rxe)
    assert victim.process.kill() == 128 + 9

    statuses = rxe.reply()
    assert statuses[0] == "retry-exceeded" and set(statuses[1:]) == {"flushed"}
    reborn = ferrule_peer(guest)
    exchange(*dial(Qp(reborn), Qp(rxe), 7205))
    reborn.quit()
