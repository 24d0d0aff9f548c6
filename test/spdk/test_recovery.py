# SPDX-License-Identifier: BSD-3-Clause
"""A cut path or a killed program, while bdevperf verifies. No I/O may fail."""
from pathlib import Path

import configs
from links import Cable, ferrule_run
from machines import Host
from programs import Initiator, Target

KILLED = 128 + 9
# Keep reconnecting, and hold the I/O meanwhile.
PERSISTENT = dict(ctrlr_loss_timeout_sec=-1, reconnect_delay_sec=1, bdev_retry_count=-1)


def test_multipath_outlives_either_cable(host: Host, cables: list[Cable]) -> None:
    links = [cable.link for cable in cables]
    target = Target(host, ferrule_run(*(link.target for link in links)),
                    configs.target([link.target.ip for link in links], configs.malloc_disks()))
    initiator = Initiator(host, ferrule_run(*(link.initiator for link in links)), configs.initiator(
        *(configs.attachment(link.target.ip, multipath="multipath") for link in links),
        multipath_opts=dict(policy="active_active"), **PERSISTENT))

    def await_traffic(number: int) -> None:
        def figures() -> tuple[int, int]:
            (requests,) = target.rdma_figures("requests", f"ferrule{number}")
            return requests, cables[number].bytes_carried()

        requests, carried = figures()
        initiator.wait_for(lambda: figures()[0] > requests + 500 and
                           figures()[1] > carried + (1 << 20), f"I/O on cable {number}")

    def usable_paths() -> set[str]:
        groups = initiator.ask("bdev_nvme_get_io_paths")["poll_groups"]
        return {path["transport"]["traddr"] for group in groups for path in group["io_paths"]
                if path["connected"]}

    initiator.start_verifying()
    for cut, spare in (0, 1), (1, 0):
        await_traffic(cut)
        await_traffic(spare)
        cables[cut].cut()
        initiator.wait_for(lambda: usable_paths() == {links[spare].target.ip}, "the path to fail")
        initiator.await_reads()
        await_traffic(spare)
        cables[cut].mend()
    await_traffic(1)
    assert len(initiator.finish_verifying()) == 1
    target.stop()


def test_the_initiator_outlives_a_killed_target(host: Host, cables: list[Cable]) -> None:
    link = cables[0].link
    # A malloc disk would lose the writes that are yet to be read back.
    disk = Path("/run/disk")
    disk.write_bytes(bytes(16 << 20))
    config = configs.target([link.target.ip], configs.file_disk(disk))
    target = Target(host, ferrule_run(link.target), config)
    initiator = Initiator(host, ferrule_run(link.initiator),
                          configs.initiator(configs.attachment(link.target.ip), **PERSISTENT))
    initiator.start_verifying()
    initiator.await_reads()

    assert target.process.kill() == KILLED
    target = Target(host, ferrule_run(link.target), config)
    initiator.await_reads()
    assert target.disk_total("num_read_ops") > 0
    initiator.finish_verifying()
    target.stop()


def test_the_target_outlives_a_killed_initiator(host: Host, cables: list[Cable]) -> None:
    link = cables[0].link
    target = Target(host, ferrule_run(link.target),
                    configs.target([link.target.ip], configs.malloc_disks()))

    def busy_initiator() -> Initiator:
        initiator = Initiator(host, ferrule_run(link.initiator),
                              configs.initiator(configs.attachment(link.target.ip)))
        initiator.start_verifying()
        initiator.await_reads()
        return initiator

    first = busy_initiator()
    (orphan,) = target.controllers()
    assert first.process.kill() == KILLED

    second = busy_initiator()
    target.wait_for(lambda: orphan not in target.controllers(), "the dead host's controller to go")
    second.await_reads()
    second.finish_verifying()
    target.stop()
