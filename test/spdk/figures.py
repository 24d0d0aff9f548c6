# SPDX-License-Identifier: BSD-3-Clause
"""./dev spdk DIRECTORY --bench: SPDK on Ferrule against SPDK's NVMe/TCP. See doc/spdk.md."""
import argparse
import os
import signal
import statistics
import sys
from typing import Callable, NamedTuple

import configs
import machine
from image import create_share
from links import CPUS, Port, ferrule_run, memif
from machines import Host, Machine, create_switch
from programs import BDEVPERF, LIBRARIES, SPDK, Initiator, Target
from tables import spread

LOOPBACK = "127.0.0.1"
DISK = configs.malloc_disks(256)
DEPTH = 32
WARM_UP_SECONDS = 1
TARGET_CPU, INITIATOR_CPU = CPUS[:2]
NVMF_LIBRARY = "libspdk_event_nvmf.so"

# Takes the host, the transport (RDMA or TCP) and the seconds.
Measure = Callable[[Host, str, int], float]


def prefix(trtype: str, cpu: int, *ports: Port) -> str:
    """Keeps every thread on the reactor's CPU, so that Ferrule's cannot borrow another."""
    return f"taskset -c {cpu} " + (ferrule_run(*ports, cpus=[cpu]) if trtype == "RDMA" else "")


def two_processes(workload: str, size: int, depth: int, figure: str, scale: float) -> Measure:
    def measure(host: Host, trtype: str, seconds: int) -> float:
        link = memif()
        ip = link.target.ip if trtype == "RDMA" else LOOPBACK
        target = Target(host, prefix(trtype, TARGET_CPU, link.target),
                        configs.target([ip], DISK, trtype), [TARGET_CPU])
        initiator = Initiator(host, prefix(trtype, INITIATOR_CPU, link.initiator),
                              configs.initiator(configs.attachment(ip, trtype)), [INITIATOR_CPU],
                              options="")
        initiator.run(workload, size, depth, WARM_UP_SECONDS)
        (job,) = initiator.run(workload, size, depth, seconds)
        initiator.stop()
        target.stop()
        return job[figure] * scale
    return measure


def one_reactor(host: Host, trtype: str, seconds: int) -> float:
    """bdevperf has no target of its own, so it is given SPDK's as a library."""
    both = Initiator(host, f"{prefix(trtype, TARGET_CPU)} env LD_PRELOAD={NVMF_LIBRARY}",
                     configs.target([LOOPBACK], DISK, trtype), [TARGET_CPU],
                     options=f"-T {configs.CONTROLLER}n1")
    both.ask("bdev_nvme_attach_controller", **configs.attachment(LOOPBACK, trtype))
    both.run("randread", 4096, DEPTH, WARM_UP_SECONDS)
    before = both.cpu_seconds()
    (job,) = both.run("randread", 4096, DEPTH, seconds)
    spent = both.cpu_seconds() - before
    both.ask("bdev_nvme_detach_controller", name=configs.CONTROLLER)
    both.stop()
    return job["iops"] * job["runtime"] / spent / 1e3


class Row(NamedTuple):
    title: str
    measure: Measure


ROWS = {
    "read": Row("Two processes, 4 KiB random read at depth 32, kIOPS",
                two_processes("randread", 4096, DEPTH, "iops", 1e-3)),
    "write": Row("The same, 4 KiB random write, kIOPS",
                 two_processes("randwrite", 4096, DEPTH, "iops", 1e-3)),
    "large": Row("The same, 128 KiB random read, kIOPS",
                 two_processes("randread", 131072, DEPTH, "iops", 1e-3)),
    "latency": Row("The same, 4 KiB random read at depth 1, mean µs",
                   two_processes("randread", 4096, 1, "avg_latency_us", 1)),
    "reactor": Row("Both ends on one reactor, 4 KiB random read, thousands per CPU-second",
                   one_reactor),
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev spdk DIRECTORY --bench",
                                     description="doc/spdk.md gives the method.")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"only these: {', '.join(ROWS)}")
    parser.add_argument("--rounds", type=positive, default=7, metavar="N",
                        help="runs of each transport for each row (7)")
    parser.add_argument("--seconds", type=positive, default=2, metavar="N",
                        help="the length of a run, after its warm-up (2)")
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"there is no row '{unknown[0]}'; the rows are {', '.join(ROWS)}")
    arguments.rows = list(dict.fromkeys(arguments.rows or ROWS))
    if "reactor" in arguments.rows and not (SPDK / "build/lib" / NVMF_LIBRARY).exists():
        print("The row 'reactor' is left out: it needs SPDK's shared libraries.", file=sys.stderr)
        arguments.rows.remove("reactor")
        if not arguments.rows:
            sys.exit(1)
    return arguments


def run_rounds(host: Host, arguments: argparse.Namespace) -> dict[str, dict[str, list[float]]]:
    samples: dict[str, dict[str, list[float]]] = {
        name: {"RDMA": [], "TCP": []} for name in arguments.rows}
    for index in range(arguments.rounds):
        for name, row in samples.items():
            # The transports take turns to go first.
            for trtype in list(row)[::-1 if index % 2 else 1]:
                row[trtype].append(ROWS[name].measure(host, trtype, arguments.seconds))
            print(f"round {index + 1} of {arguments.rounds}, {name}: "
                  f"Ferrule {row['RDMA'][-1]:.1f}, TCP {row['TCP'][-1]:.1f}", file=sys.stderr)
    return samples


def print_table(samples: dict[str, dict[str, list[float]]]) -> None:
    print("\n| | Ferrule | NVMe/TCP | Ratio |\n|---|---|---|---|")
    for name, row in samples.items():
        ratios = [ours / theirs for ours, theirs in zip(row["RDMA"], row["TCP"])]
        print(f"| {ROWS[name].title} | {spread(row['RDMA'])} | {spread(row['TCP'])} | "
              f"{statistics.median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f}) |")


def main() -> None:
    arguments = parse_arguments()
    if os.getpid() != 1:
        sys.exit("start this with ./dev spdk, which gives it namespaces of its own")
    facts = machine.describe() | {"Kernel": os.uname().release,
                                  "Load before the run": f"{os.getloadavg()[0]:.2f}"}
    create_share()
    create_switch()
    host = Host()
    facts["SPDK"] = host.run(f"{LIBRARIES} {BDEVPERF} --version").split()[1]
    facts["Runs"] = f"{arguments.rounds} of {arguments.seconds} s for each figure"
    try:
        print_table(run_rounds(host, arguments))
    except (AssertionError, OSError) as error:
        logs = (process.output[-1500:] for process in Machine.processes[-2:])
        sys.exit("\n".join([*logs, f"A run failed, so there are no figures: {error}"]))
    print("\n| Machine | |\n|---|---|")
    for name, value in facts.items():
        print(f"| {name} | {value} |")


if __name__ == "__main__":
    # The first process of a namespace gets only the signals that it handles.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(1)
