# SPDX-License-Identifier: BSD-3-Clause
"""Runs rdma-core's tests and writes each one's outcome as JSON.

usage: rdma_core_runner.py FOLDER RESULTS [options of its run_tests.py]
"""
import importlib
import json
import sys
import unittest
from pathlib import Path
from typing import Any


class Outcomes(unittest.TextTestResult):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.outcomes: dict[str, tuple[str, str]] = {}

    def startTest(self, test: unittest.TestCase) -> None:
        super().startTest(test)
        self.outcomes[test.id()] = ("passed", "")

    def by_name(self) -> dict[str, tuple[str, str]]:
        """For each test: passed, skipped or failed, and why."""
        for kind, tests in (("skipped", self.skipped), ("failed", self.failures + self.errors)):
            for test, why in tests:
                name = getattr(test, "test_case", test).id()
                self.outcomes[name] = (kind, why.strip().splitlines()[-1])
        return {name.removeprefix("tests."): outcome for name, outcome in self.outcomes.items()}


def main() -> None:
    folder, results = Path(sys.argv.pop(1)), Path(sys.argv.pop(1))
    sys.path[:0] = [str(folder), str(folder.parent)]
    importlib.import_module("args_parser").parser.parse_args()
    runner = unittest.TextTestRunner(resultclass=Outcomes, verbosity=2)
    result = unittest.main(folder.name, testRunner=runner, exit=False).result
    assert isinstance(result, Outcomes)
    results.write_text(json.dumps(result.by_name()))


if __name__ == "__main__":
    main()
