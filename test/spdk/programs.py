# SPDX-License-Identifier: BSD-3-Clause
"""Runs nvmf_tgt and bdevperf on the host, and asks them what they have done."""
import itertools
import json
import os
import re
import shlex
from pathlib import Path
from typing import Any, Callable

import configs
from links import CPUS
from machines import Machine, built
from process import TIMEOUT, Process, wait_until
from rpc import Call

SPDK = Path(os.environ["FERRULE_SPDK"])
NVMF_TGT = shlex.quote(str(SPDK / "build/bin/nvmf_tgt"))
BDEVPERF = shlex.quote(str(SPDK / "build/examples/bdevperf"))
LIBRARIES = "LD_LIBRARY_PATH=" + shlex.quote(f"{SPDK}/build/lib:{SPDK}/dpdk/build/lib")
# It touches no device and no file of the machine, and needs neither root nor a hugetlbfs mount.
CONTAINED = ("--no-pci --iova-mode va --env-context=--in-memory --disable-cpumask-locks "
             "--num-trace-entries 0 --limit-coredump")
FOR_EVER = 1_000_000

# One of bdevperf's jobs, as it reports it.
Job = dict[str, Any]


def ferrule_stat(machine: Machine, process: Process) -> list[dict[str, Any]]:
    """The process's devices, as seen from outside."""
    report = machine.run(f"{built('app/stat/ferrule-stat')} --json {process.pid}")
    return json.loads(report)["devices"]


class Program:
    _numbers = itertools.count()

    def __init__(self, host: Machine, command: str, config: list[configs.Step],
                 cpus: list[int]) -> None:
        """Returns once the configuration is in force. There is a reactor on each of the CPUs."""
        self._socket = Path(f"/run/spdk-{next(self._numbers)}.sock")
        self.process = host.start(f"{LIBRARIES} exec {command} {CONTAINED} -r {self._socket} "
                                  f"-m [{','.join(map(str, cpus))}] -c {configs.save(config)}")
        self.wait_for(self._is_ready, "its start")

    def _is_ready(self) -> bool:
        try:
            return self.ask("framework_wait_init")
        except (FileNotFoundError, ConnectionError):
            return False

    def ask(self, method: str, **params: Any) -> Any:
        return Call(self._socket, method, params).result()

    def wait_for(self, condition: Callable[[], object], what: str) -> None:
        def holds() -> object:
            status = self.process.status
            assert status is None, f"{self.process.name}\nended with {status} before {what}"
            return condition()
        wait_until(holds, what)

    def status_field(self, name: str) -> int:
        """A number from /proc/PID/status. Those of a thread are the main reactor's."""
        match = re.search(rf"^{name}:\s*(\d+)", self._proc("status"), re.MULTILINE)
        assert match
        return int(match[1])

    def cpu_seconds(self) -> float:
        """User and system time, of all threads."""
        fields = self._proc("stat").rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def _proc(self, name: str) -> str:
        return Path(f"/proc/{self.process.pid}/{name}").read_text()

    def stop(self) -> None:
        status = self.process.kill("TERM")
        assert status == 0, f"{self.process.name}\nended with {status}"


class Target(Program):
    def __init__(self, host: Machine, prefix: str, config: list[configs.Step],
                 cpus: list[int] = CPUS[:1], options: str = "") -> None:
        super().__init__(host, f"{prefix} {NVMF_TGT} {options}", config, cpus)

    def disk_total(self, name: str) -> int:
        """The sum over its disks of a figure such as bytes_read."""
        return sum(disk[name] for disk in self.ask("bdev_get_iostat")["bdevs"])

    def poll_groups(self) -> list[dict[str, Any]]:
        """There is one for each reactor."""
        return self.ask("nvmf_get_stats")["poll_groups"]

    def rdma_figures(self, name: str, device: str = "ferrule0") -> list[int]:
        """What each reactor has counted on that device, such as `requests`."""
        return [poller[name] for group in self.poll_groups() for transport in group["transports"]
                for poller in transport["devices"] if poller["name"] == device]

    def controllers(self) -> list[int]:
        return [controller["cntlid"] for controller in
                self.ask("nvmf_subsystem_get_controllers", nqn=configs.NQN)]


class Initiator(Program):
    """bdevperf. Each disk has a job, and each job has a thread and a queue."""

    def __init__(self, host: Machine, prefix: str, config: list[configs.Step],
                 cpus: list[int] = CPUS[1:2], options: str = "-U") -> None:
        """With -U every write has new data, so that one that is lost cannot verify."""
        super().__init__(host, f"{prefix} {BDEVPERF} -z {options}", config, cpus)
        self._load: Call

    def _begin(self, workload: str, size: int, depth: int, seconds: int) -> Call:
        return Call(self._socket, "perform_tests", dict(
            workload_type=workload, io_size=str(size), queue_depth=depth, time_in_sec=seconds))

    def _sound(self, jobs: list[Job]) -> list[Job]:
        assert "mismatch" not in self.process.output, "bdevperf read back the wrong data"
        assert jobs and all(job["iops"] > 0 and job["io_failed"] == 0 for job in jobs), jobs
        return jobs

    def run(self, workload: str, size: int, depth: int, seconds: int = 1) -> list[Job]:
        jobs = self._begin(workload, size, depth, seconds).result(seconds + TIMEOUT)["results"]
        assert all((job["workload"], job["io_size"]) == (workload, size) for job in jobs)
        return self._sound(jobs)

    def start_verifying(self, size: int = 16384, depth: int = 16) -> None:
        self._load = self._begin("verify", size, depth, FOR_EVER)

    def reads(self) -> list[int]:
        """How many reads each disk has completed. Verifying compares every one."""
        disks = self.ask("bdev_get_iostat")["bdevs"]
        assert disks, "bdevperf has lost its disks"
        return [disk["num_read_ops"] for disk in disks]

    def await_reads(self, count: int = 500) -> None:
        """Waits until each disk has completed that many more."""
        before = self.reads()
        self.wait_for(lambda: all(now >= then + count for now, then in zip(self.reads(), before)),
                      f"{count} more reads")

    def finish_verifying(self) -> list[Job]:
        """This ends the program, as nothing else stops a run early."""
        self.stop()
        return self._sound(self._load.result()["results"])
