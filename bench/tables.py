# SPDX-License-Identifier: BSD-3-Clause
"""Turns results into the Markdown tables of doc/performance.md."""
import re
import statistics
from typing import Iterator

from parts import NETWORKS, OPERATIONS
from results import Results

Row = list[str]
MISSING = 'not measured'


def number(value: float | None) -> str:
    if value is None:
        return MISSING
    return f'{value:,.0f}' if value >= 100 or value == 0 else f'{value:#.3g}'.rstrip('.')


def target(measure: str, values: list[float], sign: str, bound: float, unit: str = '') -> Row:
    wanted = f'{sign} {bound:,g}{unit}'
    if not values:
        return [measure, wanted, MISSING, '', '']
    median = statistics.median(values)
    met = {'≥': median >= bound, '≤': median <= bound, '>': median > bound}[sign]
    spread = f'{number(min(values))} to {number(max(values))}' if len(values) > 1 else ''
    shown = number(median)
    if not met and shown == number(bound):  # rounding would hide the miss
        shown = f'{median:.5g}'
    return [measure, wanted, shown + unit, spread, 'met' if met else '**missed**']


def speed_targets(results: Results) -> Iterator[Row]:
    series, ratios = results.series, results.ratios
    for op in OPERATIONS:
        yield target(f"Ring, 64 KiB {op.upper()}, over the floor's 4096-byte Gb/s",
                     ratios('ring', f'{op} 64K', 'floor 4096', 'gbps'), '≥', 1.1, '×')
    yield target("Ring, 64-byte WRITE, over the floor's rate",
                 ratios('ring', 'write 64', 'floor 64', 'mops'), '≥', 0.8, '×')
    yield target('10,000 QPs in turns of 16 WRITEs, 128 outstanding in all, over one QP',
                 ratios('qps', 'turns', 'one', 'mops'), '≥', 0.6, '×')
    yield target('The same with 16 outstanding on every QP at once',
                 ratios('qps', 'backlog', 'one', 'mops'), '≥', 0.6, '×')
    yield target('Rate with 10,000 idle QPs, over none',
                 ratios('qps', 'idle', 'one', 'mops'), '≥', 0.98, '×')
    yield target('Instructions with 10,000 idle QPs, over none',
                 ratios('instructions', 'idle', 'write', 'instructions'), '≤', 1.02, '×')
    yield target('Instructions per 64-byte WRITE, both ends',
                 series('instructions', 'write', 'instructions'), '≤', 700)
    yield target('memif, 64 KiB WRITE, `floor_ratio`',
                 series('memif', 'write 64K', 'floor_ratio'), '≥', 0.9)
    yield target('memif, 64-byte WRITE round trip, `floor_ratio`',
                 series('memif', 'write lat', 'floor_ratio'), '≤', 1.3)
    yield target('Memory per idle RC QP, rings apart',
                 series('memory', 'idle', 'bytes_per_qp'), '≤', 1024, ' B')
    for burst, style in ((32, '32 to a post'), (1, 'one to a post')):
        yield target(f'64-byte WRITE rate through libibverbs, over native, {style}',
                     series('verbs', 'cost', f'ratio {burst}'), '≥', 0.8, '×')


def control_targets(results: Results) -> Iterator[Row]:
    ratios = results.ratios
    for job, name, bound in (('4K', '4 KiB', 5), ('64G', '64 GiB', 5),
                             ('million', '4 KiB among 1,000,000 keys', 15)):
        yield target(f'Register and deregister {name}, in 64-byte floor frames',
                     ratios('registration', job, 'floor', 'p50_ns'), '≤', bound)
    yield target("64-byte WRITE rate with lkey 0, over a region's key",
                 ratios('keys', 'dma', 'region', 'mops'), '≥', 1, '×')
    yield target('64 KiB SENDs into dump-and-fill, over into memory',
                 ratios('keys', 'dump-fill', 'memory', 'gbps'), '>', 1, '×')
    yield target('10,000 connections up and down on memif, nothing left over',
                 results.series('connections', 'memif', 'connections_per_second'), '≥', 20000, '/s')


def targets(results: Results) -> list[Row]:
    return [['Measure', 'Target', 'Median', 'Range', 'Verdict'],
            *speed_targets(results), *control_targets(results)]


def microseconds(results: Results, part: str, job: str, name: str = 'p50_ns') -> str:
    value = results.median(part, job, name)
    return number(None if value is None else value / 1e3)


def three_figures(results: Results, part: str, job: str) -> Row:
    """Bandwidth, rate and round trip, from the jobs whose names fit the pattern."""
    return [number(results.median(part, job.format('64K'), 'gbps')),
            number(results.median(part, job.format('64'), 'mops')),
            microseconds(results, part, job.format('lat'))]


THREE_HEADINGS = ['64 KiB, Gb/s', '64 B, M/s', '64 B round trip, µs']


def ring(results: Results) -> list[Row]:
    return [['Both ends on one core', *THREE_HEADINGS[:2]],
            *([op.upper(), *three_figures(results, 'ring', op + ' {}')[:2]] for op in OPERATIONS),
            ['Floor', number(results.median('ring', 'floor 4096', 'gbps')),
             number(results.median('ring', 'floor 64', 'mops'))]]


def memif(results: Results) -> list[Row]:
    return [['Two processes', *THREE_HEADINGS, 'Its 99th percentile, µs'],
            *([op.upper(), *three_figures(results, 'memif', op + ' {}'),
               microseconds(results, 'memif', f'{op} lat', 'p99_ns')] for op in OPERATIONS),
            ['Fetch-and-add, 8 B', '', '', microseconds(results, 'memif', 'atomic lat'),
             microseconds(results, 'memif', 'atomic lat', 'p99_ns')],
            ['Floor', number(results.median('memif', 'write 64K', 'floor_gbps')), '',
             microseconds(results, 'memif', 'write lat', 'floor_p50_ns'), '']]


