# SPDX-License-Identifier: BSD-3-Clause
"""The lab's fixtures. A guest boots when a test first asks for it, and later tests share it."""
import os
import signal
from pathlib import Path

import pytest

from image import SHARE, Image, create_share
from machines import Host, LinuxGuest, Machine, VfioGuest, create_switch


def pytest_sessionstart():
    if os.getpid() != 1 or "FERRULE_LAB_KERNEL" not in os.environ:
        pytest.exit("start the lab with ./dev lab, which gives it namespaces of its own", 2)
    # The first process of a namespace gets only the signals that it handles.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    create_share()
    create_switch()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("FERRULE_NO_SKIP"):
        report.outcome = "failed"
    if report.failed:
        for process in Machine.processes:
            report.sections.append((f"{process.name} (status {process.status})",
                                    process.output[-1500:]))
        for console in SHARE.glob("*.console"):
            report.sections.append((console.name, console.read_text(errors="replace")[-2000:]))


@pytest.fixture(autouse=True)
def kill_leftovers():
    """Spares what fixtures of a wider scope have started."""
    before = set(Machine.processes)
    yield
    for process in [p for p in reversed(Machine.processes) if p not in before]:
        Machine.processes.remove(process)
        process.kill()


@pytest.fixture(scope="session")
def image():
    return Image(Path(os.environ["FERRULE_LAB_KERNEL"]), Path("/run"))


@pytest.fixture(scope="session")
def host():
    return Host()


@pytest.fixture(scope="session")
def linux(image):
    return LinuxGuest(image, "linux")


@pytest.fixture(scope="session")
def linux2(image):
    return LinuxGuest(image, "linux2")


@pytest.fixture(scope="session")
def vfio(image):
    """virtio-net with four queue pairs."""
    return VfioGuest(image, "vfio", queues=4)


@pytest.fixture(scope="session")
def e1000e(image):
    """Intel's 82574, on a CPU with no AVX."""
    return VfioGuest(image, "e1000e", nic="e1000e", cpu="Westmere")
