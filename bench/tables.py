# SPDX-License-Identifier: BSD-3-Clause
"""Turns results into the Markdown tables of doc/performance.md and README.md."""
import itertools
import re
import statistics
from dataclasses import replace

from parts import (APART, ENGINE_CASES, IO_CASES, IO_OPERATIONS, IO_WINDOWS, IP_ID_CASES,
                   OPERATIONS, PROTECTIONS, VETH_LOSS)
from results import Results
from sweep import AXES, RECOVERIES, link_share, worse

Row = list[str]
MISSING = 'not measured'


def number(value: float | None) -> str:
    if value is None:
        return MISSING
    return f'{value:,.0f}' if value >= 100 or value == 0 else f'{value:#.3g}'.rstrip('.')


def spread(values: list[float]) -> str:
    """The median of the rounds, and their range."""
    if len(values) < 2:
        return number(values[0] if values else None)
    return f'{number(statistics.median(values))} ({number(min(values))} to {number(max(values))})'


def thousands(results: Results, part: str, job: str, name: str = 'iops') -> str:
    value = results.median(part, job, name)
    return number(None if value is None else value / 1e3)


def microseconds(results: Results, part: str, job: str, name: str = 'p50_ns') -> str:
    return thousands(results, part, job, name)


def three_figures(results: Results, part: str, job: str) -> Row:
    """Bandwidth, rate and round trip, from the jobs whose names fit the pattern."""
    return [number(results.median(part, job.format('64K'), 'gbps')),
            number(results.median(part, job.format('64'), 'mops')),
            microseconds(results, part, job.format('lat'))]


THREE_HEADINGS = ['64 KiB, Gb/s', '64 B, M/s', '64 B round trip, µs']


def cpu_times(results: Results, part: str, job: str) -> Row:
    return [microseconds(results, part, job, f'{end}_ns_per_io') for end in ('target', 'host')]


CPU_HEADINGS = ['Target, µs per I/O', 'Host, µs per I/O']
IO_LINKS = {'memif': 'Ferrule', 'tcp': 'kernel TCP'}


def storage_ring(results: Results) -> list[Row]:
    part = 'storage-ring'
    return [['Both ends on one core', 'kIOPS', 'Floor, kIOPS', 'Over the floor', *CPU_HEADINGS],
            *([job, thousands(results, part, job), thousands(results, part, job, 'floor_iops'),
               spread(results.series(part, job, 'floor_ratio')), *cpu_times(results, part, job)]
              for job in IO_CASES)]


def storage_rates(results: Results) -> list[Row]:
    part = 'storage-pair'
    rows = [['4 KiB, kIOPS', 'Ferrule', 'Floor', 'Kernel TCP', 'Over the floor', 'Over TCP']]
    for op, window in itertools.product(IO_OPERATIONS, IO_WINDOWS):
        ours, tcp = (f'{link} {op} {window}' for link in IO_LINKS)
        rows.append([f'{op.title()}, window {window}', thousands(results, part, ours),
                     thousands(results, part, ours, 'floor_iops'), thousands(results, part, tcp),
                     spread(results.series(part, ours, 'floor_ratio')),
                     spread(results.ratios(part, ours, tcp, 'iops'))])
    return rows


def percentiles(results: Results, job: str) -> Row:
    return [microseconds(results, 'storage-pair', job, name) for name in ('p50_ns', 'p99_ns')]


def storage_latency(results: Results) -> list[Row]:
    rows = [['4 KiB, µs', 'Ferrule, median', 'Ferrule, 99th', 'Floor, median', 'TCP, median',
             'TCP, 99th']]
    for op, window in itertools.product(IO_OPERATIONS, IO_WINDOWS):
        ours, tcp = (f'{link} {op} {window}' for link in IO_LINKS)
        rows.append([f'{op.title()}, window {window}', *percentiles(results, ours),
                     microseconds(results, 'storage-pair', ours, 'floor_p50_ns'),
                     *percentiles(results, tcp)])
    return rows


def storage_cost(results: Results) -> list[Row]:
    part = 'storage-pair'
    return [['4 KiB, window 32', *CPU_HEADINGS, 'IOPS over those at window 256'],
            *([f'{op.title()}, {name}', *cpu_times(results, part, f'{link} {op} 32'),
               spread(results.ratios(part, f'{link} {op} 32', f'{link} {op} 256', 'iops'))]
              for op in IO_OPERATIONS for link, name in IO_LINKS.items())]


