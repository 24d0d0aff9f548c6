# SPDX-License-Identifier: BSD-3-Clause
"""The lab's fixtures, with SPDK visible in the guests, and cables between programs on the host."""
import os
from pathlib import Path
from typing import Iterator

import pytest

from image import Image
from links import Cable
from machines import Host
from programs import SPDK

pytest_plugins = ["lab_fixtures"]


@pytest.fixture(scope="session")
def image() -> Image:
    return Image(Path(os.environ["FERRULE_LAB_KERNEL"]), Path("/run"), SPDK)


@pytest.fixture
def cables(host: Host) -> Iterator[list[Cable]]:
    pair = [Cable(host, number) for number in range(2)]
    yield pair
    for cable in pair:
        cable.remove()
