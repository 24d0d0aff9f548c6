# SPDX-License-Identifier: BSD-3-Clause
"""Point-to-point, collective and one-sided MPI calls, with every result checked."""
import random
from array import array

from mpi4py import MPI

# Either side of the sizes at which the libraries change protocol.
SIZES = 1, 200, 5000, 70_000, 1_200_000

world = MPI.COMM_WORLD
rank, ranks = world.rank, world.size
left, right = (rank - 1) % ranks, (rank + 1) % ranks


def data(size, *origin):
    return random.Random(repr((size, origin))).randbytes(size)


def point_to_point(size):
    peers = [peer for peer in range(ranks) if peer != rank]
    inboxes = [bytearray(size) for _ in peers]
    outboxes = [data(size, rank, peer) for peer in peers]
    MPI.Request.Waitall([*map(world.Irecv, inboxes, peers), *map(world.Isend, outboxes, peers)])
    assert inboxes == [data(size, peer, rank) for peer in peers]


def collectives(size):
    shared = bytearray(data(size) if rank == 1 else size)
    world.Bcast(shared, root=1)
    assert shared == data(size)

    parts = bytearray(size * ranks)
    world.Alltoall(b"".join(data(size, rank, peer) for peer in range(ranks)), parts)
    assert parts == b"".join(data(size, peer, rank) for peer in range(ranks))

    sums = array("q", range(rank, rank + size // 8 + 1))
    world.Allreduce(MPI.IN_PLACE, sums)
    assert list(sums) == [ranks * i + sum(range(ranks)) for i in range(len(sums))]


def one_sided(size):
    memory, fetched = bytearray(size), bytearray(size)
    window = MPI.Win.Create(memory, comm=world)
    put = data(size, rank)
    window.Fence()
    window.Put(put, right)
    window.Fence()
    window.Get(fetched, left)
    window.Fence()
    window.Free()
    assert memory == data(size, left) and fetched == data(size, (left - 1) % ranks)


def tickets(each):
    counter, one, taken = array("q", [0]), array("q", [1]), array("q")
    window = MPI.Win.Create(counter, comm=world)
    window.Lock_all()
    for _ in range(each):
        ticket = array("q", [-1])
        window.Fetch_and_op(one, ticket, 0)
        window.Flush(0)
        taken += ticket
    window.Unlock_all()
    window.Free()
    assert sorted(world.allreduce(list(taken))) == list(range(each * ranks))


for each_size in SIZES:
    point_to_point(each_size)
    collectives(each_size)
    one_sided(each_size)
tickets(10)
print(f"rank {rank} of {ranks} is content", flush=True)
# The test reads the counters now.
if rank == 0:
    input()
world.Barrier()