def headline(results: Results) -> list[Row]:
    return [['Random 4 KiB I/O on 64 connections', 'kIOPS, 32 outstanding',
             'One at a time: median, µs', '99th percentile, µs'],
            *([f'{op.title()}, {name}', thousands(results, 'storage-pair', f'{link} {op} 32'),
               *percentiles(results, f'{link} {op} 1')]
              for op in IO_OPERATIONS for link, name in IO_LINKS.items())]


def headline_writes(results: Results) -> list[Row]:
    return [['RDMA WRITE', *THREE_HEADINGS],
            ['Both ends on one core', *three_figures(results, 'ring', 'write {}')[:2], ''],
            ['Two processes', *three_figures(results, 'memif', 'write {}')]]


def engines(results: Results) -> list[Row]:
    return [['A core for each engine', 'One, M/s', 'Two, M/s', 'Two over one'],
            *([name, *(number(results.median('engines', f'{name} {count}', 'mops'))
                       for count in (1, 2)),
               spread(results.ratios('engines', f'{name} 2', f'{name} 1', 'mops'))]
              for name in ENGINE_CASES)]


def ip_ids(results: Results) -> list[Row]:
    return [['WRITEs received', 'ID 0, M/s', 'IDs that count up, M/s', 'Counting over 0'],
            *([job, *(number(results.median('ip-ids', job, f'{kind}_mops'))
                      for kind in ('zero', 'counting')),
               spread(results.series('ip-ids', job, 'ratio'))] for job in IP_ID_CASES)]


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
    return [['64-byte WRITEs', 'libibverbs, M/s', 'Native, M/s', 'Over native'],
            *([f'{burst} a post', *(number(results.median('verbs', 'cost', f'{name} {burst}'))
                                    for name in ('mops', 'native_mops')),
               spread(results.series('verbs', 'cost', f'ratio {burst}'))]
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


def comparisons(results: Results) -> list[Row]:
    series, ratios = results.series, results.ratios
    measures = {
        **{f"Ring, 64 KiB {op.upper()}, over the floor's 4096-byte Gb/s":
           ratios('ring', f'{op} 64K', 'floor 4096', 'gbps') for op in OPERATIONS},
        "Ring, 64-byte WRITE, over the floor's rate":
            ratios('ring', 'write 64', 'floor 64', 'mops'),
        "memif, 64 KiB WRITE, over the floor's rate": series('memif', 'write 64K', 'floor_ratio'),
        "memif, 64-byte WRITE round trip, over the floor's":
            series('memif', 'write lat', 'floor_ratio'),
        '10,000 QPs in turns of 16 WRITEs, 128 outstanding in all, over one QP':
            ratios('qps', 'turns', 'one', 'mops'),
        'The same with 16 outstanding on every QP at once': ratios('qps', 'backlog', 'one', 'mops'),
        'Rate with 10,000 idle QPs, over none': ratios('qps', 'idle', 'one', 'mops'),
        "64-byte WRITE rate with lkey 0, over a region's key":
            ratios('keys', 'dma', 'region', 'mops'),
        '64 KiB SENDs into dump-and-fill, over into memory':
            ratios('keys', 'dump-fill', 'memory', 'gbps'),
    }
    return [['Ratio', 'Median (range)'],
            *([name, spread(values)] for name, values in measures.items())]


def instructions(results: Results) -> list[Row]:
    names = {'write': '64-byte WRITE', 'idle': 'The same, beside 10,000 idle QPs'}
    return [['Both ends', 'Instructions'],
            *([name, number(results.median('instructions', job, 'instructions'))]
              for job, name in names.items())]


def connections(results: Results) -> list[Row]:
    return [['Two processes', 'Per second'],
            ['10,000 connections set up and torn down',
             spread(results.series('connections', 'memif', 'connections_per_second'))]]


def control_rate(results: Results) -> list[Row]:
    return [['4 KiB READs', 'Alone, kIOPS', 'Beside connections, kIOPS', 'Connections a second',
             'Share kept'],
            ['One engine', *(thousands(results, 'control', 'cost', name)
                             for name in ('alone_iops', 'iops')),
             number(results.median('control', 'cost', 'connections_per_second')),
             spread(results.series('control', 'cost', 'ratio'))]]


def control_holds(results: Results) -> list[Row]:
    names = {'create': 'Create the deepest QP', 'destroy': 'Destroy it',
             'resize': 'Resize an empty CQ to the deepest, and back',
             'counters': 'Read the counters of the device, an engine and a QP',
             'connection': 'Set up and tear down a connection, both ends'}
    return [['Control calls', 'The caller takes, µs', 'The engine gives, µs'],
            *([name, *(microseconds(results, 'control', 'cost', f'{call} {figure}')
                       for figure in ('took_ns', 'held_ns'))] for call, name in names.items())]


def crc(results: Results) -> list[Row]:
    columns = {'icrc 120': 'ICRC of 120 B, ns', 'icrc 4136': 'ICRC of 4136 B, ns',
               'copy 4096': 'Copy and CRC of 4096 B, ns'}
    timed = results.names('crc', 'kernels')
    return [['Kernel', *columns.values()],
            *([kernel, *(number(results.median('crc', 'kernels', f'{kernel} {column}'))
                         for column in columns)]
              for kernel in dict.fromkeys(name.split()[0] for name in timed))]


def protect(results: Results) -> list[Row]:
    part = 'protect'
    rows = [['Guard and block', 'Gb/s', 'Over unprotected', 'Over by hand'],
            ['Unprotected', spread(results.series(part, 'plain', 'gbps')), '', '']]
    for guard, block in PROTECTIONS:
        job = f'{guard} {block}'
        rows.append([f'`{guard}`, {block:,}', spread(results.series(part, job, 'gbps')),
                     *(spread(results.ratios(part, job, other, 'gbps'))
                       for other in ('plain', f'{job} --by-hand'))])
    return rows


def veth(results: Results) -> list[Row]:
    rows = [['4 KiB reads', 'No loss, kIOPS', '1% loss, kIOPS', 'Share kept',
             '99th percentile without loss, µs', 'With loss, µs', 'Frames dropped, %']]
    for recovery in RECOVERIES:
        clean, lossy = f'{recovery} 0', f'{recovery} {VETH_LOSS}'
        dropped = results.median('veth', lossy, 'dropped')
        rows.append([f'`{recovery}`', *(thousands(results, 'veth', job) for job in (clean, lossy)),
                     spread(results.ratios('veth', lossy, clean, 'iops')),
                     *(microseconds(results, 'veth', job, 'p99_ns') for job in (clean, lossy)),
                     number(None if dropped is None else 100 * dropped)])
    return rows


def sweep(results: Results) -> list[Row]:
    """The ends of each axis, and its least fair point."""
    rows = [['Percent of the link rate', *(f'`{recovery}`, {loss}' for loss in ('no loss', 'loss')
                                           for recovery in RECOVERIES), "Lowest Jain's index"]]
    for axis in AXES.values():
        points = []
        for value in axis.values:
            point = replace(axis.base, **{axis.field: value})
            runs = list(itertools.product((replace(point, loss=0), point), RECOVERIES))
            competing = point.qps * point.senders > 1
            lowest = min((index for run in runs if (index := worse(results, *run, 'fairness'))),
                         default=None) if competing else None
            points.append((lowest or 1, [f'{axis.title}: {axis.label(value)}',
                                         *(number(link_share(results, *run)) for run in runs),
                                         number(lowest) if competing else '']))
        least_fair = min(range(len(points)), key=[index for index, _ in points].__getitem__)
        rows += [points[at][1] for at in sorted({0, least_fair, len(points) - 1})]
    return rows


def machine(results: Results) -> list[Row]:
    records = [record for name, record in results.parts.items() if name not in APART]
    rows = [['Machine', ''], *([*item] for item in results.machine.items())]
    if records:
        kinds = {'hugepages' if record.hugepages else 'ordinary pages' for record in records}
        rows += [['Memory', ' and '.join(sorted(kinds))],
                 ['Measured', ', '.join(sorted({record.date for record in records}))],
                 ['Highest load average', f'{max(record.load for record in records):.1f}']]
    if quick := [name for name, record in results.parts.items() if record.quick]:
        rows.append(['Too short to rely on (`--quick`)', ', '.join(quick)])
    return rows


MANUAL = (machine, storage_ring, storage_rates, storage_latency, storage_cost, engines, ip_ids,
          ring, memif, comparisons, instructions, rivals, modes, verbs, memory, pages,
          registration, connections, control_rate, control_holds, crc)
TABLES = {table.__name__: table for table in (*MANUAL, headline, headline_writes)}
APART_TABLES = {table.__name__: table for table in (protect, veth, sweep)}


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


def rewrite(page: str, edition: str, results: Results) -> str:
    """Replaces what stands between an edition's <!-- table NAME --> and its <!-- end -->."""
    chosen = {edition: APART_TABLES[edition]} if edition in APART else TABLES
    return re.sub(rf"(<!-- table ({'|'.join(chosen)}) -->\n).*?(<!-- end -->)",
                  lambda found: f'{found[1]}\n{markdown(chosen[found[2]](results))}\n{found[3]}',
                  page, flags=re.S)
