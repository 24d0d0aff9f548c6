# SPDX-License-Identifier: BSD-3-Clause
"""examples/nvmeof-target on a VFIO NIC, against Linux's own nvme-rdma host."""
import ctypes
import json
import re
import struct

import pytest

from fio import fio, verified_bytes
from image import SHARE
from machines import LinuxGuest, built
from process import TIMEOUT, Process, wait_until

NQN = "nqn.2026-01.com.example:lab"
HOST_NQN = "nqn.2026-01.com.example:host"
HOST = f"--hostnqn {HOST_NQN} --hostid 5e1f7c1a-0b52-4c7e-9a41-3d2f6b8c9e10"
STRANGER = f"--hostnqn {HOST_NQN}2 --hostid 0c7d2a44-6b1e-4f3a-8d55-91e0b7a3c624"
IMAGE = "/tmp/nvmeof.img"
FILE_UUID = "a20e870b-1ad3-8a83-9102-66545067a695"
FILE, RAM = "/dev/nvme0n1", "/dev/nvme0n2"
# Linux resends a lost packet after 2 s, and its keep-alive waits behind that.
KEEP_ALIVE = 10


class Appliance:
    """The target's process, and Linux's connection to it."""

    def __init__(self, server, client: LinuxGuest):
        self.server = server
        self.client = client
        self.target: Process

    def start(self, disks=f"--file {IMAGE} --ram 32M", hosts=f"--allow-host {HOST_NQN}"):
        self.target = self.server.ferrule(
            "examples/nvmeof-target/nvmeof-target",
            f"--ip {self.server.rdma.cidr6} --nqn {NQN} --sleep {hosts} {disks}")
        self.target.expect("serving .* with 2 lcores")

    def connect(self, *devices, io_timeout=120):
        self.client.run(f"""
            echo {io_timeout} >/sys/module/nvme_core/parameters/io_timeout
            nvme connect {HOST} -t rdma -a {self.server.rdma.ip} -s 4420 -n {NQN} \\
                --reconnect-delay 1 --keep-alive-tmo {KEEP_ALIVE}
            for disk in {' '.join(devices)}; do until [ -b $disk ]; do sleep .1; done; done""")

    def verify(self, disk, sizes, options=""):
        return verified_bytes(self.client.run(fio(disk, sizes, options), 2 * TIMEOUT))

    def controllers(self):
        return len(re.findall(f"controller \\d+ of {NQN}", self.target.output))


@pytest.fixture(scope="module")
def initiator(image):
    """Two CPUs make Linux open two I/O queues, one for each of the target's lcores."""
    guest = LinuxGuest(image, "initiator", cpus=2)
    guest.run("modprobe -a crc32c_generic ext4")
    yield guest
    guest.stop()


@pytest.fixture
def appliance(vfio, initiator):
    vfio.run(f"truncate -s 64M {IMAGE}")
    initiator.run("modprobe nvme_rdma")
    appliance = Appliance(vfio, initiator)
    yield appliance
    initiator.run(f"""
        ! mountpoint -q /mnt || umount -l /mnt
        nvme disconnect -n {NQN}
        until rmmod nvme_rdma; do sleep .1; done""")
    # The device refuses to close if anything of a host is left.
    assert appliance.target.kill("TERM") == 0
    vfio.run(f"rm {IMAGE}")


