# SPDX-License-Identifier: BSD-3-Clause
"""The links between two programs on the host, and the ferrule-run command for each end."""
import itertools
import json
import os
from typing import NamedTuple

from machines import MTU, Machine, built

RUN = built("lib/compat/ferrule-run")
CPUS = sorted(os.sched_getaffinity(0))


class Port(NamedTuple):
    vdev: str
    ip: str


class Link(NamedTuple):
    target: Port
    initiator: Port


def ferrule_run(*ports: Port, cpus: list[int] = CPUS) -> str:
    """What goes before the program. With no port, it gets the loopback device."""
    # Of the EAL options, an SPDK on the shared DPDK takes only the ports.
    eal = f"--lcores '0@({','.join(map(str, cpus))})' --in-memory --no-pci --no-telemetry"
    vdevs = " ".join(f"--vdev {port.vdev}" for port in ports)
    devices = " ".join(f"--port {port.vdev.split(',')[0]} --ip {port.ip}/25" for port in ports)
    return f"{RUN} {eal} {vdevs} -- {devices} --verbose"


_sockets = itertools.count()


def memif() -> Link:
    vdev = f"net_memif0,bsize=4224,socket=/spdk-{next(_sockets)}"
    return Link(Port(f"{vdev},role=server", "192.0.2.1"), Port(f"{vdev},role=client", "192.0.2.2"))


def af_packet(interface: str, ip: str, number: int = 0) -> Port:
    return Port(f"net_af_packet{number},iface={interface},blocksz=8192,framesz=8192,framecnt=2048",
                ip)


class Cable:
    """Two veths and a bridge of their own. Unlike memif, it lets either end come back."""

    def __init__(self, host: Machine, number: int) -> None:
        """Cables 0 and 1 have a subnet each."""
        self._host = host
        self._bridge = f"cable{number}"
        self._ends = [f"target{number}", f"initiator{number}"]
        host.run(f"ip link add {self._bridge} up mtu {MTU} type bridge")
        for side, name in enumerate(self._ends):
            # DPDK's fanout group is the PID xor the index, so small indices would collide.
            host.run(f"""
                ip link add {name} index {(1 + 2 * number + side) << 13} mtu {MTU} type veth \\
                    peer name {name}-port mtu {MTU}
                echo 1 >/proc/sys/net/ipv6/conf/{name}/disable_ipv6
                ip link set {name} arp off up
                ip link set {name}-port master {self._bridge} up""")
        self.link = Link(*(af_packet(name, f"192.0.2.{128 * number + 1 + side}", number)
                           for side, name in enumerate(self._ends)))

    def cut(self) -> None:
        """Frames vanish, and neither end loses its carrier."""
        self._host.run(f"ip link set {self._ends[0]}-port nomaster")

    def mend(self) -> None:
        self._host.run(f"ip link set {self._ends[0]}-port master {self._bridge}")

    def bytes_carried(self) -> int:
        """The lesser of the two directions."""
        listings = (self._host.run(f"ip -json -stats link show {name}") for name in self._ends)
        return min(json.loads(listing)[0]["stats64"]["rx"]["bytes"] for listing in listings)

    def remove(self) -> None:
        self._host.run("\n".join(f"ip link delete {name}" for name in [*self._ends, self._bridge]))
