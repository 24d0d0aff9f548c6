# SPDX-License-Identifier: BSD-3-Clause
"""Programs on a local network, in the network namespace that meson gives each test."""
import contextlib
import io
import os
import subprocess

import pytest

from test_ferrule_run import ENVIRONMENT, RUN, TIMEOUT, await_fact, is_listening

FIRST = "198.18.0.1"
NAMES = {"gid": 0, "rdma": FIRST, "kernel": "127.0.0.1"}


@pytest.fixture(scope="module", autouse=True)
def loopback():
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True,
                   env=dict(PATH=ENVIRONMENT["PATH"]))


@contextlib.contextmanager
def started(log, words, stdin=subprocess.PIPE):
    with log.open("w") as output, subprocess.Popen(
            words, stdin=stdin, stdout=output, stderr=output, env=ENVIRONMENT) as process:
        try:
            yield process
        finally:
            process.kill()
            print(log.name, log.read_text(errors="replace")[-2000:], sep=":\n")


def member(log, command, stdin=subprocess.PIPE):
    words = f"--net job --verbose --listener-wait 60000 {command}".split()
    return started(log, [RUN, *words], stdin)


def run_pair(pair, folder):
    logs = folder / "server", folder / "client"
    # Without a terminal, a ucx_perftest that is built with MPI takes itself for a rank.
    keyboard, terminal = map(io.FileIO, os.openpty())
    with keyboard, terminal, member(logs[0], pair.server.format(**NAMES), terminal) as server:
        await_fact(server, lambda: is_listening(pair, logs[0]))
        with member(logs[1], pair.client.format(**NAMES), terminal) as client:
            assert client.wait(TIMEOUT) == 0
        assert pair.endless or server.wait(TIMEOUT) == 0
    pair.check(*(log.read_text() for log in logs))