def test_discovery_ext4_and_fio(appliance, initiator, vfio):
    appliance.start()
    for address in vfio.rdma.ip, vfio.rdma.ip6:
        records = json.loads(initiator.run(
            f"nvme discover {HOST} -t rdma -a {address} -s 4420 -o json"))["records"]
        assert [(r["subnqn"], r["traddr"].strip(), r["trsvcid"].strip(), r["trtype"])
                for r in records] == [(NQN, address, "4420", "rdma")]

    appliance.connect(FILE, RAM)
    facts = initiator.run(f"""
        cat /sys/class/nvme/nvme0/queue_count
        blockdev --getsize64 {FILE} {RAM}""")
    assert facts.split() == ["3", str(64 << 20), str(32 << 20)]
    initiator.run(f"cmp -n 2M {RAM} /dev/zero")
    names = initiator.run("cat /sys/block/nvme0n[12]/uuid /sys/block/nvme0n[12]/nguid").split()
    assert names[0] == FILE_UUID != names[1] and names[2:] == names[:2]
    assert initiator.run("cat /sys/block/nvme0n1/wwid").strip() == f"uuid.{FILE_UUID}"

    initiator.run(f"""
        mkfs.ext4 -q {FILE}
        mkdir /tmp/tree
        cp -r /usr/include/linux/netfilter /tmp/tree
        head -c 4M /dev/urandom >/tmp/tree/large
        mount {FILE} /mnt
        cp -r /tmp/tree /mnt
        umount /mnt
        echo 3 >/proc/sys/vm/drop_caches
        mount {FILE} /mnt
        diff -r /tmp/tree /mnt/tree
        umount /mnt""")
    # The file is a plain image, which other tools can read.
    vfio.run(f"e2fsck -fn {IMAGE}")

    small = {"512-512": "128k", "512-64k": "2m"}
    assert appliance.verify(FILE, {**small, "1m-1m": "32m"}) >= 34 << 20
    assert appliance.verify(RAM, {**small, "1m-1m": "4m"}) >= 6 << 20
    health = json.loads(initiator.run("nvme smart-log /dev/nvme0 -o json"))
    assert int(health["host_write_commands"]) > 800
    assert appliance.controllers() == 1


def test_a_host_that_is_not_listed_is_refused(appliance, initiator, vfio):
    appliance.start()
    where = f"{STRANGER} -t rdma -a {vfio.rdma.ip} -s 4420"
    assert NQN not in initiator.run(f"! nvme discover {where}")
    initiator.run(f"! nvme connect {where} -n {NQN}")
    assert initiator.run("dmesg").count(f"is not allowed, hostnqn: {HOST_NQN}2") == 2
    appliance.target.expect(f"{HOST_NQN}2 at .* is refused")
    assert appliance.controllers() == 0

    assert appliance.target.kill("TERM") == 0
    appliance.start(hosts="--allow-any-host")
    assert NQN in initiator.run(f"nvme discover {where}")


def verify_with_loss(appliance, options=""):
    sizes = {"512-512": "16k", "512-64k": "1m", "1m-1m": "4m"}
    with appliance.client.loss(1):
        assert appliance.verify(FILE, sizes, options) >= 5 << 20
        assert appliance.client.frames_lost() > 0


def test_fio_with_loss(appliance):
    """rxe stops sending when it must go back over a fast registration, which a lost command causes.

    The host then times out and reconnects. The data must come through that too.
    """
    appliance.start()
    appliance.connect(FILE, io_timeout=10)
    verify_with_loss(appliance)


def test_loss_costs_no_reconnect_without_fast_registration(appliance, initiator):
    """With this option, Linux uses one standing key for contiguous buffers."""
    initiator.run("""
        rmmod nvme_rdma
        modprobe nvme_rdma register_always=N
        echo 32 >/proc/sys/vm/nr_hugepages""")
    appliance.start()
    appliance.connect(FILE)
    verify_with_loss(appliance, "--iomem=shmhuge --hugepage-size=2m")
    assert appliance.controllers() == 1


def test_acknowledged_writes_survive_kill(appliance, initiator, vfio):
    appliance.start(f"--file {IMAGE}")
    appliance.connect(FILE)
    # Each block is written once, so one that was acknowledged and then lost stays lost.
    load = initiator.start(fio(FILE, {"4k-64k": "16m"}, "--rate=,2m"))
    wait_until(lambda: int(vfio.run(f"du -k {IMAGE}").split()[0]) > 1024, "writes to arrive")
    assert appliance.target.kill() == 128 + 9
    assert 1024 < int(vfio.run(f"du -k {IMAGE}").split()[0]) < 15 << 10

    appliance.start(f"--file {IMAGE}")
    assert verified_bytes(load.finish()) >= 15 << 20
    assert appliance.controllers() == 1


