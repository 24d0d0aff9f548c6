# SPDX-License-Identifier: BSD-3-Clause
"""The example NVMe-oF target starts only once it is told which hosts to serve."""
import os
import subprocess

import pytest

TARGET = os.path.join(os.environ["FERRULE_BUILD"], "examples/nvmeof-target/nvmeof-target")
EAL = "--no-huge -m 64 --no-pci --no-shconf --no-telemetry"
HOST = "--allow-host nqn.2026-01.com.example:host"


def start(options, tmp_path):
    """The image does not exist, so a target that accepts its options ends at that."""
    words = f"{EAL} -- --ip 192.0.2.1/24 --nqn nqn.2026-01.com.example:disks {options}".split()
    return subprocess.run([TARGET, *words, "--file", tmp_path / "missing.img"],
                          capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("options", ["", f"{HOST} --allow-any-host"])
def test_neither_or_both_is_refused(options, tmp_path):
    result = start(options, tmp_path)
    assert result.returncode == 2
    assert "--allow-host" in result.stderr and "--allow-any-host" in result.stderr


@pytest.mark.parametrize("name", ["192.0.2.2", "nqn." + "x" * 220])
def test_a_host_is_named_by_its_nqn(name, tmp_path):
    result = start(f"--allow-host {name}", tmp_path)
    assert result.returncode == 2
    assert "hostnqn" in result.stderr


@pytest.mark.parametrize("options, words", [
    ("--netdev eth0", "takes the place of --ip"),
    ("--net job --pfc 3", "need a port"),
    ("--pause sometimes", "off, rx, tx or on"),
    ("--pfc 3,8", "0 to 7"),
    ("--cnp-dscp 64", "0 to 63"),
    ("--dscp-priority 26:3,48", "DSCP:PRIORITY"),
])
def test_a_mistake_in_the_network_options_is_named(options, words, tmp_path):
    result = start(f"{HOST} {options}", tmp_path)
    assert result.returncode == 2 and words in result.stderr


def test_format_creates_a_sparse_image_once(tmp_path):
    image = tmp_path / "a disk.pi"

    def create(size, *more):
        return subprocess.run([TARGET, "--format", size, image, *more], capture_output=True,
                              text=True, timeout=120)
    assert "512-byte blocks" in create("1000").stderr
    assert create("lots").returncode == create("7G", "--sleep").returncode == 2
    assert subprocess.run([TARGET, "--format", "1M", "--help"], cwd=tmp_path).returncode == 2
    assert not list(tmp_path.iterdir())
    assert create("7G").returncode == 0
    assert image.stat().st_size == (8 << 30) + 48 and image.stat().st_blocks < 1000
    assert "exists" in create("1M").stderr and image.stat().st_size > 8 << 30
    assert "--protected-file" in start(f"{HOST} --file {image.rename(tmp_path / 'pi')}",
                                       tmp_path).stderr


@pytest.mark.parametrize("options", [HOST, f"{HOST} {HOST}2", "--allow-any-host"])
def test_either_is_accepted(options, tmp_path):
    result = start(options, tmp_path)
    assert result.returncode == 1
    assert "missing.img" in result.stderr
