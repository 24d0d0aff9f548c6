# SPDX-License-Identifier: BSD-3-Clause
"""Runs ferrule-stat."""

import json
import os
import subprocess

STAT = os.path.join(os.environ["FERRULE_BUILD"], "app/stat/ferrule-stat")
PREFIX = "\0ferrule-monitor-"


def stat(*words, command=(STAT,), **options):
    return subprocess.run([*command, *map(str, words)], capture_output=True, text=True,
                          timeout=120, **options)


def text(*words, **options):
    result = stat(*words, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def report(*words, **options):
    return json.loads(text("--json", *words, **options))


def listed(**options):
    return [process["pid"] for process in report(**options)["processes"]]


def refusal(*words, status=1, **options):
    result = stat(*words, **options)
    assert (result.returncode, result.stdout) == (status, "")
    return result.stderr