def start_protected(appliance):
    appliance.server.run(f"""
        rm {IMAGE}
        {built('examples/nvmeof-target/nvmeof-target')} --format 16M {IMAGE}""")
    appliance.start(f"--protected-file {IMAGE} --protected-ram 16M")
    appliance.connect(FILE, RAM)


def t10_guard(data):
    isal = ctypes.CDLL("libisal.so.2")
    return isal.crc16_t10dif(0, data, ctypes.c_uint64(len(data))) & 0xffff


def slot(lba):
    return lba // 7 * 4096 + lba % 7 * 528


def test_protected_namespaces(appliance, initiator, vfio):
    start_protected(appliance)
    assert initiator.run(f"blockdev --getsize64 {FILE} {RAM}").split() == [str(16 << 20)] * 2
    initiator.run(f"cmp -n 1M {FILE} /dev/zero")
    for disk in FILE, RAM:
        assert appliance.verify(disk, {"512-512": "64k", "512-64k": "1m", "1m-1m": "4m"}) >= 5 << 20

    # Without PRACT the tuples cross the wire: block 5 is read, refused as 6, and taken as 5.
    raw = f"nvme io-passthru {FILE} -n 1 -l 520 --cdw12 {0x14000000}"
    initiator.run(f"{raw} -o 2 -r -b --cdw10 5 --cdw14 5 >/tmp/block")
    assert initiator.run("tail -c 4 /tmp/block | od -An -tx1").split() == ["00", "00", "00", "05"]
    write = f"{raw} -o 1 -w -i /tmp/block"
    assert "Reference Tag" in initiator.run(f"! {write} --cdw10 6 --cdw14 6 2>&1")
    initiator.run(f"{write} --cdw10 5 --cdw14 5")

    copy = f"dd of={IMAGE} bs=1 conv=notrunc status=none"
    vfio.run(f"""
        printf 'bit rot' | {copy} seek={slot(100) + 9}
        {copy} if={IMAGE} skip={slot(201)} seek={slot(200)} count=528""")
    for lba, status in (100, "Guard Check"), (200, "Reference Tag Check"):
        read = f"dd if={FILE} of=/dev/null bs=512 count=1 iflag=direct"
        assert "Invalid or incomplete" in initiator.run(f"! {read} skip={lba} 2>&1")  # EILSEQ
        assert status in initiator.run(f"! {raw} -o 2 -r --cdw10 {lba} --cdw14 {lba} 2>&1")
        appliance.target.expect(f"block {lba}: bad-")
        initiator.run(f"""
            {read} skip={lba + 1}
            dd if=/dev/zero of={FILE} bs=512 count=1 oflag=direct seek={lba}
            {read} skip={lba}""")

    initiator.run(f"""
        mkfs.ext4 -q {FILE}
        mount {FILE} /mnt
        cp -r /usr/include/linux/netfilter /mnt
        umount /mnt
        echo 3 >/proc/sys/vm/drop_caches
        mount {FILE} /mnt
        diff -r /usr/include/linux/netfilter /mnt/netfilter""")
    assert appliance.controllers() == 1


def test_a_kill_leaves_each_block_with_its_tuple(appliance, initiator, vfio):
    start_protected(appliance)
    initiator.run(f"head -c 4M /dev/urandom | dd of={FILE} bs=1M iflag=fullblock oflag=direct")
    before = vfio.run(f"md5sum {IMAGE}")
    load = initiator.start(fio(FILE, {"4k-64k": "4m"}, "--rate=,1m"))
    wait_until(lambda: vfio.run(f"md5sum {IMAGE}") != before, "writes to arrive")
    assert appliance.target.kill() == 128 + 9

    # Before the host writes anything again, every tuple is checked here.
    vfio.run(f"head -c {slot(8192)} {IMAGE} >{SHARE}/killed.pi")
    image = (SHARE / "killed.pi").read_bytes()
    (SHARE / "killed.pi").unlink()
    for lba in range(8192):
        data, *fields = struct.unpack_from(">512sHHI", image, slot(lba))
        assert fields == [t10_guard(data), 0, lba]

    appliance.start(f"--protected-file {IMAGE}")
    assert verified_bytes(load.finish()) >= 3 << 20
