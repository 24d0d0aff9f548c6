# SPDX-License-Identifier: BSD-3-Clause
"""--netdev, between network namespaces that are joined by veths."""
import contextlib
import errno
import re
import socket
import struct
import subprocess
from pathlib import Path

import pytest

from cli_driver import PATIENCE, PROGRAM, Shell
from hosts import Host, cable
from test_ferrule_run import (BUILD, ENVIRONMENT, RUN, TIMEOUT, await_fact, await_output,
                              is_listening)
from test_interface import addresses, new_socket, rdma_pair, tcp, transfer, until
from verbs_programs import PAIRS

NEAR, NEAR6, FAR = "10.0.0.1", "2001:db8::1", "10.0.0.2"
NETDEV = "--netdev eth0"
ROCE_PORT = 4791
TARGET = "--nqn nqn.2026-01.com.example:disks --allow-any-host --ram 8M --sleep"


@pytest.fixture
def near():
    return Host()


@pytest.fixture
def far(near):
    host = Host()
    cable(near, host)
    return host


@contextlib.contextmanager
def shells(*hosts, options=NETDEV):
    """They start at the same time."""
    with contextlib.ExitStack() as stack:
        made = []
        for host in hosts:
            with host:
                made.append(stack.enter_context(Shell(options)))
        for shell in made:
            shell("dev info")
        yield made


@contextlib.contextmanager
def started(host, log, command, environment=ENVIRONMENT):
    with host, log.open("w") as output:
        process = subprocess.Popen(command.split(), stdin=subprocess.PIPE, stdout=output,
                                   stderr=output, env=environment)
    with process:
        try:
            yield process
        finally:
            process.kill()
            print(log.name, log.read_text(errors="replace")[-2000:], sep=":\n")


def write(ours, theirs, remote, pattern):
    theirs(f"mr fill m pattern={pattern}\npost write q sge=m {remote}\ncq expect c {PATIENCE}")
    ours(f"mr expect m pattern={pattern}")


def ping(host, ip):
    """Waits for the answer, which comes after those to all that was sent before."""
    request, reply, protocol, start = ((128, 129, socket.IPPROTO_ICMPV6, 0) if ":" in ip else
                                       (8, 0, socket.IPPROTO_ICMP, 20))
    with host, new_socket(ip, socket.SOCK_RAW, protocol) as pinger:
        pinger.sendto(struct.pack("!BBHI", request, 0, ~(request << 8) & 0xffff, 0), (ip, 0))
        while pinger.recv(2000)[start] != reply:
            pass


def port_is_unreachable(host, ip):
    with host, new_socket(ip, socket.SOCK_DGRAM) as sender:
        sender.connect((ip, ROCE_PORT))
        sender.send(b"RoCE")
        ping(host, ip)
        return sender.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == errno.ECONNREFUSED


def all_asleep(process):
    return all(stat.read_text().rpartition(") ")[2][0] == "S"
               for stat in Path(f"/proc/{process.pid}/task").glob("*/stat"))


@pytest.mark.parametrize("pair", [pair for pair in PAIRS if pair.name in ("rping", "write_bw")],
                         ids=str)
def test_a_verbs_server_sleeps_until_its_client_comes(near, far, tmp_path, pair):
    run = f"{RUN} {NETDEV} --verbose --listener-wait 60000 "
    names = {"gid": 0, "rdma": NEAR, "kernel": NEAR}
    logs = tmp_path / "server", tmp_path / "client"
    with started(near, logs[0], run + pair.server.format(**names)) as server:
        with near:
            await_fact(server, lambda: is_listening(pair, logs[0]))
        await_fact(server, lambda: all_asleep(server))
        with started(far, logs[1], run + pair.client.format(**names)) as client:
            assert client.wait(TIMEOUT) == 0
        assert server.wait(TIMEOUT) == 0
    pair.check(*(log.read_text() for log in logs))


