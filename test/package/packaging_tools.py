# SPDX-License-Identifier: BSD-3-Clause
"""What the packaging tests share."""

import os
import shutil
import subprocess
from pathlib import Path

BUILD = Path(os.environ["FERRULE_BUILD"])
SOURCE = Path(os.environ["FERRULE_SOURCE"])


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def copy_example(name, directory):
    """Copies an example out of the checkout and lists its C files."""
    folder = SOURCE / "examples" / name
    files = folder.glob("*.[ch]") if folder.is_dir() else [folder.with_suffix(".c")]
    copies = [shutil.copy(file, directory) for file in files]
    return [file for file in copies if file.endswith(".c")]


def run_hello(program, **options):
    run(program, *"--no-huge -m 256 --no-pci --no-shconf --no-telemetry".split(), **options)


class Prefix:
    """An installed tree, seen as an application's build sees it."""

    def __init__(self, path):
        self.path = path
        self.pc_file, = path.rglob("ferrule.pc")
        self.libdir = self.pc_file.parent.parent
        self.env = dict(os.environ, PKG_CONFIG_PATH=str(self.pc_file.parent),
                        LD_LIBRARY_PATH=str(self.libdir))

    def flags(self, *options):
        return run("pkg-config", *options, env=self.env).split()

    def build_example(self, name, directory, *packages):
        program = directory / name
        run("cc", "-D_GNU_SOURCE", *copy_example(name, directory), "-o", program,
            *self.flags("--cflags", "--libs", "ferrule", *packages))
        return program
