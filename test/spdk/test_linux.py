# SPDX-License-Identifier: BSD-3-Clause
"""SPDK under ferrule-run against Linux's own NVMe-oF host and target, on rxe in a guest."""
from typing import Iterator

import pytest

import configs
from fio import fio, verified_bytes
from image import Image
from links import RUN, af_packet, ferrule_run
from machines import Host, LinuxGuest, VfioGuest
from process import TIMEOUT
from programs import LIBRARIES, NVMF_TGT, Initiator, ferrule_stat

ILLEGAL_INSTRUCTION = 128 + 4
DISK = "/dev/nvme0n1"


@pytest.fixture(scope="module")
def linux(image: Image) -> Iterator[LinuxGuest]:
    """Two CPUs make Linux open two I/O queues, one for each of the target's reactors."""
    guest = LinuxGuest(image, "linux", cpus=2)
    yield guest
    guest.stop()


@pytest.fixture(scope="module")
def appliance(image: Image) -> Iterator[VfioGuest]:
    # SPDK maps its memory at addresses that an IOMMU of 39 bits cannot reach.
    guest = VfioGuest(image, "appliance", queues=2, mebibytes=2560, hugepages=768, iommu_bits=48)
    guest.run("mkdir /var/tmp /dev/hugepages; mount -t hugetlbfs none /dev/hugepages")
    yield guest
    guest.stop()


def test_linux_mounts_the_target_on_a_vfio_nic(appliance: VfioGuest, linux: LinuxGuest) -> None:
    config = configs.save(configs.target([appliance.rdma.ip], configs.malloc_disks()))
    target = appliance.start(f"{LIBRARIES} exec {RUN} -a {appliance.PCI_ADDRESS} -- "
                             f"--ip {appliance.rdma.cidr} {NVMF_TGT} -m 0x3 -c {config}")
    try:
        target.expect("NVMe/RDMA Target Listening")
    finally:
        assert target.status != ILLEGAL_INSTRUCTION, \
            "this SPDK uses instructions that QEMU lacks; it needs one for Haswell or older"
    assert "vfio-device" in appliance.run(f"ls -l /proc/{target.pid}/fd")

    linux.run(f"""
        modprobe -a nvme_rdma crc32c_generic ext4
        echo 120 >/sys/module/nvme_core/parameters/io_timeout
        nvme connect -t rdma -a {appliance.rdma.ip} -s {configs.SERVICE} -n {configs.NQN} \\
            --hostnqn {configs.NQN}-host --hostid 5e1f7c1a-0b52-4c7e-9a41-3d2f6b8c9e10 \\
            --keep-alive-tmo 60
        until [ -b {DISK} ]; do sleep .1; done
        mkfs.ext4 -q {DISK}
        mount {DISK} /mnt""")
    assert linux.run("cat /sys/class/nvme/nvme0/queue_count").strip() == "3"
    sizes = {"512-512": "64k", "512-64k": "2m", "1m-1m": "8m"}
    verified = verified_bytes(linux.run(fio("/mnt/file", sizes), 2 * TIMEOUT))
    assert verified >= 10 << 20
    linux.run(f"umount /mnt; e2fsck -fn {DISK}")

    (device,) = ferrule_stat(appliance, target)
    assert min(device["counters"]["rx_bytes"], device["counters"]["tx_bytes"]) >= verified
    assert "error recovery" not in linux.run("dmesg")
    linux.run(f"nvme disconnect -n {configs.NQN}")
    assert target.kill("TERM") == 0
    assert "DMAR" not in appliance.console.read_text()


def test_the_initiator_verifies_a_linux_target(host: Host, linux: LinuxGuest) -> None:
    linux.run(f"""
        modprobe -a configfs nvmet_rdma
        modprobe brd rd_nr=1 rd_size=65536
        mount -t configfs none /sys/kernel/config
        cd /sys/kernel/config/nvmet
        subsystem=$PWD/subsystems/{configs.NQN}
        mkdir -p $subsystem/namespaces/1 ports/1
        echo 1 >$subsystem/attr_allow_any_host
        printf /dev/ram0 >$subsystem/namespaces/1/device_path
        echo 1 >$subsystem/namespaces/1/enable
        cd ports/1
        echo rdma >addr_trtype
        echo ipv4 >addr_adrfam
        echo {linux.rdma.ip} >addr_traddr
        echo {configs.SERVICE} >addr_trsvcid
        ln -s $subsystem subsystems/""")
    initiator = Initiator(host, ferrule_run(af_packet("host", host.rdma.ip)), configs.initiator(
        configs.attachment(linux.rdma.ip), keep_alive_timeout_ms=60_000))
    for size in 512, 4096, 65536, 1 << 20:
        initiator.run("verify", size, depth=4)
        # Linux frees an I/O queue in the background, and refuses its ID to the next until then.
        linux.run("until [ $(rdma resource show qp | grep -c 'type RC') = 1 ]; do sleep .1; done")

    (disk,) = initiator.ask("bdev_get_iostat")["bdevs"]
    (device,) = ferrule_stat(host, initiator.process)
    assert device["counters"]["rx_bytes"] >= disk["bytes_read"] >= 4 << 20
    initiator.stop()
    linux.run("! cmp -s -n 1M /dev/ram0 /dev/zero")
    assert linux.run("dmesg").count("creating nvm controller") == 1
