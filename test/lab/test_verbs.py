# SPDX-License-Identifier: BSD-3-Clause
"""Every operation and every NAK, between Ferrule and a libibverbs program on rxe, both ways."""
import itertools
import struct

import pytest

from peers import GRH_SIZE, MEMORY_SIZE, Qp, exchange, ferrule_peer, verbs_peer, wire
from process import wait_until

MTU = 1024
SIZES = [0, 1, MTU - 1, MTU, MTU + 1, 3 * MTU, 20_001]
IMM = 0x81020304


@pytest.fixture(scope="module")
def ferrule(host):
    peer = ferrule_peer(host)
    yield peer
    peer.quit()


@pytest.fixture(scope="module")
def rxe(linux):
    peer = verbs_peer(linux)
    yield peer
    peer.quit()


@pytest.fixture(params=["ferrule-asks", "rxe-asks"])
def pair(request, ferrule, rxe):
    """Makes a requester and its responder."""
    first, second = (ferrule, rxe) if request.param == "ferrule-asks" else (rxe, ferrule)
    return lambda transport="rc", **options: wire(Qp(first, transport), Qp(second, transport),
                                                  MTU, **options)


def spread(sizes):
    """Odd offsets, with untouched bytes between the messages."""
    return list(zip(itertools.count(1, 32_771), sizes))


@pytest.mark.parametrize("transport", ["rc", "uc", "ud"])
def test_send(pair, transport):
    ours, theirs = pair(transport)
    source, expected = ours.peer.scramble(), theirs.peer.scramble()
    header = GRH_SIZE if transport == "ud" else 0
    sizes = [size for size in SIZES if size <= MTU or transport != "ud"]
    operations = ["send"] * len(sizes) + ["send-imm"] * len(sizes)
    messages = spread(sizes * 2)
    for at, size in messages:
        theirs.post("recv", at, header + size + 8)
    theirs.peer.reply()
    for operation, (at, size) in zip(operations, messages):
        ours.post(operation, at, size, operand=IMM)
        expected[at + header:at + header + size] = source[at:at + size]
    ours.succeed(len(messages))
    received = theirs.succeed(len(messages))
    assert [done.length for done in received] == [header + size for size in sizes * 2]
    assert [done.imm for done in received] == [-1] * len(sizes) + [IMM] * len(sizes)
    if transport == "ud":
        assert {done.source_qpn for done in received} == {ours.number}
        memory = theirs.peer.memory()
        for at, _ in messages:
            assert ".".join(map(str, memory[at + 32:at + 36])) == ours.peer.ip
            expected[at:at + header] = memory[at:at + header]
    theirs.peer.assert_memory(expected)


@pytest.mark.parametrize("transport", ["rc", "uc"])
def test_write(pair, transport):
    ours, theirs = pair(transport)
    source, expected = ours.peer.scramble(), theirs.peer.scramble()
    theirs.post("recv", 0, 1, repeats=len(SIZES))
    theirs.peer.reply()
    operations = ["write"] * len(SIZES) + ["write-imm"] * len(SIZES)
    for operation, (at, size) in zip(operations, spread(SIZES * 2)):
        ours.post(operation, at, size, theirs.peer, at + 2, operand=IMM)
        expected[at + 2:at + 2 + size] = source[at:at + size]
    ours.succeed(len(operations))
    received = theirs.succeed(len(SIZES))
    assert [(done.length, done.imm) for done in received] == [(size, IMM) for size in SIZES]
    theirs.peer.assert_memory(expected)


def test_read(pair):
    ours, theirs = pair()
    expected, source = ours.peer.scramble(), theirs.peer.scramble()
    for at, size in spread(SIZES):
        ours.post("read", at, size, theirs.peer, at + 2)
        expected[at:at + size] = source[at + 2:at + 2 + size]
    ours.succeed(len(SIZES))
    ours.peer.assert_memory(expected)


def test_atomics(pair):
    ours, theirs = pair()
    results, target = ours.peer.scramble(), theirs.peer.scramble()
    (first,) = struct.unpack_from("Q", target, 64)
    addend, swapped = 0x0102030405060708, 0x1122334455667788
    added = (first + addend) % 2**64
    ours.post("fetch-add", 0, 8, theirs.peer, 64, operand=addend)
    ours.post("compare-swap", 8, 8, theirs.peer, 64, operand=first, swap=1)
    ours.post("compare-swap", 16, 8, theirs.peer, 64, operand=added, swap=swapped)
    ours.succeed(3)
    struct.pack_into("3Q", results, 0, first, added, added)
    struct.pack_into("Q", target, 64, swapped)
    ours.peer.assert_memory(results)
    theirs.peer.assert_memory(target)


