# SPDX-License-Identifier: BSD-3-Clause
"""nvmf_tgt against bdevperf over memif, both under ferrule-run, with every read compared."""
from typing import Any

import pytest

import configs
from links import CPUS, Link, ferrule_run, memif
from machines import Host
from programs import BDEVPERF, CONTAINED, LIBRARIES, Initiator, Target, ferrule_stat

SIZES = [512, 4096, 4608, 65536, 131072, 1 << 20]
QUEUES = 100


def serve(host: Host, link: Link, disks: list[configs.Step] = configs.malloc_disks(),
          cpus: list[int] = CPUS[:1], options: str = "", **transport: Any) -> Target:
    return Target(host, ferrule_run(link.target),
                  configs.target([link.target.ip], disks, **transport), cpus, options)


def attach(host: Host, link: Link, cpus: list[int] = CPUS[1:2],
           settings: list[configs.Step] = []) -> Initiator:
    return Initiator(host, ferrule_run(link.initiator),
                     settings + configs.initiator(configs.attachment(link.target.ip)), cpus)


@pytest.mark.parametrize("reactors", [1, 2], ids=["one-reactor", "two-reactors"])
@pytest.mark.parametrize("srq", [True, False], ids=["srq", "no-srq"])
def test_every_size_verifies(host: Host, srq: bool, reactors: int) -> None:
    link = memif()
    target = serve(host, link, configs.malloc_disks(count=reactors), CPUS[:reactors],
                   no_srq=not srq, max_io_size=max(SIZES))
    # Only an SRQ has receives before there is a connection.
    assert [posted > 0 for posted in target.rdma_figures("total_recv_wrs")] == [srq] * reactors
    initiator = attach(host, link, CPUS[-reactors:])

    for size in SIZES:
        reads, amount = target.disk_total("num_read_ops"), target.disk_total("bytes_read")
        jobs = initiator.run("verify", size, depth=16)
        assert len({job["core_mask"] for job in jobs}) == reactors
        reads = target.disk_total("num_read_ops") - reads
        # Each read reached the disk whole.
        assert reads > 0 and target.disk_total("bytes_read") - amount == reads * size

    assert all(group["completed_nvme_io"] > 0 for group in target.poll_groups())
    (device,) = ferrule_stat(host, target.process)
    assert device["counters"]["rx_bytes"] >= target.disk_total("bytes_written") > 0
    assert device["counters"]["tx_bytes"] >= target.disk_total("bytes_read")
    initiator.stop()
    target.stop()


def test_the_heap_grows_under_100_queues(host: Host) -> None:
    """Each queue takes new hugepages, which SPDK registers from inside DPDK's allocator."""
    link = memif()
    target = serve(host, link, configs.malloc_disks(1, QUEUES), no_srq=True)
    # The default caches of 100 threads would not fit in the buffer pools.
    initiator = attach(host, link, settings=[
        ("accel", "accel_set_options", dict(small_cache_size=1, large_cache_size=1)),
        ("bdev", "bdev_set_options", dict(iobuf_small_cache_size=1, iobuf_large_cache_size=1))])
    heaps = {end: end.status_field("HugetlbPages") for end in (target, initiator)}

    initiator.start_verifying(depth=2)
    initiator.await_reads(20)
    assert sum(group["current_io_qpairs"] for group in target.poll_groups()) == QUEUES
    assert all(end.status_field("HugetlbPages") > before for end, before in heaps.items())
    assert len(initiator.finish_verifying()) == QUEUES
    target.stop()


def test_interrupt_mode(host: Host) -> None:
    """Only the target: SPDK's initiator has no interrupt mode for RDMA."""
    link = memif()
    target = serve(host, link, options="--interrupt-mode")
    initiator = attach(host, link)
    for size, depth in (4096, 1), (131072, 16):
        initiator.run("verify", size, depth)
    assert [reactor["in_interrupt"] for reactor in
            target.ask("framework_get_reactors")["reactors"]] == [True]
    assert target.rdma_figures("requests")[0] > target.disk_total("num_read_ops") > 0

    # A completion channel that stays ready would keep the idle reactor polling its CQ.
    target.wait_for(lambda: target.rdma_figures("polls") == target.rdma_figures("polls"),
                    "the reactor to leave its CQ alone")
    initiator.run("verify", 4096, depth=1)
    initiator.stop()
    target.stop()


def test_both_ends_exit_with_status_0(host: Host) -> None:
    """bdevperf ends by itself, and the target is told to end while a host keeps it busy."""
    link = memif()
    target = serve(host, link, cpus=CPUS[:2])
    config = configs.save(configs.initiator(configs.attachment(link.target.ip)))
    host.run(f"{LIBRARIES} {ferrule_run(link.initiator)} {BDEVPERF} {CONTAINED} --no-rpc-server "
             f"-m [{CPUS[1]}] -c {config} -U -w verify -o 4096 -q 16 -t 1")
    assert target.disk_total("num_read_ops") > 0
    target.wait_for(lambda: not target.controllers(), "the host's controller to go")

    initiator = attach(host, link)
    initiator.start_verifying()
    initiator.await_reads()
    target.stop()
