# SPDX-License-Identifier: BSD-3-Clause
"""ferrule-stat between two users. Only root can be both."""

import contextlib
import ctypes
import os
import shutil
import socket
import tempfile

import pytest
from cli_driver import EAL, Shell
from stat_driver import PREFIX, STAT, listed, refusal

OTHER_USER = 54321
CLONE_NEWNET = 0x40000000


@contextlib.contextmanager
def as_other_user():
    os.seteuid(OTHER_USER)
    try:
        yield
    finally:
        os.seteuid(0)


@pytest.fixture(scope="module", autouse=True)
def own_network():
    if ctypes.CDLL(None).unshare(CLONE_NEWNET) != 0:
        assert not os.environ.get("FERRULE_NO_SKIP"), "it needs root"
        pytest.skip("it needs root")


def test_another_user_is_refused():
    with Shell(f"{EAL} --no-pci --") as shell, tempfile.TemporaryDirectory() as folder:
        shell("counters")
        os.chmod(folder, 0o755)
        other = dict(command=[shutil.copy(STAT, folder)], user=OTHER_USER)
        assert (listed(), listed(**other)) == ([shell.process.pid], [])
        assert "another user" in refusal(shell.process.pid, **other)
        # There both ends appear as "nobody", as any two users would.
        assert listed(command=("unshare", "--user", STAT)) == []


def test_a_squatter_is_neither_believed_nor_in_the_way():
    with socket.socket(socket.AF_UNIX) as squatter:
        with as_other_user():
            squatter.bind(PREFIX + "0")
            squatter.listen(0)
        assert "another user" in refusal(os.getpid())
        with Shell(f"{EAL} --no-pci --") as shell:
            shell("counters")
            # The squatter's backlog is full by now.
            assert listed() == [shell.process.pid]
        with squatter.accept()[0] as connection:
            assert connection.recv(100) == b""
