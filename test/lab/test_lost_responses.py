# SPDX-License-Identifier: BSD-3-Clause
"""rxe completes a READ, with its buffer untouched, on a plain ACK that carries the READ's PSN.

The ACK of a duplicate WRITE used to carry the last PSN received, which may be a READ's.
"""
import pytest

from peers import Qp, ferrule_peer, verbs_peer, wire
from process import wait_until

SIZE = 8
SINK = 1 << 16
ACK = 0x11
READ_RESPONSE_ONLY = 0x10


@pytest.fixture
def ends(host, linux):
    rxe, ferrule = verbs_peer(linux), ferrule_peer(host)
    yield wire(Qp(rxe), Qp(ferrule))[0], ferrule
    rxe.quit()
    ferrule.quit()


def post_pairs(qp, ferrule, first, count):
    """Each READ fetches what the WRITE before it stored."""
    for at in range(first * SIZE, (first + count) * SIZE, SIZE):
        qp.post("write", at, SIZE, ferrule, at)
        qp.post("read", SINK + at, SIZE, ferrule, at)


def assert_read_back(qp, before, count):
    before[SINK:SINK + count * SIZE] = before[:count * SIZE]
    qp.peer.assert_memory(before)


def test_the_ack_of_a_duplicate_write_does_not_complete_a_read(ends, linux):
    qp, ferrule = ends

    def await_resends():
        before = ferrule.counter("duplicates")
        wait_until(lambda: ferrule.counter("duplicates") >= before + 4, "rxe to resend")

    before = qp.peer.scramble()
    ferrule.scramble()
    with linux.deaf_to(READ_RESPONSE_ONLY):
        with linux.deaf_to(ACK):
            post_pairs(qp, ferrule, 0, 1)
            await_resends()
        qp.succeed()
    qp.succeed()
    assert_read_back(qp, before, 1)


def test_write_and_read_pairs_under_loss(ends, linux):
    qp, ferrule = ends
    rounds, pairs = 5, 8
    before = qp.peer.scramble()
    ferrule.scramble()
    with linux.loss(15):
        for first in range(0, rounds * pairs, pairs):
            post_pairs(qp, ferrule, first, pairs)
            qp.succeed(2 * pairs)
        assert linux.frames_lost() > 10
    assert ferrule.counter("duplicates") > 0
    assert_read_back(qp, before, rounds * pairs)
