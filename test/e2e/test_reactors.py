# SPDX-License-Identifier: BSD-3-Clause
"""The drop-in inside a program that has a DPDK of its own: reactor_app.c, shared and static."""
import contextlib
import json
import os
import re
import subprocess
import time
from pathlib import Path

import pytest

BUILD = Path(os.environ["FERRULE_BUILD"])
TIMEOUT = float(os.environ.get("FERRULE_TEST_TIMEOUT", "120"))
CPUS = sorted(os.sched_getaffinity(0))[:2]
# The program leaves its objects, as SPDK does.
ENVIRONMENT = dict(os.environ, ASAN_OPTIONS="detect_leaks=0")
ENVIRONMENT.pop("LD_LIBRARY_PATH", None)
LOOPBACK = ["--ip=192.0.2.1/24", "--ip=192.0.2.2/24"]
SMALL_EAL = ["--no-huge", "-m", "256", "--no-shconf", "--no-telemetry"]
SHARING = "shares a CPU with a reactor"
TWO_PORTS = [f"--vdev=net_memif0,role=server,socket=/reactors-{os.getpid()}",
             "--vdev", f"net_memif1,role=client,socket=/reactors-{os.getpid()}", "--",
             "--port=net_memif0", "--ip=192.0.2.1/24", "--port=net_memif1", "--ip=192.0.2.2/24"]


def memory_options():
    free = Path("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages")
    if free.exists() and int(free.read_text()) >= 256 and os.geteuid() == 0:
        return ["--in-memory", "--match-allocations", "--no-telemetry", "--iova-mode=va"]
    return SMALL_EAL


class App:
    def __init__(self, process, log):
        self.process, self.log = process, log

    def engines(self):
        shown = subprocess.check_output([BUILD / "app/stat/ferrule-stat", "--json",
                                         str(self.process.pid)], env=ENVIRONMENT)
        return [device["engines"] for device in json.loads(shown)["devices"]]

    def background(self):
        tasks = Path(f"/proc/{self.process.pid}/task")
        return min(int(comm.parent.name) for comm in tasks.glob("*/comm")
                   if comm.read_text() == "ferrule-service\n")

    def cpu_time(self, task):
        return int(Path(f"/proc/{self.process.pid}/task/{task}/schedstat").read_text().split()[0])

    def await_a_sleeping_background(self):
        deadline, tasks = time.monotonic() + TIMEOUT, (self.background(), self.process.pid)
        while True:
            before = [self.cpu_time(task) for task in tasks]
            time.sleep(0.1)
            background, reactor = (self.cpu_time(task) - old for task, old in zip(tasks, before))
            if background < reactor / 10:
                return
            assert time.monotonic() < deadline, "the background thread never sleeps"

    def finish(self):
        output, _ = self.process.communicate("", TIMEOUT)
        assert self.process.returncode == 0 and output.endswith("cleaned up\n")
        return output


@contextlib.contextmanager
def running(folder, program, options, cpus):
    lcores = ",".join(f"{i}@{cpu}" for i, cpu in enumerate(cpus))
    command = ["taskset", "-c", ",".join(map(str, CPUS)), BUILD / "lib/compat/ferrule-run",
               *options, BUILD / "test/e2e" / program, "--no-pci", "--lcores", lcores,
               *memory_options()]
    log = folder / "log"
    with log.open("w") as errors, subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, text=True,
            env=ENVIRONMENT) as process:
        try:
            assert process.stdout and "running\n" in iter(process.stdout.readline, "")
            yield App(process, log)
        finally:
            process.kill()
            print(log.read_text(errors="replace")[-6000:])


def assert_each_engine_works(engines, count, qps):
    assert len(engines) == count
    for engine in engines:
        assert engine["qps"] == qps and engine["counters"]["rx_packets"] > 0


def test_ports_are_probed_into_the_programs_eal(tmp_path):
    with running(tmp_path, "reactor_app", TWO_PORTS, CPUS) as app:
        devices = app.engines()
        assert len(devices) == 2
        for engines in devices:
            assert_each_engine_works(engines, len(CPUS), qps=1)
        app.await_a_sleeping_background()
        assert re.search(r"^[1-9]\d* memory events", app.finish())
        assert SHARING in app.log.read_text() and "ignored" not in app.log.read_text()


def test_two_reactors_may_share_one_engine_and_other_eal_options_are_ignored(tmp_path):
    options = ["-l", "77", "--", "--engines=1", *LOOPBACK]
    with running(tmp_path, "reactor_app", options, CPUS) as app:
        assert_each_engine_works(app.engines()[0], 1, qps=2 * len(CPUS))
        app.finish()
        assert "such as -l, are ignored" in app.log.read_text()


def test_a_static_dpdk_gets_an_engine_for_each_reactor(tmp_path):
    with running(tmp_path, "reactor_app_static", SMALL_EAL + TWO_PORTS, CPUS) as app:
        for engines in app.engines():
            assert_each_engine_works(engines, len(CPUS), qps=1)
        app.await_a_sleeping_background()
        app.finish()
        assert SHARING in app.log.read_text()


@pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
@pytest.mark.parametrize("program", ["reactor_app", "reactor_app_static"])
def test_the_background_thread_takes_a_cpu_that_is_free(tmp_path, program):
    with running(tmp_path, program, LOOPBACK, CPUS[:1]) as app:
        assert os.sched_getaffinity(app.background()) == {CPUS[1]}
        app.await_a_sleeping_background()
        app.finish()
        assert SHARING not in app.log.read_text()


def test_a_cpu_that_the_user_chose_is_kept_but_announced(tmp_path):
    options = ["-l", str(CPUS[0]), *SMALL_EAL, "--", *LOOPBACK]
    with running(tmp_path, "reactor_app_static", options, CPUS[:1]) as app:
        assert os.sched_getaffinity(app.background()) == {CPUS[0]}
        app.finish()
        assert SHARING in app.log.read_text()


@pytest.mark.parametrize("program, cause", [("reactor_app", "cannot probe 'net_absent0'"),
                                            ("reactor_app_exporting", "without --export-dynamic")])
def test_a_failure_to_start_names_its_cause(program, cause):
    done = subprocess.run([BUILD / "lib/compat/ferrule-run", "--vdev=net_absent0", "--", *LOOPBACK,
                           BUILD / "test/e2e" / program, "--no-pci", *SMALL_EAL],
                          capture_output=True, text=True, timeout=TIMEOUT, env=ENVIRONMENT)
    assert done.returncode == 1 and cause in done.stderr
