# SPDX-License-Identifier: BSD-3-Clause
"""What the benchmark measures. The jobs of a part run in turn, round after round."""
from dataclasses import dataclass

from jobs import Job, Jobs

OPERATIONS = ('write', 'read', 'send')
SIZES = (64, 256, 1024, 4096, 16384, 65536, 1048576)
QP_COUNTS = (1, 10, 100, 1000, 10000)
NETWORKS = {
    'clean': '',
    '0.1% loss': '--loss 0.001',
    '1% loss': '--loss 0.01',
    '64 senders': '--senders 64',
}
SMALL = 'write-bw --link ring --size 64'
LARGE = 'write-bw --link ring --size 64K'
TURNS = f'{SMALL} --batch 16'


@dataclass
class Part:
    rounds: int
    jobs: dict[str, Job]


def all_parts(jobs: Jobs) -> dict[str, Part]:
    perf, floor, rival = jobs.perf, jobs.floor, jobs.rival
    virtual_seconds = 0.002 if jobs.quick else 0.05
    return {
        'ring': Part(25, {
            'floor 4096': floor(4096),
            **{f'{op} 64K': perf(f'{op}-bw --link ring --size 64K') for op in OPERATIONS},
            'floor 64': floor(64),
            **{f'{op} 64': perf(f'{op}-bw --link ring --size 64') for op in OPERATIONS},
        }),
        'qps': Part(9, {
            'idle': perf(f'{TURNS} --idle-qps 10000'),
            'one': perf(TURNS),
            'turns': perf(f'{TURNS} --qps 10000 --window 128'),
            'backlog': perf(f'{TURNS} --qps 10000'),
        }),
        'instructions': Part(1, {
            'write': jobs.instructions(SMALL),
            'idle': jobs.instructions(f'{SMALL} --idle-qps 10000'),
        }),
        'memif': Part(5, {
            'write 64K': perf('write-bw --link memif --size 64K --floor', 4 * jobs.seconds),
            'write lat': perf('write-lat --link memif --size 64 --floor', 4 * jobs.seconds),
            **{f'{op} 64K': perf(f'{op}-bw --link memif --size 64K') for op in ('read', 'send')},
            **{f'{op} 64': perf(f'{op}-bw --link memif --size 64') for op in OPERATIONS},
            **{f'{op} lat': perf(f'{op}-lat --link memif') for op in ('read', 'send', 'atomic')},
        }),
        'rivals': Part(3, {
            'ferrule 64K': perf('write-bw --link memif --size 64K'),
            'ucx 64K': rival('ucx', 'ucp_put_bw', 65536),
            'ucx-tag 64K': rival('ucx', 'tag_bw', 65536),
            'qperf 64K': rival('qperf', 'tcp_bw', 65536),
            'ferrule 64': perf('write-bw --link memif --size 64'),
            'ucx 64': rival('ucx', 'ucp_put_bw', 64),
            'ucx-tag 64': rival('ucx', 'tag_bw', 64),
            'qperf 64': rival('qperf', 'tcp_bw', 64),
            'ferrule lat': perf('write-lat --link memif'),
            'ucx lat': rival('ucx', 'ucp_put_lat', 64),
            'ucx-tag lat': rival('ucx', 'tag_lat', 64),
            'qperf lat': rival('qperf', 'tcp_lat', 64),
        }),
        'registration': Part(3, {
            'floor': floor(64),
            '4K': perf('reg-mr --size 4K'),
            '64G': perf('reg-mr --size 64G'),
            'million': perf('reg-mr --size 4K --keys 1000000'),
        }),
        'keys': Part(25, {
            'region': perf(SMALL),
            'dma': perf(f'{SMALL} --lkey dma'),
            'memory': perf('send-bw --link ring --size 64K'),
            'dump-fill': perf('send-bw --link ring --size 64K --lkey dump-fill'),
        }),
        'memory': Part(1, {'idle': perf('qp-memory', huge=False)}),
        'connections': Part(3, {'memif': perf('conn-rate --link memif --count 10000')}),
        'sim': Part(1, {
            f'{op} {name}': perf(f'{op}-bw --link sim --size 64K {faults}', virtual_seconds, False)
            for op in ('write', 'read') for name, faults in NETWORKS.items()
        }),
        'pages': Part(3, {
            f'{name} {pages}': perf(arguments, huge=pages == 'huge')
            for name, arguments in (('64K', LARGE), ('64', SMALL),
                                    ('10000 QPs', f'{TURNS} --qps 10000'))
            for pages in (('huge', 'ordinary') if jobs.hugepages else ('ordinary',))
        }),
        'modes': Part(3, {
            f'{name} {mode}': perf(f'{arguments} --link loopback {option}')
            for name, arguments in (('64K', 'write-bw --size 64K'), ('64', 'write-bw --size 64'),
                                    ('lat', 'write-lat'))
            for mode, option in (('inline', ''), ('service', '--service'))
        }),
        'verbs': Part(3, {'cost': jobs.verbs()}),
        'sizes': Part(3, {
            f'{op} {size}': perf(f'{op}-bw --link ring --size {size}', jobs.seconds / 2)
            for size in SIZES for op in OPERATIONS
        }),
        'qp-counts': Part(3, {
            f'{name} {count}': perf(f'{TURNS} --qps {count} {window}', jobs.seconds / 2)
            for count in QP_COUNTS for name, window in (('turns', '--window 128'), ('backlog', ''))
        }),
        'crc': Part(1, {'kernels': jobs.crc()}),
    }