@pytest.mark.parametrize("size", [16, 3 * MTU])
def test_send_with_invalidate_revokes_a_window(pair, size):
    ours, theirs = pair()
    source, expected = ours.peer.scramble(), theirs.peer.scramble()
    (window,) = theirs.ask("bind")
    theirs.post("recv", 8192, size)
    theirs.succeed()
    ours.post("write", 0, 100, theirs.peer, 0, rkey=window)
    ours.post("send-inv", 0, size, operand=window)
    ours.succeed(2)
    assert theirs.succeed()[0].invalidated == window
    ours.post("write", 0, 100, theirs.peer, 4096, rkey=window)
    assert ours.statuses() == ["remote-access-error"]
    expected[:100], expected[8192:8192 + size] = source[:100], source[:size]
    theirs.peer.assert_memory(expected)


def naks(ferrule, kind):
    return ferrule.counter(f"nak_{kind}_sent") + ferrule.counter(f"nak_{kind}_received")


def test_rnr_nak_then_success(pair, ferrule):
    ours, theirs = pair()
    before = naks(ferrule, "rnr")
    ours.post("send", 0, 3 * MTU)
    wait_until(lambda: naks(ferrule, "rnr") >= before + 10, "more RNR NAKs than any limit allows")
    theirs.post("recv", 0, 3 * MTU)
    ours.succeed()
    assert theirs.succeed()[0].length == 3 * MTU


def test_rnr_nak_until_retries_run_out(pair):
    ours, _ = pair(rnr_retries=2)
    ours.post("send", 0, 8, repeats=2)
    assert ours.statuses(2) == ["rnr-retry-exceeded", "flushed"]


@pytest.mark.parametrize("operation, at, wrong_key", [
    ("write", 0, True),
    ("write", MEMORY_SIZE - 4, False),
    ("read", MEMORY_SIZE - 4, False),
    ("fetch-add", MEMORY_SIZE, False),
], ids=["wrong-key", "write-past-end", "read-past-end", "atomic-past-end"])
def test_refused_request_touches_nothing(pair, operation, at, wrong_key):
    ours, theirs = pair()
    expected = theirs.peer.scramble()
    ours.post(operation, 0, 8, theirs.peer, at, rkey=theirs.peer.rkey ^ wrong_key, operand=1,
              repeats=2)
    assert ours.statuses(2) == ["remote-access-error", "flushed"]
    theirs.peer.assert_memory(expected)


def test_misaligned_atomic(ferrule, rxe):
    """One way only: rxe's library refuses to post it."""
    ours, _ = wire(Qp(ferrule), Qp(rxe))
    ours.post("fetch-add", 0, 8, rxe, 4, operand=1)
    assert ours.statuses() == ["remote-invalid-request"]


def test_receive_with_a_wrong_key(pair):
    ours, theirs = pair()
    theirs.post("recv", 0, 64, lkey=theirs.peer.lkey ^ 1)
    ours.post("send", 0, 64)
    assert ours.statuses() == ["remote-operation-error"]
    assert theirs.statuses() != ["success"]


def test_send_longer_than_its_receive(pair, ferrule):
    ours, theirs = pair()
    theirs.post("recv", 0, 32)
    ours.post("send", 0, 64)
    # rxe answers this with NAK 0x63, where 0x61 is usual.
    status = "remote-operation-error" if ours.peer is ferrule else "remote-invalid-request"
    assert ours.statuses() == [status]
    assert theirs.statuses() != ["success"]


def test_five_percent_loss(ferrule, rxe, linux):
    before = [ferrule.counter(f"nak_sequence_{way}") for way in ("sent", "received")]
    a, b = wire(Qp(ferrule), Qp(rxe), MTU)
    with linux.loss(5):
        exchange(a, b, size=10_001, repeats=24)
        for ours, theirs in (a, b), (b, a):
            (first,) = struct.unpack_from("Q", theirs.peer.memory())
            ours.post("fetch-add", 8, 8, theirs.peer, 0, operand=1, repeats=100)
            ours.succeed(100)
            assert struct.unpack_from("100Q", ours.peer.memory(), 8) == tuple(
                range(first, first + 100))
            assert struct.unpack_from("Q", theirs.peer.memory()) == (first + 100,)
        assert linux.frames_lost() > 20
    assert ferrule.counter("nak_sequence_sent") > before[0]
    assert ferrule.counter("nak_sequence_received") > before[1]