def rivals(results: Results) -> list[Row]:
    names = {'ferrule': 'Ferrule WRITE, memif', 'ucx': 'UCX put, TCP loopback',
             'ucx-tag': 'UCX tagged send, TCP loopback', 'qperf': 'qperf, TCP loopback'}
    return [['Two processes', *THREE_HEADINGS],
            *([name, *three_figures(results, 'rivals', job + ' {}')]
              for job, name in names.items())]


def modes(results: Results) -> list[Row]:
    return [['WRITE on a loopback device', *THREE_HEADINGS],
            *([mode.title(), *three_figures(results, 'modes', '{} ' + mode)]
              for mode in ('inline', 'service'))]


def verbs(results: Results) -> list[Row]:
    return [['64-byte WRITEs', 'libibverbs, M/s', 'Native, M/s'],
            *([f'{burst} a post', *(number(results.median('verbs', 'cost', f'{name} {burst}'))
                                    for name in ('mops', 'native_mops'))]
              for burst in (32, 1))]


def memory(results: Results) -> list[Row]:
    names = {'bytes_per_qp': 'Without rings', 'bytes_with_least_rings': 'One entry in each ring',
             'bytes_with_default_rings': 'Default rings'}
    return [['An idle RC QP', 'Bytes'],
            *([name, number(results.median('memory', 'idle', figure))]
              for figure, name in names.items())]


def pages(results: Results) -> list[Row]:
    return [['WRITE on the ring', *THREE_HEADINGS[:2], '64 B on 10,000 QPs, M/s'],
            *([name, *three_figures(results, 'pages', '{} ' + kind)[:2],
               number(results.median('pages', f'10000 QPs {kind}', 'mops'))]
              for kind, name in (('huge', 'Hugepages'), ('ordinary', 'Ordinary pages')))]


def registration(results: Results) -> list[Row]:
    names = {'4K': '4 KiB', '64G': '64 GiB', 'million': '4 KiB, with 1,000,000 keys live'}
    return [['Register and deregister', 'Median, ns', '99th percentile, ns'],
            *([name, *(number(results.median('registration', job, figure))
                       for figure in ('p50_ns', 'p99_ns'))] for job, name in names.items())]


def simulated(results: Results) -> list[Row]:
    def figure(job: str, name: str) -> list[float]:
        return results.series('sim', job, name)

    rows = [['Simulated', 'Target for WRITE', 'WRITE', 'READ', 'Verdict for WRITE']]
    cases = [(f'{network.capitalize()}, Gb/s', network, 'gbps', '≥', bound)
             for network, bound in zip(NETWORKS, (96.0, 85.0, 60.0, 85.0))]
    cases += [("64 senders, Jain's index", '64 senders', 'fairness', '≥', 0.9),
              ('64 senders, QP errors', '64 senders', 'qp_errors', '≤', 0)]
    for measure, network, name, sign, bound in cases:
        write, read = (target(measure, figure(f'{op} {network}', name), sign, bound)
                       for op in ('write', 'read'))
        rows.append([*write[:3], read[2], write[4]])
    return rows


def crc(results: Results) -> list[Row]:
    columns = {'icrc 120': 'ICRC of 120 B, ns', 'icrc 4136': 'ICRC of 4136 B, ns',
               'copy 4096': 'Copy and CRC of 4096 B, ns'}
    timed = results.names('crc', 'kernels')
    return [['Kernel', *columns.values()],
            *([kernel, *(number(results.median('crc', 'kernels', f'{kernel} {column}'))
                         for column in columns)]
              for kernel in dict.fromkeys(name.split()[0] for name in timed))]


def machine(results: Results) -> list[Row]:
    records = results.parts.values()
    rows = [['Machine', ''], *([*item] for item in results.machine.items())]
    if records:
        kinds = {'hugepages' if record.hugepages else 'ordinary pages' for record in records}
        rows += [['Memory', ' and '.join(sorted(kinds))],
                 ['Measured', ', '.join(sorted({record.date for record in records}))],
                 ['Highest load average', f'{max(record.load for record in records):.1f}']]
    if quick := [name for name, record in results.parts.items() if record.quick]:
        rows.append(['Too short to rely on (`--quick`)', ', '.join(quick)])
    return rows


TABLES = {table.__name__: table for table in (
    machine, ring, memif, rivals, modes, verbs, pages, memory, registration, crc, simulated,
    targets)}


def markdown(rows: list[Row]) -> str:
    lines = [rows[0], ['---'] * len(rows[0]), *rows[1:]]
    return ''.join(f"| {' | '.join(line)} |\n" for line in lines)


def for_terminal(rows: list[Row]) -> str:
    """The rows that have figures, in columns."""
    rows = [rows[0], *(row for row in rows[1:]
                       if MISSING not in row or any(cell[:1].isdigit() for cell in row[1:]))]
    rows = [[re.sub('[*`]', '', cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ['  '.join(map(str.ljust, row, widths)).rstrip() + '\n' for row in rows]
    return '\n' + ''.join(lines) if len(lines) > 1 else ''


def rewrite(page: str, results: Results) -> str:
    """Replaces what stands between each <!-- table NAME --> and its <!-- end -->."""
    return re.sub(r'(<!-- table (\w+) -->\n).*?(<!-- end -->)',
                  lambda found: f'{found[1]}\n{markdown(TABLES[found[2]](results))}\n{found[3]}',
                  page, flags=re.S)
