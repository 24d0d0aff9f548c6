# SPDX-License-Identifier: BSD-3-Clause
"""Keeps each test's history and telemetry socket to itself."""

import tempfile

import pytest
from cli_driver import Shell


@pytest.fixture(scope="session", autouse=True)
def private_directories():
    # A socket's path must be short, which pytest's own directories are not.
    with tempfile.TemporaryDirectory() as directory, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RUNTIME_DIRECTORY", directory)
        patch.setenv("HOME", directory)
        yield


@pytest.fixture
def shell():
    with Shell() as running:
        yield running
