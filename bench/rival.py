# SPDX-License-Identifier: BSD-3-Clause
"""Runs UCX over TCP or qperf, both ends, in the empty network namespace that it is started in.

usage: rival.py ucx|qperf TEST BYTES SECONDS. Prints figures in ferrule-perf's units, as JSON.
"""
import csv
import json
import os
import re
import subprocess
import sys
import time


def exchange(server: list[str], client: list[str]) -> str:
    """Runs a client against a server, each on a CPU of its own."""
    cpus = sorted(os.sched_getaffinity(0))
    # Without a terminal, a ucx_perftest that is built with MPI takes itself for a rank.
    _, terminal = os.openpty()
    with subprocess.Popen(['taskset', '-c', str(cpus[1 % len(cpus)]), *server], stdin=terminal,
                          stdout=subprocess.DEVNULL) as listener:
        try:
            while listener.poll() is None and not subprocess.check_output(['ss', '-Hltn']):
                time.sleep(0.01)
            return subprocess.check_output(['taskset', '-c', str(cpus[0]), *client], stdin=terminal,
                                           text=True)
        finally:
            listener.kill()


def ucx(test: str, size: int, seconds: float) -> dict[str, float]:
    os.environ.update(UCX_TLS='tcp', UCX_NET_DEVICES='lo')
    count = int(seconds / (8e-6 + size / 3e9)) + 10  # it has no time limit of its own
    output = exchange(['ucx_perftest'], ['ucx_perftest', '127.0.0.1', '-t', test, '-s', str(size),
                                         '-n', str(count), '-w', str(count // 10), '-f', '-v'])
    row = next(csv.DictReader(line for line in output.splitlines() if line.count(',') > 5))
    if test.endswith('_lat'):
        return {'p50_ns': 2e3 * float(row['50.0_percentile_lat'])}  # it reports half round trips
    rate = float(row['overall_mr'])
    return {'gbps': rate * size * 8 / 1e9, 'mops': rate / 1e6}


def qperf(test: str, size: int, seconds: float) -> dict[str, float]:
    output = exchange(['qperf'], ['qperf', '127.0.0.1', '--time', str(max(1, round(seconds))),
                                  '--msg_size', str(size), '--unify_units', '--precision', '6',
                                  test])
    value = float(re.findall(r'=\s+([\d.]+)', output)[0])
    if test.endswith('_lat'):
        return {'p50_ns': 2 * value}  # it reports the mean of half round trips
    return {'gbps': value * 8 / 1e9, 'mops': value / size / 1e6}


if __name__ == '__main__':
    subprocess.run(['ip', 'link', 'set', 'lo', 'up'], check=True)
    program = {'ucx': ucx, 'qperf': qperf}[sys.argv[1]]
    print(json.dumps(program(sys.argv[2], int(sys.argv[3]), float(sys.argv[4]))))
