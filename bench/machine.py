# SPDX-License-Identifier: BSD-3-Clause
"""Describes the machine, and borrows hugepages from it."""
import contextlib
import os
import platform
import subprocess
from pathlib import Path
from typing import Iterator

POOL = Path('/sys/kernel/mm/hugepages/hugepages-2048kB')
PAGES_NEEDED = 256


def first_line(*command: str) -> str:
    return subprocess.check_output(command, text=True).splitlines()[0]


def describe() -> dict[str, str]:
    lines = subprocess.check_output(['lscpu'], text=True, env=os.environ | {'LC_ALL': 'C'})
    cpu = {name.strip(): value.strip()
           for name, _, value in (line.partition(':') for line in lines.splitlines())}
    model = ', '.join(f'{name.removeprefix("CPU ").lower()} {cpu[name]}'
                      for name in ('CPU family', 'Model', 'Hypervisor vendor') if name in cpu)
    return {
        'CPU': f"{len(os.sched_getaffinity(0))} × {cpu.get('Model name', 'unknown')} ({model})",
        'System': platform.freedesktop_os_release()['PRETTY_NAME'],
        'Compiler': f"gcc {first_line('gcc', '-dumpfullversion')}",
        'DPDK': first_line('pkg-config', '--modversion', 'libdpdk'),
        'ISA-L': first_line('pkg-config', '--modversion', 'libisal'),
    }


def pool(name: str) -> int:
    return int((POOL / name).read_text()) if POOL.exists() else 0


def pages_lacking(needed: int = PAGES_NEEDED) -> int:
    return max(0, needed - pool('free_hugepages') + pool('resv_hugepages'))


def set_pool(pages: int) -> None:
    subprocess.run([*(['sudo'] if os.geteuid() else []), 'tee', str(POOL / 'nr_hugepages')],
                   input=str(pages), text=True, stdout=subprocess.DEVNULL, check=True)


@contextlib.contextmanager
def hugepages_reserved(needed: int = PAGES_NEEDED) -> Iterator[None]:
    before = pool('nr_hugepages')
    try:
        set_pool(before + pages_lacking(needed))
        yield
    finally:
        set_pool(before)
