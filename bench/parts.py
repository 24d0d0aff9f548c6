# SPDX-License-Identifier: BSD-3-Clause
"""What the benchmark measures. The jobs of a part run in turn, round after round."""
from dataclasses import dataclass

import sweep
from jobs import Job, Jobs

OPERATIONS = ('write', 'read', 'send')
SIZES = (64, 256, 1024, 4096, 16384, 65536, 1048576)
QP_COUNTS = (1, 10, 100, 1000, 10000)
IO_OPERATIONS = ('read', 'write')
IO_WINDOWS = (1, 32, 256)
IO_CASES = {
    'Read 4 KiB': 'io-read',
    'Write 4 KiB': 'io-write',
    'Read 4 KiB, 1,024 QPs': 'io-read --qps 1024',
    'Read 512 B': 'io-read --size 512',
    'Read 4 KiB, MTU 1024': 'io-read --mtu 1024',
    'Read 128 KiB': 'io-read --size 128K',
}
# Each engine has the same work, however many there are.
ENGINE_CASES = {
    'Read 4 KiB, loopback': 'io-read --link loopback --qps {qps} --window {qps} --disk {disk}M',
    'Read 4 KiB, ring': 'io-read --link ring --qps {qps} --window {qps} --disk {disk}M',
    '64 B WRITE, loopback': 'write-bw --link loopback --size 64',
    '64 KiB WRITE, loopback': 'write-bw --link loopback --size 64K',
}
IP_ID_CASES = {
    '64 B': (64, 4096),
    '64 KiB, MTU 1024': (65536, 1024),
    '64 KiB, MTU 4096': (65536, 4096),
}
SMALL = 'write-bw --link ring --size 64'
LARGE = 'write-bw --link ring --size 64K'
TURNS = f'{SMALL} --batch 16'
VETH_LOSS = 0.01
PROTECTED = 'write-bw --link ring --size 128K'
PROTECTIONS = (('crc16', 4096), ('crc32c', 4096), ('crc16', 512), ('crc32c', 512))
APART = ('protect', 'sweep', 'veth')  # parts that are published each by itself


@dataclass
class Part:
    rounds: int
    jobs: dict[str, Job]
    virtual_time: bool = False  # so its jobs may share the CPUs


def all_parts(jobs: Jobs) -> dict[str, Part]:
    perf, floor, rival = jobs.perf, jobs.floor, jobs.rival
    return {
        'storage-ring': Part(7, {
            name: perf(f'{arguments} --link ring --floor', 2 * jobs.seconds)
            for name, arguments in IO_CASES.items()
        }),
        'storage-pair': Part(5, {
            f'{link} {op} {window}': perf(f'io-{op} --link {link} --window {window} {option}',
                                          share * jobs.seconds)
            for op in IO_OPERATIONS for window in IO_WINDOWS
            for link, option, share in (('memif', '--floor', 2), ('tcp', '', 1))
        }),
        'engines': Part(5, {
            f'{name} {count}':
                perf(f'{arguments.format(qps=64 * count, disk=128 * count)} --engines {count}')
            for name, arguments in ENGINE_CASES.items() for count in (1, 2)
        }),
        'ip-ids': Part(3, {name: jobs.ip_ids(*case) for name, case in IP_ID_CASES.items()}),
        'ring': Part(7, {
            'floor 4096': floor(4096),
            **{f'{op} 64K': perf(f'{op}-bw --link ring --size 64K') for op in OPERATIONS},
            'floor 64': floor(64),
            **{f'{op} 64': perf(f'{op}-bw --link ring --size 64') for op in OPERATIONS},
        }),
        'qps': Part(5, {
            'idle': perf(f'{TURNS} --idle-qps 10000'),
            'one': perf(TURNS),
            'turns': perf(f'{TURNS} --qps 10000 --window 128'),
            'backlog': perf(f'{TURNS} --qps 10000'),
        }),
        'instructions': Part(1, {
            'write': jobs.instructions(SMALL),
            'idle': jobs.instructions(f'{SMALL} --idle-qps 10000'),
        }),
        'memif': Part(3, {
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
            '4K': perf('reg-mr --size 4K'),
            '64G': perf('reg-mr --size 64G'),
            'million': perf('reg-mr --size 4K --keys 1000000'),
        }),
        'keys': Part(5, {
            'region': perf(SMALL),
            'dma': perf(f'{SMALL} --lkey dma'),
            'memory': perf('send-bw --link ring --size 64K'),
            'dump-fill': perf('send-bw --link ring --size 64K --lkey dump-fill'),
        }),
        'memory': Part(1, {'idle': perf('qp-memory', huge=False)}),
        'connections': Part(3, {'memif': perf('conn-rate --link memif --count 10000')}),
        'control': Part(5, {'cost': jobs.control()}),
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
        'protect': Part(15, {
            'plain': perf(PROTECTED),
            **{f'{guard} {block}{how}':
               perf(f'{PROTECTED} --protect {guard} --block {block}{how}')
               for guard, block in PROTECTIONS for how in ('', ' --by-hand')},
        }),
        'veth': Part(11, {
            f'{recovery} {loss}': jobs.veth(f'io-read --recovery {recovery}', loss)
            for recovery in sweep.RECOVERIES for loss in (0, VETH_LOSS)
        }),
        'sweep': Part(1, {arguments: jobs.simulated(arguments)
                          for arguments in sweep.commands(jobs.quick)}, virtual_time=True),
    }
