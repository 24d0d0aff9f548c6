# SPDX-License-Identifier: BSD-3-Clause
"""./dev bench: runs the parts, then writes JSON, plots and tables."""
import argparse
import contextlib
import datetime
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import machine
import plots
import tables
from jobs import JobFailed, Jobs
from parts import APART, Part, all_parts
from results import Record, Results

ROOT = Path(__file__).resolve().parent.parent
PAGES = (ROOT / 'doc/performance.md', ROOT / 'doc/signatures.md', ROOT / 'README.md')
PUBLISHED = ROOT / 'doc/performance'
PART_NAMES = list(all_parts(Jobs(ROOT, False, False)))
# What is published together, by the name of its file of samples.
EDITIONS = {'results': [name for name in PART_NAMES if name not in APART],
            **{name: [name] for name in APART}}


def parse_arguments() -> argparse.Namespace:
    names = ', '.join(PART_NAMES)
    parser = argparse.ArgumentParser(
        prog='./dev bench', description='Measures speed. doc/performance.md gives the method.')
    parser.add_argument('parts', nargs='*', metavar='PART',
                        help=f"run only these, and keep the others' results: {names}")
    parser.add_argument('--quick', action='store_true',
                        help='one short round, to see that everything runs')
    parser.add_argument('--reserve', action='store_true',
                        help=f'reserve up to {machine.PAGES_NEEDED} hugepages of 2 MiB as root, '
                        'and give them back afterwards')
    parser.add_argument('--publish', action='store_true',
                        help='write one whole run, or only ' + ' or '.join(APART) +
                        ', into the manual and README.md')
    parser.add_argument('--no-run', action='store_true', help='only report the stored results')
    parser.add_argument('--build', type=Path, default=ROOT / 'build', help=argparse.SUPPRESS)
    parser.add_argument('--output', type=Path, default=ROOT / 'build/bench/results', metavar='DIR',
                        help='for results.json and the plots (build/bench/results)')
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.parts if name not in PART_NAMES]:
        parser.error(f"there is no part '{unknown[0]}'; the parts are {names}")
    if arguments.publish and set(arguments.parts) - set(APART):
        parser.error(f"--publish takes one whole run, so name no parts but {' and '.join(APART)}")
    if arguments.no_run and not (arguments.output / 'results.json').exists():
        parser.error(f'{arguments.output} holds no results.json')
    arguments.parts = list(dict.fromkeys(arguments.parts)) or PART_NAMES
    return arguments


class Progress:
    """One line that is redrawn on a terminal, and a line for each part elsewhere."""

    def __init__(self, total: int) -> None:
        self.total, self.done, self.start = total, 0, time.monotonic()
        self.erase = '\r\033[K' if sys.stderr.isatty() else ''

    def say(self, text: str, end: str = '\n') -> None:
        print(f'{self.erase}[{100 * self.done // self.total:3}%, '
              f'{time.monotonic() - self.start:3.0f} s] {text}',
              end=end, file=sys.stderr, flush=True)

    def begin(self, text: str) -> None:
        if self.erase:
            self.say(text, end='')
        self.done += 1


def run_part(name: str, part: Part, record: Record, progress: Progress) -> None:
    for index in range(part.rounds):
        # Every other round runs backwards, so that no job always follows the same one.
        for label, job in list(part.jobs.items())[::-1 if index % 2 else 1]:
            progress.begin(f'{name}, round {index + 1} of {part.rounds}: {label}')
            try:
                if label not in record.failures:
                    record.add(label, job())
            except JobFailed as error:
                record.fail(label, str(error))
                progress.say(f'{name}: {label} FAILED: {error}')
    progress.say(f'{name} done')


def run_side_by_side(name: str, part: Part, record: Record, progress: Progress) -> None:
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        started = {label: pool.submit(job).result for label, job in part.jobs.items()}
        run_part(name, Part(1, dict(started)), record, progress)
    finally:
        pool.shutdown(cancel_futures=True)


def measure(arguments: argparse.Namespace, results: Results) -> None:
    jobs = Jobs(arguments.build, machine.pages_lacking() == 0, arguments.quick)
    parts = {name: part for name, part in all_parts(jobs).items() if name in arguments.parts}
    if not jobs.hugepages and set(parts) - set(APART):
        print(f'Using ordinary pages, as {machine.PAGES_NEEDED} hugepages are not free. '
              '--reserve borrows them.', file=sys.stderr)
    for part in parts.values():
        part.rounds = 1 if jobs.quick else part.rounds
    progress = Progress(sum(part.rounds * len(part.jobs) for part in parts.values()))
    results.machine = machine.describe()
    run = datetime.datetime.now().isoformat(timespec='seconds')
    for name, part in parts.items():
        record = Record(str(datetime.date.today()), jobs.quick, jobs.hugepages,
                        round(os.getloadavg()[0], 2), run=run)
        (run_side_by_side if part.virtual_time else run_part)(name, part, record, progress)
        results.parts[name] = record
        results.save(arguments.output / 'results.json')


def publish(edition: str, results: Results) -> None:
    runs = {record.run for record in results.parts.values()}
    if len(runs) != 1 or len(results.parts) != len(EDITIONS[edition]):
        sys.exit('The stored results are not those of one whole run, so they are not published.')
    if edition in APART and results.parts[edition].quick:
        sys.exit(f'A quick {edition} run is not published.')
    PUBLISHED.mkdir(exist_ok=True)
    results.save(PUBLISHED / f'{edition}.json')
    plots.draw_all(results, PUBLISHED)
    for page in PAGES:
        page.write_text(tables.rewrite(page.read_text(), edition, results))


def main() -> int:
    arguments = parse_arguments()
    stored = arguments.output / 'results.json'
    arguments.output.mkdir(parents=True, exist_ok=True)
    results = Results.load(stored).only(PART_NAMES) if stored.exists() else Results()
    if not arguments.no_run:
        with machine.hugepages_reserved() if arguments.reserve else contextlib.nullcontext():
            measure(arguments, results)
    plots.draw_all(results, arguments.output)
    shown = results.only(arguments.parts)
    for table in (*tables.MANUAL, *tables.APART_TABLES.values()):
        print(tables.for_terminal(table(shown)), end='')
    print(f'\nEvery sample, and the plots: {arguments.output}')
    for edition, parts in EDITIONS.items():
        if arguments.publish and parts[0] in arguments.parts:
            publish(edition, results.only(parts))
    return 1 if any(record.failures for record in shown.parts.values()) else 0


if __name__ == '__main__':
    for ending in (signal.SIGTERM, signal.SIGHUP):  # so that the hugepages are given back
        signal.signal(ending, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit('\ninterrupted')
