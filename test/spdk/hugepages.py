# SPDX-License-Identifier: BSD-3-Clause
"""hugepages.py [--reserve] COMMAND...: runs the command if there are enough hugepages for SPDK.

It stays outside the command's namespaces, where sudo works.
"""
import contextlib
import signal
import subprocess
import sys

import machine

PAGES = 1024


def main(words: list[str]) -> int:
    reserve = words[0] == "--reserve"
    with machine.hugepages_reserved(PAGES) if reserve else contextlib.nullcontext():
        if lacking := machine.pages_lacking(PAGES):
            remedy = "the kernel has no more" if reserve else "--reserve borrows them"
            sys.exit(f"dev: SPDK needs {PAGES} free hugepages of 2 MiB, and {lacking} are lacking; "
                     + remedy)
        return subprocess.call(words[reserve:])


if __name__ == "__main__":
    for ending in signal.SIGTERM, signal.SIGHUP:  # so that the hugepages are given back
        signal.signal(ending, signal.default_int_handler)
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit("\ninterrupted")
