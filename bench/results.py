# SPDX-License-Identifier: BSD-3-Clause
"""The results file: every sample of every job, and the medians that are drawn from them."""
import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Iterable

Sample = dict[str, float]


@dataclass
class Record:
    """One run of a part. Samples at the same index come from the same round."""
    date: str
    quick: bool
    hugepages: bool
    load: float
    samples: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    run: str = ''  # when ./dev bench was started; the parts of one run share it

    def add(self, job: str, sample: Sample) -> None:
        for name, value in sample.items():
            self.samples.setdefault(job, {}).setdefault(name, []).append(value)

    def fail(self, job: str, reason: str) -> None:
        self.samples.pop(job, None)
        self.failures[job] = reason


@dataclass
class Results:
    machine: dict[str, str] = field(default_factory=dict)
    parts: dict[str, Record] = field(default_factory=dict)

    @staticmethod
    def load(path: Path) -> 'Results':
        stored = json.loads(path.read_text())
        return Results(stored['machine'],
                       {name: Record(**record) for name, record in stored['parts'].items()})

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)).replace('}, "', '},\n"') + '\n')

    def only(self, parts: Iterable[str]) -> 'Results':
        return Results(self.machine,
                       {name: self.parts[name] for name in parts if name in self.parts})

    def series(self, part: str, job: str, name: str) -> list[float]:
        return self.parts[part].samples.get(job, {}).get(name, []) if part in self.parts else []

    def names(self, part: str, job: str) -> list[str]:
        return list(self.parts[part].samples.get(job, {})) if part in self.parts else []

    def median(self, part: str, job: str, name: str) -> float | None:
        values = self.series(part, job, name)
        return statistics.median(values) if values else None

    def ratios(self, part: str, job: str, base: str, name: str) -> list[float]:
        """A job over its baseline, round by round, which cancels the machine's drift."""
        return [value / other for value, other
                in zip(self.series(part, job, name), self.series(part, base, name))]
