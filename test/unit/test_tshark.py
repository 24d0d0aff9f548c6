# SPDX-License-Identifier: BSD-3-Clause
"""Wireshark decodes every opcode that the stack sends, in each encapsulation, with no complaint."""

import collections
import os
import subprocess

RC = set(range(0x15)) | {0x16, 0x17}
UC = set(range(0x20, 0x2C))
UD = {0x64, 0x65}
FIELDS = ["infiniband.bth.opcode", "vlan.id", "ipv6.version", "ip.checksum.status",
          "infiniband.reth.dmalen", "_ws.malformed", "_ws.expert.message"]


def test_tshark_decodes_every_opcode(tmp_path):
    capture = tmp_path / "headers.pcap"
    subprocess.run([os.environ["FERRULE_BUILD"] + "/test/unit/unit", "headers"], check=True,
                   env={**os.environ, "FERRULE_CAPTURE": str(capture)})
    # RoCEv2 has no UDP checksum over IPv6 either; Linux sends none.
    command = ["tshark", "-r", capture, "-T", "fields", "-o", "ip.check_checksum:TRUE",
               "-o", "udp.ignore_ipv6_zero_checksum:TRUE"]
    lines = subprocess.run(command + [f"-e{field}" for field in FIELDS], check=True,
                           stdout=subprocess.PIPE, text=True).stdout.splitlines()

    opcodes = collections.defaultdict(set)
    for line in lines:
        opcode, vlan, ipv6, checksum, length, malformed, complaint = line.split("\t")
        assert (malformed, complaint) == ("", ""), line
        assert checksum in ("", "1"), line
        assert length in ("", "61", "2110"), line
        if opcode:
            opcodes[vlan, ipv6].add(int(opcode))
    every = RC | UC | UD
    assert opcodes == {("", ""): every | {0x81}, ("", "6"): every,
                       ("100", ""): every, ("4094", "6"): every}
