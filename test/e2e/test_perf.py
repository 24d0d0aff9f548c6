# SPDX-License-Identifier: BSD-3-Clause
"""ferrule-perf, as scripts and people run it. Nothing here asserts a speed."""
import contextlib
import json
import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

BUILD = Path(os.environ['FERRULE_BUILD'])
SOURCE = Path(os.environ['FERRULE_SOURCE'])
PERF = str(BUILD / 'app/perf/ferrule-perf')
TRANSFERS = ['write-bw', 'read-bw', 'send-bw', 'write-lat', 'read-lat', 'send-lat', 'atomic-lat']
BLOCK_IO = ['io-read', 'io-write']
EAL = '--no-huge -m 256 --no-shconf --no-telemetry'


def run(arguments, program=PERF, timeout=200):
    return subprocess.run([*program.split(), *arguments.split()], capture_output=True, text=True,
                          timeout=timeout)


def verified(arguments, program=PERF):
    done = run(f'{arguments} --json', program)
    assert done.returncode == 0, done.stderr
    assert 'cannot' not in done.stderr
    [line] = done.stdout.splitlines()
    result = json.loads(line)
    assert result['verified'] is True
    return result


@contextlib.contextmanager
def started(arguments, prefix=(), **options):
    options = {'stdout': subprocess.PIPE, 'stderr': subprocess.PIPE, **options}
    with subprocess.Popen([*prefix, PERF, *arguments.split()], text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize('test', TRANSFERS)
@pytest.mark.parametrize('link', ['memif', 'ring'])
def test_every_transfer_reports_consistent_figures(test, link):
    result = verified(f'{test} --link {link} --seconds 0.02')
    assert (result['test'], result['link'], result['mtu']) == (test, link, 4096)
    assert result['mops'] == pytest.approx(result['messages'] / result['seconds'] / 1e6, rel=1e-3)
    assert result['gbps'] == pytest.approx(result['mops'] * result['size'] * 8 / 1e3, rel=1e-3)
    assert 0 < result['p50_ns'] <= result['p99_ns']
    assert isinstance(result['hugepages'], bool)


@pytest.mark.parametrize('arguments', [
    'write-bw --size 1 --count 1',
    'write-bw --size 4097 --mtu 256 --depth 7 --count 1001',
    'send-bw --size 1000 --qps 7 --count 5003',
    'read-bw --size 0x1fff --qps 3 --window 20 --idle-qps 5 --count 500',
    'write-lat --size 3m --count 3',
    'write-lat --size 5000 --qps 3 --count 500',
    'send-lat --size 200 --inline-data --qps 2 --count 300',
    'atomic-lat --qps 3 --count 131100',
    'send-bw --lkey dma --count 100',
    'write-bw --lkey dump-fill --count 100',
    'read-bw --lkey dump-fill --count 100',
    'send-bw --lkey dump-fill --count 100',
    'write-bw --size 64 --qps 10000 --count 200000',
    'write-bw --protect crc16 --size 128K --count 101',
    'send-bw --protect crc32c --block 512 --size 1536 --qps 3 --mtu 1024 --count 2000',
    'read-bw --protect crc16 --block 512 --size 3M --count 3',
    'write-bw --protect crc16 --by-hand --block 512 --count 101',
    'write-bw --protect crc32c --by-hand --count 101',
])
def test_a_count_is_exact(arguments):
    assert verified(f'{arguments} --link ring')['messages'] == int(arguments.split()[-1])


@pytest.mark.parametrize('test', BLOCK_IO)
@pytest.mark.parametrize('link', ['memif', 'ring', 'loopback', 'sim', 'tcp'])
def test_block_io_reports_consistent_figures(test, link):
    result = verified(f'{test} --link {link} --disk 2M --seconds 0.002')
    assert (result['test'], result['link'], result['disk']) == (test, link, 2 << 20)
    assert (result['size'], result['qps'], result['window']) == (4096, 64, 64)
    assert result['iops'] == pytest.approx(result['messages'] / result['seconds'], rel=1e-3)
    assert result['gbps'] == pytest.approx(result['iops'] * 4096 * 8 / 1e9, rel=1e-3)
    assert 0 < result['p50_ns'] <= result['p99_ns']
    for end in ('host', 'target'):
        assert (result.get(f'{end}_ns_per_io', 0) > 0) == (link not in ('loopback', 'sim'))


@pytest.mark.parametrize('test', BLOCK_IO)
@pytest.mark.parametrize('arguments', [
    '--link ring --size 16 --disk 16 --qps 1 --window 1 --count 300',
    '--link ring --size 5001 --mtu 256 --disk 1M --qps 1 --window 300 --lkey dma --count 1001',
    '--link loopback --service --disk 1M --qps 3 --count 200',
    '--link sim --loss 0.05 --senders 3 --disk 1M --qps 2 --window 5 --count 200',
    '--link tcp --size 17 --disk 1K --qps 2 --window 1000 --count 5003',
    '--link tcp --size 3M --disk 7M --qps 2 --window 5 --count 11',
])
def test_block_io_of_awkward_shapes(test, arguments):
    result = verified(f'{test} {arguments}')
    assert result['messages'] == int(arguments.split()[-1]) * result.get('senders', 1)


def test_the_default_disk_shrinks_to_fit_and_a_given_one_does_not():
    arguments = 'io-read --link ring --count 10'
    assert verified(arguments)['disk'] == 256 << 20
    assert 0 < verified(f'{EAL} -- {arguments}')['disk'] < 256 << 20
    done = run(f'{EAL} -- {arguments} --disk 256M')
    assert done.returncode == 1 and '--disk' in done.stderr


def test_a_simulated_read_takes_one_round_trip_and_a_write_two():
    for test, trips in zip(BLOCK_IO, (1, 2)):
        result = verified(f'{test} --link sim --rtt-us 50 --window 1 --disk 1M --count 20')
        assert 50e3 * trips < result['p50_ns'] < 54e3 * trips


@pytest.mark.parametrize('test', BLOCK_IO)
@pytest.mark.parametrize('link', ['memif', 'ring'])
def test_floor_of_block_io(test, link):
    result = verified(f'{test} --link {link} --floor --size 2500 --mtu 1024 --window 300 '
                      '--qps 4 --disk 1M --seconds 0.04')
    assert result['floor_ratio'] > 0
    assert result['floor_gbps'] == pytest.approx(result['floor_iops'] * 2500 * 8 / 1e9, rel=1e-3)
    assert (result.get('floor_p50_ns', 0) > 0) == (link == 'memif')


@pytest.mark.parametrize('arguments', [
    *(f'{test} --link ring' for test in TRANSFERS),
    'io-read --link ring --disk 1M',
    'io-write --link loopback --disk 1M --window 7',
    'io-write --link sim --disk 1M',
    'io-read --link memif --disk 1M',
    'send-bw --link memif --size 100 --idle-qps 1',
    'read-bw --link loopback --service',
])
def test_engines_share_the_qps_and_the_count(arguments):
    result = verified(f'{arguments} --engines 2 --qps 3 --count 41')
    assert (result['engines'], result['qps'], result['messages']) == (2, 3, 41)


def test_engines_need_an_lcore_each():
    done = run(f'{EAL} --lcores 0@{min(os.sched_getaffinity(0))} -- write-bw --link ring '
               '--engines 2')
    assert done.returncode == 1 and '2 lcores' in done.stderr


def test_service_mode_on_ordinary_pages():
    result = verified('send-bw --link loopback --service --no-huge --count 200')
    assert result['hugepages'] is False


@pytest.mark.parametrize('test, figure', [('write-bw', 'floor_gbps'),
                                          ('write-lat', 'floor_p50_ns')])
def test_floor(test, figure):
    result = verified(f'{test} --floor --seconds 0.08')
    assert result['floor_ratio'] > 0 and result[figure] > 0


def test_the_simulator_replays_a_seed_and_obeys_its_rate():
    arguments = 'write-bw --link sim --rate 10G --loss 0.02 --seconds 0.01 --seed'
    first, again, other = (verified(f'{arguments} {seed}') for seed in (1, 1, 2))
    assert first == again != other
    assert 0 < first['gbps'] < 10 and first['retransmits'] > 0 and first['qp_errors'] == 0


def test_simulated_latency_is_the_round_trip():
    assert 50e3 < verified('read-lat --link sim --rtt-us 50 --count 20')['p50_ns'] < 53e3


@pytest.mark.parametrize('test', ['write-bw', 'read-bw'])
def test_senders_share_one_link(test):
    result = verified(f'{test} --link sim --senders 4 --size 16K --seconds 0.002')
    assert result['senders'] == 4 and result['gbps'] < 100 and 0.9 < result['fairness'] <= 1


@pytest.mark.parametrize('link', ['memif', 'ring', 'loopback', 'sim'])
@pytest.mark.parametrize('option, recovery, qps', [('', 'selective', 3),
                                                   ('--recovery standard', 'standard', 0)])
def test_results_name_the_recovery_in_use(link, option, recovery, qps):
    result = verified(f'write-bw --link {link} --qps 3 --count 300 {option}')
    assert (result['recovery'], result['selective_qps']) == (recovery, qps)


def test_the_recovery_is_printed_for_people():
    assert 'recovery standard' in run('write-bw --link sim --count 1 --recovery standard').stdout


def test_reordering_makes_go_back_n_resend():
    arguments = 'write-bw --link sim --recovery standard --seconds 0.002 --reorder'
    in_order, reordered = (verified(f'{arguments} {chance}') for chance in (0, 0.05))
    assert in_order['retransmits'] == 0 < reordered['retransmits']


@pytest.mark.parametrize('test', ['write-bw', 'read-bw', 'send-bw'])
def test_waiting_qps_resend_and_do_not_fail(test):
    result = verified(f'{test} --link sim --waiting-qps 5 --idle-qps 2 --seconds 0.002')
    assert (result['waiting_qps'], result['idle_qps'], result['qp_errors']) == (5, 2, 0)
    assert result['retransmits'] >= 5


def test_the_default_depth_covers_a_long_simulated_path():
    result = verified('write-bw --link sim --rtt-us 1000 --count 1')
    assert result['depth'] * result['size'] * 8 > 4 * 100e9 * 1e-3


def test_a_dead_network_is_a_failure():
    done = run('write-bw --link sim --loss 1 --json')
    result = json.loads(done.stdout)
    assert (done.returncode, result['verified'], result['qp_errors']) == (1, False, 1)
    assert 'retry-exceeded' in done.stderr


def test_registration_of_more_than_there_is_memory():
    result = verified('reg-mr --size 4096G --keys 1000 --count 1000')
    assert (result['size'], result['keys'], result['messages']) == (1 << 42, 1000, 1000)


@pytest.mark.parametrize('link', ['memif', 'ring'])
def test_connections_leave_nothing(link):
    assert verified(f'conn-rate --link {link} --count 300')['messages'] == 300


@pytest.mark.parametrize('link', ['memif', 'loopback --service', 'sim --loss 0.02 --senders 2'])
def test_protected_rates_count_only_data(link):
    result = verified(f'write-bw --link {link} --protect crc32c --block 512 --count 200')
    assert (result['protect'], result['block'], result['size']) == ('crc32c', 512, 65536)
    assert result['gbps'] == pytest.approx(result['mops'] * 65536 * 8 / 1e3, rel=1e-3)


@pytest.mark.parametrize('test', ['write-bw', 'send-bw', 'read-bw'])
@pytest.mark.parametrize('link', ['memif', 'loopback', 'sim'])
@pytest.mark.parametrize('count', [1, 5000])
def test_a_bad_block_ends_the_run_and_is_named(test, link, count):
    done = run(f'{test} --link {link} --protect crc16 --size 4K --count {count} --json',
               str(BUILD / 'test/e2e/perf_wrong_tag'), timeout=30)
    assert done.returncode == 1
    assert 'found bad-app-tag at byte' in done.stderr
    assert json.loads(done.stdout)['verified'] is False


def test_qp_memory_tells_rings_from_the_rest():
    result = verified('qp-memory --qps 20000')
    assert 100 < result['bytes_per_qp'] < result['bytes_with_default_rings'] - 2 * 128 * 16


@pytest.mark.parametrize('arguments, cause', [
    ('', 'name a test'),
    ('write', "no test 'write'"),
    ('write-bw read-bw', 'too many'),
    ('write-bw --bogus', '--bogus'),
    ('write-bw --size 12Q', "'12Q'"),
    ('write-bw --size 3G', '2G'),
    ('write-bw --qps 0', '--qps'),
    ('write-bw --protect md5', "'md5'"),
    ('write-bw --block 512', '--protect'),
    ('write-bw --protect crc16 --block 1024', '512 or 4096'),
    ('write-bw --protect crc16 --size 512', 'multiple of --block'),
    ('write-bw --protect crc16 --size 2G', '2G'),
    ('write-lat --protect crc16 --size 4K', 'write-bw'),
    ('write-bw --protect crc16 --by-hand', 'ring'),
    ('write-bw --seconds -1', '--seconds'),
    ('write-bw --mtu 1500', '--mtu'),
    ('write-bw --depth 10 --batch 4', 'multiple'),
    ('write-bw --link tcp', "'tcp'"),
    ('write-bw --loss 0.1', '--link sim'),
    ('write-bw --reorder 0.1', '--link sim'),
    ('write-bw --link sim --reorder 2', '--reorder'),
    ('write-bw --recovery quick', "'quick'"),
    ('write-bw --link sim --idle-qps 40000 --waiting-qps 40000', '65000'),
    ('io-read --link sim --waiting-qps 1', 'write-bw'),
    ('io-read --link tcp --recovery standard', '--recovery'),
    ('io-read --window 65600', '--window'),
    ('write-bw --link ring --floor', 'memif'),
    ('write-bw --connect nowhere', 'nowhere'),
    ('write-bw --listen', '--ip'),
    ('write-bw --vlan 5', '--vlan'),
    ('--no-huge -- write-bw', '--link'),
    ('write-bw --disk 1M', 'io-read'),
    ('io-read --size 15', '16 bytes'),
    ('io-read --disk 4095', '--disk'),
    ('io-read --size 16 --disk 64G', '--disk'),
    ('io-read --window 16385', '--window'),
    ('io-read --depth 4', '--window'),
    ('io-write --size 64 --inline-data', '--inline-data'),
    ('io-read --lkey dump-fill', 'dump-fill'),
    ('io-read --link loopback --floor', 'ring'),
    ('io-read --link tcp --floor', 'memif'),
    ('io-read --link tcp --engines 2', '--engines'),
    ('io-read --link tcp --mtu 1024', '--mtu'),
    ('--no-huge -- io-read --link tcp', 'EAL options'),
    ('io-read --engines 0', '--engines'),
    ('io-read --engines 2 --window 1', '--window'),
    ('io-read --engines 2 --floor', '--engines'),
    ('write-bw --engines 2 --qps 1', '--qps'),
    ('write-bw --engines 2 --count 1', '--count'),
    ('write-bw --engines 2 --window 1', '--window'),
    ('write-bw --engines 17 --link ring', '16'),
    ('reg-mr --engines 2', '--engines'),
    ('conn-rate --engines 2', '--engines'),
])
def test_usage_errors_name_their_cause(arguments, cause):
    done = run(arguments)
    assert (done.returncode, done.stdout) == (2, '')
    assert cause in done.stderr


def test_the_man_page_has_every_option_and_test():
    page = (SOURCE / 'app/perf/ferrule-perf.1').read_text().replace('\\-', '-')
    names = re.findall(r'^  (\S+) ', run('--help').stdout, re.M)
    assert len(names) > 30
    assert [name for name in names if name not in page] == ['--help,']


@contextlib.contextmanager
def running_on_a_terminal(arguments):
    """Yields the process once its live line has appeared."""
    ours, theirs = pty.openpty()
    with started(f'{arguments} --seconds 200 --json', stderr=theirs, start_new_session=True) as it:
        os.close(theirs)
        seen = b''
        while b'Gb/s' not in seen:
            seen += os.read(ours, 1000)
        yield it
    os.close(ours)


def test_ctrl_c_reports_what_was_done():
    with running_on_a_terminal('write-bw') as process:
        os.killpg(process.pid, signal.SIGINT)
        result = json.loads(process.communicate(timeout=100)[0])
    assert process.returncode == 0 and result['verified'] and result['seconds'] < 150


def child_of(process):
    return int(subprocess.check_output(['ps', '-o', 'pid=', '--ppid', str(process.pid)]))


def test_the_second_process_never_outlives_the_first():
    with running_on_a_terminal('write-lat') as process:
        process.kill()
        assert process.communicate(timeout=100)[0] == ''  # the pipe closes only when both end


def test_a_silent_second_process_is_a_failure():
    with running_on_a_terminal('write-bw') as process:
        os.kill(child_of(process), signal.SIGSTOP)
        assert json.loads(process.communicate(timeout=100)[0])['verified'] is False
    assert process.returncode == 1


@pytest.mark.parametrize('test', ['write-bw', 'io-read --disk 1M'])
def test_a_killed_second_process_is_a_failure(test):
    with running_on_a_terminal(f'{test} --floor') as process:
        os.kill(child_of(process), signal.SIGKILL)
        assert json.loads(process.communicate(timeout=100)[0])['verified'] is False
    assert process.returncode == 1


@contextlib.contextmanager
def listener(arguments, address):
    """Yields a listener on a veth in a network of its own, and a command for the far end."""
    wire = 'ip link add near up type veth peer name far && ip link set far up && exec "$@"'
    cpus = ','.join(map(str, os.sched_getaffinity(0)))
    port = f'{EAL} --lcores (0-1)@({cpus}) --vdev net_af_packet0,iface='
    with started(f'{port}near -- {arguments} --listen --ip {address} --json',
                 ['unshare', '-rn', 'sh', '-c', wire, 'sh']) as process:
        assert any('listening' in line for line in process.stderr)
        yield process, f'nsenter -t {process.pid} -U -n --preserve-credentials {PERF} {port}far --'


@pytest.mark.parametrize('near, far', [('192.0.2.1/24', '192.0.2.2/24'),
                                       ('2001:db8::1/64', '2001:db8::2/64')])
def test_two_hosts_print_the_same_result(near, far):
    with listener('', near) as (process, client):
        ours = verified(f"send-bw --connect {near.split('/')[0]} --ip {far} "
                        '--qps 40 --size 3000 --batch 2 --count 500', client)
        theirs = json.loads(process.communicate(timeout=100)[0])
    assert process.returncode == 0 and ours['mtu'] == 1024
    assert {**theirs, 'retransmits': 0} == {**ours, 'retransmits': 0}


def test_block_io_between_two_hosts_uses_the_listeners_disk():
    with listener('--disk 1M', '192.0.2.1/24') as (process, client):
        ours = verified('io-write --connect 192.0.2.1 --ip 192.0.2.2/24 --qps 5 --window 8 '
                        '--count 100', client)
        theirs = json.loads(process.communicate(timeout=100)[0])
    assert process.returncode == 0 and ours['disk'] == 1 << 20 and ours['target_ns_per_io'] > 0
    assert {**theirs, 'retransmits': 0} == {**ours, 'retransmits': 0}


@pytest.mark.parametrize('near, far, recovery', [('selective', 'selective', 'selective'),
                                                 ('standard', 'selective', 'standard'),
                                                 ('selective', 'standard', 'standard')])
def test_either_host_may_ask_for_standard_recovery(near, far, recovery):
    with listener(f'--recovery {near}', '192.0.2.1/24') as (process, client):
        ours = verified('write-bw --connect 192.0.2.1 --ip 192.0.2.2/24 --size 1K --count 2000 '
                        f'--recovery {far}', client)
        theirs = json.loads(process.communicate(timeout=100)[0])
    assert ours['recovery'] == theirs['recovery'] == recovery


def test_a_refused_client_is_told_why_and_the_listener_goes_on():
    route = '--connect 192.0.2.1 --ip 192.0.2.2/24'
    with listener('write-bw', '192.0.2.1/24') as (_, client):
        for arguments, cause in (('read-bw', 'another test'),
                                 ('write-bw --engines 2', 'same --engines'),
                                 ('write-bw --cm-port 9', 'nobody listens')):
            done = run(f'{arguments} {route}', client)
            assert done.returncode == 1 and cause in done.stderr
        verified(f'write-bw --count 2 {route}', client)


def test_hello():
    done = run(f'{EAL} --no-pci', str(BUILD / 'examples/hello'))
    assert done.returncode == 0 and 'Hello, RDMA!' in done.stdout


def test_the_benchmark_stores_and_reports_a_part(tmp_path):
    arguments = f'-B {SOURCE}/bench/main.py --build {BUILD} --output {tmp_path}'
    assert run(f'{arguments} --quick memory', sys.executable).returncode == 0
    stored = json.loads((tmp_path / 'results.json').read_text())
    stored['parts']['memory']['samples']['idle']['bytes_per_qp'] = [900, 5000, 1025]
    (tmp_path / 'results.json').write_text(json.dumps(stored))
    report = run(f'{arguments} --no-run', sys.executable).stdout
    assert re.search(r'Without rings +1,025\n', report)
    for selection in ('memory', '--no-run'):
        done = run(f'{arguments} --publish {selection}', sys.executable)
        assert done.returncode != 0 and 'one whole run' in done.stderr


def test_the_benchmark_sweeps_and_drops_frames_on_a_veth(tmp_path):
    done = run(f'-B {SOURCE}/bench/main.py --build {BUILD} --output {tmp_path} --quick sweep veth',
               sys.executable)
    assert done.returncode == 0, done.stderr
    parts = json.loads((tmp_path / 'results.json').read_text())['parts']
    assert [0 < run['gbps'][0] < 100 for run in parts['sweep']['samples'].values()] == 8 * [True]
    dropped = {job: sample['dropped'][0] for job, sample in parts['veth']['samples'].items()}
    assert dropped['selective 0'] == dropped['standard 0'] == 0
    assert 0 < dropped['selective 0.01'] + dropped['standard 0.01'] < 0.1


def test_frames_with_rewritten_ip_ids_are_received():
    done = run('5000 1024 0.01', str(BUILD / 'bench/ip-ids'))
    assert done.returncode == 0, done.stderr
    assert all(json.loads(done.stdout)[name] > 0
               for name in ('zero_mops', 'counting_mops', 'ratio'))


def test_the_cost_of_control_calls_is_measured():
    done = run('0.01', str(BUILD / 'bench/control-cost'))
    assert done.returncode == 0, done.stderr
    assert all(json.loads(done.stdout)[name] > 0
               for name in ('connections_per_second', 'create took_ns', 'connection took_ns'))
