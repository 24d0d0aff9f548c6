# SPDX-License-Identifier: BSD-3-Clause
"""Shell commands that run in the same way on the host and in a guest."""
import itertools
import os
import re
import shlex
import time
from typing import Callable, TypeVar

from image import SHARE

# Generous, because guests are emulated and the machine may be busy. No test measures speed.
TIMEOUT = float(os.environ.get("FERRULE_LAB_TIMEOUT", "180"))

T = TypeVar("T")


def wait_until(condition: Callable[[], T | None], what: str, timeout: float = TIMEOUT) -> T:
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(0.01)
    return value


class Process:
    """A command in a process group of its own. Its output and status pass through SHARE."""

    _numbers = itertools.count()

    def __init__(self, where: str, shell: Callable[[str], None], command: str) -> None:
        """shell() hands one line to a shell on the machine called `where`, without waiting."""
        self.name = f"{where}: {command}"
        self._shell = shell
        number = next(self._numbers)
        self._base = base = SHARE / f"process-{number}"
        self._input = f"/run/input-{number}"
        base.with_suffix(".sh").write_text(
            f"echo $$ >{base}.pid; exec <&3 3<&- >{base}.out 2>&1\n{command}\n")
        # The pipe is open before the shell reads its next line, so no input is lost.
        shell(f"mkfifo {self._input}; {{ (setsid /usr/bin/env --default-signal sh {base}.sh;"
              f" echo $? >{base}.status) 2>/dev/null & }} 3<>{self._input}")

    def _read(self, suffix: str) -> str:
        path = self._base.with_suffix(suffix)
        return path.read_text(errors="replace") if path.exists() else ""

    @property
    def output(self) -> str:
        """Standard output and standard error so far."""
        return self._read(".out")

    @property
    def status(self) -> int | None:
        """The exit status as a shell gives it, or None while the command runs."""
        text = self._read(".status")
        return int(text) if text else None

    @property
    def pid(self) -> int:
        """On its own machine. It is the program's if the command starts with `exec`."""
        return int(wait_until(lambda: self._read(".pid"), f"{self.name} to start"))

    def send(self, line: str) -> None:
        """Writes one short line to standard input."""
        self._shell(f"printf '%s\\n' {shlex.quote(line)} 1<>{self._input}")

    def expect(self, pattern: str, timeout: float = TIMEOUT, start: int = 0) -> re.Match[str]:
        """Waits for output, from offset `start`, that matches. Fails if the command ends first."""
        def search() -> re.Match[str] | None:
            status = self.status
            match = re.compile(pattern, re.MULTILINE).search(self.output, start)
            assert match or status is None, f"{self.name}\nended with {status} before {pattern!r}"
            return match
        return wait_until(search, f"{pattern!r} from {self.name}", timeout)

    def wait(self, timeout: float = TIMEOUT) -> int:
        return int(wait_until(lambda: self._read(".status"), f"the end of {self.name}", timeout))

    def finish(self, timeout: float = TIMEOUT) -> str:
        """Waits for success and returns the output."""
        status = self.wait(timeout)
        assert status == 0, f"{self.name}\nended with {status}:\n{self.output[-800:]}"
        return self.output

    def kill(self, signal: str = "KILL", timeout: float = TIMEOUT) -> int:
        """Signals the process group and returns its status: start with `exec` for the program's."""
        if self.status is None:
            self._shell(f"kill -{signal} -{self.pid} 2>/dev/null")
        return self.wait(timeout)