@pytest.mark.parametrize("ip, engines", [(NEAR, 1), (NEAR6, 2)])
def test_rdma_crosses_a_router_beside_tcp(near, ip, engines):
    router, far = Host(), Host()
    router("cd /proc/sys/net; echo 1 >ipv4/ip_forward; echo 1 >ipv6/conf/all/forwarding")
    cable(near, router)
    cable(far, router, 1, ("eth0", "eth1"))
    for subnet, host in enumerate((near, far)):
        host(f"ip route add default via 10.0.{subnet}.2\n"
             f"ip route add default via 2001:db8:{subnet}::2")
    with shells(near, far, options=f"{NETDEV} --engines {engines}") as (ours, theirs):
        remote = rdma_pair(ours, theirs, ip)
        assert theirs("qp info q")["mtu"] == 4096
        with tcp(lambda: near, ip, lambda: far) as (client, server):
            theirs(f"mr fill m pattern=1\npost write q sge=m {remote}")
            transfer(client, server, 1 << 20)
            theirs(f"cq expect c {PATIENCE}")
            ours("mr expect m pattern=1")
            before = ours("counters")["rx_frames"]
            for _ in range(200):
                transfer(client, server, 1000)
                transfer(server, client, 1000)
            assert ours("counters")["rx_frames"] - before < 100
        for host in near, far:
            assert host.counter("IcmpOutDestUnreachs") == 0
            assert host.counter("Icmp6OutDestUnreachs") == 0
        assert ours("counters")["drop_not_ours"] < 20


def test_the_kernel_alone_answers_and_announces(near, far):
    with shells(near) as (shell,):
        for ip in NEAR, NEAR6:
            ping(far, ip)
        # The neighbours show that it has seen the solicitations.
        until(lambda: {FAR, "2001:db8::2"} <=
              {entry["address"] for entry in shell("neighbour list")["neighbours"]})
        assert shell("counters")["tx_frames"] == 0


def test_frames_that_leave_or_are_for_other_hosts_stay_out(near, far):
    def send_roce(host, mac, count):
        header = struct.pack("!BxH4xBB2x4s4s", 0x45, 100, 64, socket.IPPROTO_UDP,
                             socket.inet_aton(FAR), socket.inet_aton(NEAR))
        with host, socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as raw:
            for _ in range(count):
                raw.sendto(header + struct.pack("!HHH74x", 1, ROCE_PORT, 80),
                           ("eth0", 0x800, 0, 0, bytes.fromhex(mac.replace(":", ""))))

    with shells(near) as (shell,):
        mac = shell("dev info")["mac"]
        send_roce(near, mac, 100)
        send_roce(far, "02:00:00:00:00:99", 100)
        send_roce(far, mac, 20)
        until(lambda: shell("counters")["rx_frames"] >= 20)
        assert shell("counters")["rx_frames"] < 100


def test_the_interface_is_unchanged_and_a_kill_leaves_nothing(near, far):
    def state():
        return near("ip -details address show eth0; ip maddress; ip route; ip -6 route")

    def sockets():
        return near("tail -qn +2 /proc/net/packet /proc/net/udp /proc/net/udp6")

    before = state()
    with shells(near):
        assert state() == before and sockets()
        assert not port_is_unreachable(far, NEAR) and not port_is_unreachable(far, NEAR6)
    assert state() == before
    with near:
        shell = Shell(NETDEV)
    shell("dev info")
    shell.process.kill()
    shell.process.communicate()
    assert state() == before and not sockets()
    assert port_is_unreachable(far, NEAR) and port_is_unreachable(far, NEAR6)


def test_the_device_follows_the_interface(near):
    far, added, mac = Host(), "10.0.0.100", "02:00:00:00:00:77"
    cable(near, far, mtu=1500)
    with shells(near, far) as (ours, theirs):
        assert addresses(ours) == [NEAR, NEAR6]
        assert [ours("dev info")[key] for key in ("link_mtu", "max_mtu")] == [1500, 1024]
        assert "the kernel's" in ours.refusal(f"address add {added}/24")
        assert "the kernel's" in ours.refusal(f"address remove {NEAR}")
        assert ours(f"path {FAR} count=5")["ok"]

        for host, shell in (near, ours), (far, theirs):
            host("ip link set eth0 mtu 9000")
            until(lambda shell=shell: shell("dev info")["max_mtu"] == 4096)
        near(f"ip address add {added}/24 dev eth0")
        ours(f"event expect address-change {PATIENCE}")
        remote = rdma_pair(ours, theirs, added)
        assert theirs("qp info q")["mtu"] == 4096
        write(ours, theirs, remote, 1)

        near(f"ip link set eth0 address {mac}")
        until(lambda: ours("dev info")["mac"] == mac)
        write(ours, theirs, remote, 2)

        far("ip link set eth0 down")
        ours(f"event expect link-down {PATIENCE}")
        far("ip link set eth0 up")
        ours(f"event expect link-up {PATIENCE}")

        near(f"ip address delete {added}/24 dev eth0")
        ours(f"event expect qp-fatal qp=q {PATIENCE}")
        near("ip link delete eth0")
        ours(f"event expect port-reset {PATIENCE}")


