# SPDX-License-Identifier: BSD-3-Clause
"""The release tarball builds and installs alone, and serves as a meson subproject."""

import tarfile

import pytest
from packaging_tools import BUILD, Prefix, copy_example, run, run_hello

QUICK = ["-Doptimization=0", "-Ddebug=false"]
PARENT = """project('parent', 'c')
executable('hello', 'hello.c', dependencies: dependency('ferrule'))
"""


@pytest.fixture(scope="module")
def tarball():
    run("meson", "dist", "-C", BUILD, "--no-tests", "--allow-dirty")
    return max((BUILD / "meson-dist").glob("*.tar.xz"), key=lambda file: file.stat().st_mtime)


def unpack(tarball, destination):
    with tarfile.open(tarball) as archive:
        archive.extractall(destination.parent)
    return (destination.parent / tarball.name.removesuffix(".tar.xz")).rename(destination)


def test_builds_and_installs(tarball, tmp_path):
    source = unpack(tarball, tmp_path / "source")
    run("meson", "setup", "build", f"--prefix={tmp_path}/prefix", *QUICK, cwd=source)
    run("meson", "install", "-C", "build", cwd=source)
    prefix = Prefix(tmp_path / "prefix")
    run_hello(prefix.build_example("hello", tmp_path), env=prefix.env)


def test_is_a_subproject(tarball, tmp_path):
    unpack(tarball, tmp_path / "subprojects/ferrule")
    copy_example("hello", tmp_path)
    (tmp_path / "meson.build").write_text(PARENT)
    run("meson", "setup", "build", "--force-fallback-for=ferrule", *QUICK, cwd=tmp_path)
    run("ninja", "-C", "build", cwd=tmp_path)
    run_hello(tmp_path / "build/hello")
    assert not list((tmp_path / "build").rglob("ferrule-cli"))
