# SPDX-License-Identifier: BSD-3-Clause
"""UCX, libfabric, Open MPI and fio on a local network, with the commands of the manual."""
import subprocess
import sys
from pathlib import Path

import pytest

from members import loopback, run_pair, started  # noqa: F401
from middleware_programs import MORE_PAIRS, PAIRS, RC
from test_ferrule_run import ENVIRONMENT, RUN, TIMEOUT, await_fact, stat
from verbs_programs import Pair

RANKS = 4
ONE_SIDED_BY_UCX = ("--mca btl self --mca osc ucx --mca opal_common_ucx_tls any "
                    f"--mca opal_common_ucx_devices any -x UCX_TLS={RC},self")
MPI_OPTIONS = {
    "ucx": f"--mca pml ucx {ONE_SIDED_BY_UCX}",
    "libfabric": "--mca pml ob1 --mca osc rdma --mca btl self,ofi --mca btl_ofi_mode 2 "
                 "--mca btl_ofi_provider_include verbs",
    # Open MPI 5 has no one-sided calls over libfabric's tagged messages.
    "libfabric-tagged": "--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include verbs "
                        + ONE_SIDED_BY_UCX,
}


def fio(verb):
    # fio allows no RNR retry, so the server has a receive for every block.
    command = "fio --name=job --ioengine=rdma --port=8998 --bs=64k --size=2m --thread"
    return Pair(f"fio-{verb}", f"{command} --rw=read --iodepth=32",
                f"{command} --rw=write --iodepth=8 --hostname={{rdma}} --verb={verb}",
                r"err= 0:[\s\S]* io=2048KiB", 8998)


@pytest.mark.parametrize("pair", [*PAIRS, *MORE_PAIRS, *map(fio, ("write", "read", "send"))],
                         ids=str)
def test_program(tmp_path, pair):
    run_pair(pair, tmp_path)


@pytest.mark.parametrize("library", MPI_OPTIONS)
def test_open_mpi(tmp_path, library):
    log = tmp_path / "log"
    command = (f"--net job mpirun --allow-run-as-root --oversubscribe -n {RANKS} "
               f"{MPI_OPTIONS[library]} {sys.executable} -B -m mpi4py")
    with started(log, [RUN, *command.split(), Path(__file__).with_name("mpi_ranks.py")]) as job:
        await_fact(job, lambda: log.read_text().count("is content") == RANKS)
        received = [device["counters"]["rx_bytes"] for process in stat()["processes"]
                    for device in stat(process["pid"])["devices"]]
        assert len(received) == RANKS and min(received) > 5_000_000
        job.communicate(b"\n", TIMEOUT)
    assert job.returncode == 0


def test_libfabric_offers_its_socket_providers_no_address_of_the_device():
    def sockets(*launcher):
        return subprocess.check_output([*launcher, "fi_info", "-v", "-p", "tcp"], text=True,
                                       env=ENVIRONMENT, timeout=TIMEOUT).count("src_addr: fi_")

    assert sockets(RUN, "--net", "job") == sockets() > 0
