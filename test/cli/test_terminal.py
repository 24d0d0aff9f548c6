# SPDX-License-Identifier: BSD-3-Clause
"""The prompt, through a real terminal."""

import os
import signal
import termios
import time

import pexpect
import pytest
from cli_driver import PROGRAM

PROMPT = "ferrule> "
UP = "\x1b[A"


def start():
    terminal = pexpect.spawn(PROGRAM, env={**os.environ, "TERM": "xterm"}, encoding="utf-8",
                             timeout=60, dimensions=(24, 200))
    terminal.delaybeforesend = None
    terminal.expect_exact(PROMPT)
    return terminal


def enter(terminal, keys, answer):
    terminal.send(keys + "\r")
    terminal.expect(answer)
    terminal.expect_exact(PROMPT)


def leaves_cleanly(terminal):
    terminal.expect(pexpect.EOF)
    modes = termios.tcgetattr(terminal.child_fd)[3]
    assert modes & termios.ECHO and modes & termios.ICANON
    assert terminal.wait() == 0


@pytest.fixture
def terminal():
    child = start()
    yield child
    child.close(force=True)


def test_completion(terminal):
    enter(terminal, "pd cr\tgröße pri\t", "name=größe privileged=true")
    enter(terminal, "cq create queue", "name=queue")
    enter(terminal, "qp cr\tq p\tgrö\tty\tu\x08uc cq=\t", "pd=größe cq=queue .*type=uc")
    enter(terminal, "mr create buf pd=\tsi\t8 ac\tl\t,remote-r\t", "access=local-write,remote-read")
    enter(terminal, "post rec\t\tsg\tb\t:4", "id=1")
    enter(terminal, "help qp pa\t", "Connect two")
    terminal.send("cq \t")
    terminal.expect(r"create  poll  expect .*destroy")
    terminal.expect_exact(PROMPT + "cq ")
    enter(terminal, "inf\t\t", "depth=1024")


def test_editing_mistakes_and_history(terminal):
    enter(terminal, "ho one\x01ec\x05 two", "\none two\r")
    enter(terminal, "qp craete", "error: unknown command 'qp craete'")
    enter(terminal, UP + UP + " three", "\none two three\r")
    terminal.send("\x04")
    leaves_cleanly(terminal)
    again = start()
    enter(again, UP + " four", "\none two three four\r")
    again.send("QUIT\r")
    leaves_cleanly(again)


def test_editing_works_after_ctrl_z_and_fg(terminal):
    """The terminal used to stay in the line mode that the user's shell had put it in."""
    terminal.send("ech")
    terminal.expect_exact("ech")
    time.sleep(0.2)
    terminal.kill(signal.SIGSTOP)
    os.waitpid(terminal.pid, os.WUNTRACED)
    modes = termios.tcgetattr(terminal.child_fd)
    modes[3] |= termios.ICANON | termios.ECHO
    termios.tcsetattr(terminal.child_fd, termios.TCSANOW, modes)
    terminal.kill(signal.SIGCONT)
    assert terminal.waitnoecho(20)
    terminal.send("\t")
    terminal.expect_exact(PROMPT + "ech")
    enter(terminal, "back", "\nback\r")


def test_editor_follows_the_width_of_the_window(terminal):
    terminal.setwinsize(24, 30)
    time.sleep(0.2)
    terminal.send("echo " + "y" * 40 + "\x01")
    terminal.expect(r"\x1b\[\d?A")


def test_pasted_lines_all_run(terminal):
    terminal.send("pd create a\rsleep 0.05\rpd create b\recho done\r")
    for answer in ("name=a", "name=b", "\ndone\r"):
        terminal.expect(answer)


def test_device_is_polled_at_the_prompt(terminal, tmp_path):
    """Only a timer resends, and only the wait for a key can run it and flush the capture."""
    path = tmp_path / "resent.pcap"
    for line in ("pd create p", "cq create c", "qp create a pd=p cq=c", f"capture start {path}",
                 "qp connect a peer=127.0.0.1 qpn=2 rq-psn=0 timeout=14 retries=2", "post send a"):
        enter(terminal, line, "\n[a-z]+=")
    deadline = time.monotonic() + 60
    while path.stat().st_size < 24 + 3 * (16 + 58):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_live_rates(terminal):
    enter(terminal, "start", "self_test=true")
    terminal.send("rates\r")
    terminal.expect(r"tx (?!0\.00)[\d.]+ Gb/s")
    enter(terminal, "", "tx_gbps=")
    enter(terminal, "stop", "verified=true")


@pytest.mark.parametrize("keys, sign", [("half a li", "half a li"), ("rates\r", "Gb/s")])
def test_ctrl_c_leaves_cleanly(terminal, keys, sign):
    enter(terminal, "start", "self_test=true")
    terminal.send(keys)
    terminal.expect_exact(sign)
    terminal.sendintr()
    leaves_cleanly(terminal)