def test_two_interfaces_of_one_host_do_not_collide(near, far, tmp_path):
    cable(near, far, 1, ("eth1", "eth1"))
    run = f"{RUN} --verbose --listener-wait 60000"
    log = tmp_path / "server"
    with started(near, log, f"{run} {NETDEV} --netdev eth1 rping -s -P -a 0.0.0.0") as server, \
            contextlib.ExitStack() as stack:
        await_fact(server, lambda: "listens on" in log.read_text())
        clients = {}
        # One connects after the other: an older rping mixes up requests that come together.
        for i in range(2):
            output = tmp_path / f"client{i}"
            clients[output] = stack.enter_context(started(
                far, output, f"{run} --netdev eth{i} rping -c -v -V -a 10.0.{i}.1"))
            await_output(clients[output], output, "ping data")
        # Both connections are up, and each goes on beside the other.
        for output, client in clients.items():
            pings = output.read_text().count("ping data")
            await_output(client, output, f"rdma-ping-{pings + 500}:")


@pytest.mark.parametrize("options, words", [
    (f"{NETDEV} --ip 10.0.0.9/24", "the addresses are those of eth0"),
    (f"{NETDEV} --net job", "either --net or --netdev"),
    (f"{NETDEV} --kernel-interface fer0", "the kernel keeps eth0"),
])
def test_options_that_conflict_are_refused(near, options, words):
    with near:
        result = subprocess.run([PROGRAM, *options.split()], input="", capture_output=True,
                                text=True, timeout=TIMEOUT)
    assert result.returncode == 2 and words in result.stderr


@pytest.mark.parametrize("link, ip, prefix", [
    (NETDEV, NEAR, ""),
    ("--net job", "198.18.0.1", "setpriv --bounding-set=-all --inh-caps=-all"),
], ids=["netdev", "net"])
@pytest.mark.parametrize("server, ready, client, proof", [
    ("examples/nvmeof-target/nvmeof-target " + TARGET, "serving",
     "app/cli/ferrule-cli --script {script}", "established"),
    ("examples/embedded", "ready", "examples/rping/rping -c -V -C 3 -a {ip}", "3 pings"),
    ("app/perf/ferrule-perf --listen", "listening",
     "app/perf/ferrule-perf write-bw --count 500 --json --connect {ip}", '"verified": ?true'),
], ids=["nvmeof", "rping", "perf"])
def test_programs_need_no_eal_options(near, far, tmp_path, link, ip, prefix, server, ready, client,
                                      proof):
    runtime, script = tmp_path / "runtime", tmp_path / "script"
    logs = tmp_path / "server", tmp_path / "client"
    environment = dict(ENVIRONMENT, RUNTIME_DIRECTORY=str(runtime))
    runtime.mkdir()
    # The private data asks for an admin queue of 32 entries.
    script.write_text(f"""
        pd create p
        cq create c
        qp create q pd=p type=rc cq=c
        cm connect link qp=q peer={ip} port=4420 hex=0000000020001f00
        cm expect established {PATIENCE}""")
    with started(near, logs[0], f"{prefix} {BUILD}/{server} {link}", environment) as serving:
        await_fact(serving, lambda: ready in logs[0].read_text())
        with started(far if link == NETDEV else near, logs[1],
                     f"{prefix} {BUILD}/{client.format(ip=ip, script=script)} {link}",
                     environment) as process:
            assert process.wait(TIMEOUT) == 0
    assert re.search(proof, logs[1].read_text())
    assert not any("using hugepages" in log.read_text() or "reserve" in log.read_text()
                   for log in logs)
    assert [path for path in runtime.rglob("*") if not path.is_dir()] == []
