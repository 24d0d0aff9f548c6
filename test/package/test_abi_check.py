# SPDX-License-Identifier: BSD-3-Clause
"""The ABI check fails on each kind of break and allows additions, shown on a small library."""

import subprocess
import sys

import pytest
from packaging_tools import SOURCE, run

HEADER = """
#define FER_TEXT_MAX 512
enum fer_flags { FER_A = 1, FER_B = 2, };
struct fer_dev;
struct fer_dev_opts { unsigned size; unsigned engines; unsigned ecn; /*opts*/ };
struct fer_fixed_opts { int retries; /*fixed*/ };
struct fer_wc { long id; int len; int status; /*wc*/ };
int fer_open(struct fer_dev_opts *opts, struct fer_dev *dev, int flags);
int fer_poll(struct fer_wc *wc);
int fer_tune(struct fer_fixed_opts *opts);
"""
CODE = """
#include <ferrule/ferrule.h>
struct fer_dev { int secret; };
int fer_open(struct fer_dev_opts *opts, struct fer_dev *dev, int flags) { return dev->secret; }
int fer_poll(struct fer_wc *wc) { return wc->len; }
"""
GROW = ("/*opts*/", "unsigned more;")


def abi(action, directory, baseline, edits=()):
    header, code = HEADER, CODE
    for old, new in edits:
        assert old in header + code
        header, code = header.replace(old, new), code.replace(old, new)
    (directory / "include/ferrule").mkdir(parents=True)
    (directory / "include/ferrule/ferrule.h").write_text(header)
    (directory / "code.c").write_text(code)
    run("cc", "-g", "-shared", "-fPIC", "-Iinclude", "code.c", "-o", "lib.so", cwd=directory)
    command = [sys.executable, SOURCE / "scripts/abi.py", action, "lib.so", "include", baseline]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    directory = tmp_path_factory.mktemp("old")
    assert abi("refresh", directory, directory / "baseline").returncode == 0
    return directory / "baseline"


def test_additions_and_private_changes_pass(baseline, tmp_path):
    result = abi("check", tmp_path, baseline, [
        GROW,
        ("FER_B = 2,", "FER_B = 2, FER_C = 4"),
        ("int secret;", "long hidden; int secret;"),
        ("int fer_poll(struct fer_wc *wc);", "int fer_poll(struct fer_wc *wc), fer_new(void);"),
        ("return wc->len; }", "return wc->len; } int fer_new(void) { return 0; }"),
    ])
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("edits, named", [
    ([("fer_poll", "fer_reap")], "fer_poll"),
    ([("int fer_poll(struct fer_wc *wc) { return wc->len; }", "")], "fer_poll"),
    ([("int flags", "long flags")], "fer_open"),
    ([("/*wc*/", "long more;")], "fer_wc"),
    ([("/*fixed*/", "int more;")], "fer_fixed_opts"),
    ([("int len; int status;", "int status; int len;")], "fer_wc"),
    ([("unsigned engines;", "unsigned first; unsigned engines;")], "fer_dev_opts"),
    ([GROW, ("unsigned ecn;", "float ecn;")], "fer_dev_opts"),
    ([("FER_B = 2", "FER_B = 4")], "FER_B"),
    ([("512", "1024")], "FER_TEXT_MAX"),
])
def test_breaks_fail(baseline, tmp_path, edits, named):
    result = abi("check", tmp_path, baseline, edits)
    assert result.returncode == 1 and named in result.stdout, result.stdout + result.stderr
