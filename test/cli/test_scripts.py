# SPDX-License-Identifier: BSD-3-Clause
"""Scripts: the shipped ones, the ways that people save them, and bad input."""

import re
import signal
import subprocess

import pytest
from cli_driver import PAIR, PROGRAM, SCRIPTS, SOURCE, Shell, replies, run

PLAIN = """pd create p
cq create c
qp create a pd=p type=rc cq=c
qp connect a peer=a
mr create m pd=p size=0x1k access=local-write,remote-write
mr fill m len=2 byte=0xab
post write a sge=m:2 remote=m+3
cq expect c status=success
mr dump m offset=0 len=6
"""


def run_script(tmp_path, content, options=""):
    path = tmp_path / "script.cli"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return run(f"--json --script {path} {options}")


@pytest.mark.parametrize("path", sorted(SCRIPTS.glob("*.cli")), ids=lambda path: path.stem)
def test_shipped_script_passes_as_its_comment_says_to_run_it(path):
    arguments = re.findall(r"^# Run with: ferrule-cli (.*)", path.read_text(), re.M)[0]
    result = run(f"--json {arguments}", cwd=SCRIPTS)
    assert result.returncode == 0, result.stderr
    commands = [line for line in path.read_text().splitlines() if line and line[0] != "#"]
    assert [reply["ok"] for reply in replies(result)] == [True] * len(commands)


def test_manual_examples_run(tmp_path):
    blocks = [block for page in ("cli", "diagnostics") for block in re.findall(
        r"```ferrule-cli\n(.*?)```", (SOURCE / f"doc/{page}.md").read_text(), re.S)]
    assert blocks
    for block in blocks:
        result = run("--script -", input=block.encode(), cwd=tmp_path)
        assert result.returncode == 0, result.stderr


def test_manual_lists_every_command(shell):
    manual = (SOURCE / "doc/cli.md").read_text()
    for topic in shell("help")["topics"]:
        row = re.findall(rf"^\| [^|]*`{topic['name']}\b.*", manual, re.M)
        for command in shell(f"help {topic['name']}")["commands"]:
            verb = re.findall(r"^\w+(?: ([a-z-]+)(?: |$))?", command["usage"])[0]
            assert row and verb in "".join(row), command["usage"]


@pytest.mark.parametrize("content", [
    PLAIN,
    "\ufeff" + PLAIN.replace("\n", "\r\n").rstrip(),
    PLAIN.replace("\n", "\r"),
    PLAIN.upper(),
    "\ufeff# title\n\n" + PLAIN.replace(" ", "\t \u00a0").replace("\n", "  # note\n \n\t"),
    b"# caf\xe9\n" + PLAIN.encode(),
], ids=["plain", "windows", "cr", "upper-case", "spaced", "latin-1-comment"])
def test_scripts_work_as_people_save_them(tmp_path, content):
    result = run_script(tmp_path, content)
    assert result.returncode == 0, result.stderr
    assert len(replies(result)) == 9 and replies(result)[-1]["hex"] == "abab00abab00"


def test_script_stops_at_its_first_failure(tmp_path):
    content = "# one\r\n\r\npd create p\r\npd craete q\r\npd create r\r\n"
    result = run_script(tmp_path, content)
    assert result.returncode == 1 and b"script.cli, line 4: " in result.stderr
    assert [reply.get("line") for reply in replies(result)] == [None, 4]
    with open(tmp_path / "script.cli") as script:
        redirected = run(stdin=script)
    assert redirected.returncode == 1 and b"line 4" in redirected.stderr
    assert b"craete" in redirected.stderr and b"name=r" not in redirected.stdout
    going_on = run_script(tmp_path, content, "--keep-going")
    assert going_on.returncode == 1 and replies(going_on)[-1]["name"] == "r"


def test_utf16_is_refused_with_the_remedy(tmp_path):
    result = run_script(tmp_path, PLAIN.encode("utf-16"))
    assert result.returncode == 1 and b"UTF-8" in result.stderr


def test_line_limit_is_exact_and_the_next_line_is_intact(shell):
    assert len(shell("echo " + "x" * (65536 - 5))["text"]) == 65536 - 5
    for length in (65537, 65540, 65541, 1 << 20):
        assert "64 KiB" in shell.refusal("echo " + "x" * (length - 5))
        assert shell("echo next")["text"] == "next"


def test_endless_line_is_refused_at_once():
    result = run("--script /dev/zero")
    assert result.returncode == 1 and b"line 1" in result.stderr


@pytest.fixture(scope="module")
def prepared():
    with Shell() as running:
        running(PAIR + "mr create-fast f pd=p pages=2")
        yield running


@pytest.mark.parametrize("line, named", [
    ("frobnicate", "'frobnicate'"),
    ("qp", "create"),
    ("qp craete x", "craete"),
    ("pd create", "missing 'NAME'"),
    ("pd create p", "already a pd named 'p'"),
    ("pd create x priviliged", "priviliged"),
    ("pd create x privileged=no", "privileged=no"),
    ("pd destroy p", "'p'"),
    ("cq create x dpeth=1", "dpeth"),
    ("cq create x depth=1 depth=2", "'depth' is given twice"),
    ("cq create x depth=12abc", "'12abc'"),
    ("cq create x depth=", "depth"),
    ("cq create x depth=-1", "'-1'"),
    ("cq create x depth=4294967297", "4294967297"),
    ("cq create x depth=1048577", "1048577"),
    ("cq create x depth=$none", "'none'"),
    ("cq create x engine=1", "engine"),
    ("cq poll c timeout-ms=soon", "'soon'"),
    ("mr create x pd=nope size=1", "'nope'"),
    ("mr create x pd=p", "missing 'size'"),
    ("mr create x pd=p size=1T", "1099511627776"),
    ("mr create x pd=p size=0xffffffffffffffff", "size"),
    ("mr create x pd=p size=1 access=local-write,remote-wirte", "'remote-wirte'"),
    ("mr fill src byte=256", "'256'"),
    ("mr fill src", "byte="),
    ("mr fill src hex=abc", "'abc'"),
    ("mr fill src offset=65536 len=1 byte=0", "65536"),
    ("mr dump src offset=0xffffffffffffffff len=2", "'src'"),
    ("mr dump f", "'f'"),
    ("qp create x pd=p type=xrc cq=c", "'xrc'"),
    ("qp connect a peer=192.0.2.300 qpn=2 rq-psn=0", "192.0.2.300"),
    ("qp connect a peer=127.0.0.1 qpn=0x1000000 rq-psn=0", "0x1000000"),
    ("qp connect a peer=127.0.0.1 qpn=2", "rq-psn"),
    ("qp connect a peer=b timeout=32", "'32'"),
    ("qp state a asleep", "'asleep'"),
    ("post send nope", "'nope'"),
    ("post send a sge=nope:1", "'nope'"),
    ("post send a sge=0x1000:1", "ADDR:LEN:LKEY"),
    ("post send a sge=src:1:2:3", "'2:3'"),
    ("post send a sge=src:4G", "'4G'"),
    ("post send a sge=0x1000:8:0 inline", "0x1000"),
    ("post send a" + " sge=src:1" * 260, "max_sge"),
    ("post write a sge=src:1", "remote"),
    ("post write a sge=src:1 remote=0x1000", "ADDR:RKEY"),
    ("post fast-reg a mr=f pages=src+62K", "past the end"),
    ("post sig-reg a mr=f data=src+62K:4K wire=crc16", "do not fit"),
    ("post sig-reg a mr=f data=src wire=md5", "'md5'"),
    ("post sig-reg a mr=f data=src wire=crc16,tag:1", "'tag'"),
    ("post sig-reg a mr=f data=src:500 wire=crc16", "whole blocks"),
    ("neighbour add 192.0.2.1 mac=zz", "'zz'"),
    ("show things", "'things'"),
    ("help qp jump", "jump"),
    ("stop", "no traffic"),
    ("capture stop", "no capture"),
    ("capture start /nowhere/x.pcap", "/nowhere/x.pcap"),
    (b"pd create caf\xe9", "UTF-8"),
    (b"pd create a\x1bb", "0x1b"),
    (b"pd create a\0b", "NUL"),
], ids=lambda value: repr(value)[:40])
def test_mistake_is_named_and_changes_nothing(prepared, line, named):
    before = prepared("show")
    assert named in prepared.refusal(line)
    assert prepared("show") == before


def test_every_kind_of_check_can_fail(prepared):
    for check, holds in [("depth=1K", True), ("depth=1023", False), ("depth!=1024", False),
                         ("depth<1024", False), ("depth<=1024", True), ("depth>1024", False),
                         ("depth>=1024", True), ("name=peer", True), ("name=pee", False),
                         ("name~ee", True), ("name~x", False), ("absent=0", False),
                         ("ok=true depth=0", False), ("depth", False)]:
        prepared("cq info peer")
        assert prepared.ask(f"expect {check}")["ok"] == holds, check
    prepared("show cq\nexpect cqs=2 cqs.1.name=peer")
    assert "byte 9 " in prepared.refusal("mr expect dst offset=8 hex=0001")
    assert "no completion" in prepared.refusal("cq expect c timeout-ms=0")
    prepared("post write a sge=src:8 remote=dst+1K")
    assert "len is 8" in prepared.refusal("cq expect c len=9")
    prepared("post write a sge=src:8 remote=0:1")
    assert "remote-access-error" in prepared.refusal("cq expect c")
    assert "qp is b" in prepared.refusal("event expect qp-access-error qp=a timeout-ms=0")
    assert "succeeded" in prepared.refusal("fails dev info")
    for typo in ("pd craete x", "pd destroy nope", "cq create x depth=1x"):
        prepared.refusal(f"fails {typo}")


def test_names_stay_text(shell):
    for name in ['a"b\\c', "123", "true", "%s%n", "<b>{},", "größe", "$(id)", '"x', "a#b"]:
        assert shell(f"pd create {name}")["name"] == name
        assert shell(f"mr create {name} pd={name} size=1")["pd"] == name
        assert name in shell.refusal(f"pd create {name}")


@pytest.mark.parametrize("arguments, status, named", [
    ("--jsno", 2, "--jsno"),
    ("--dma-key both", 2, "'both'"),
    ("--engines 0", 2, "'0'"),
    ("--ip nowhere", 2, "nowhere"),
    ("--vlan 5", 2, "no --ip"),
    ("--ip 192.0.2.1/24 --gateway fd00::1", 2, "IPv6"),
    ("--no-huge -m 64", 2, "end with --"),
    ("script.cli", 2, "script.cli"),
    ("--script /nowhere.cli", 1, "/nowhere.cli"),
    ("--script /", 1, "directory"),
])
def test_bad_command_line(arguments, status, named):
    result = run(arguments, stdin=subprocess.DEVNULL)
    assert (result.returncode, result.stdout) == (status, b"")
    assert named.encode() in result.stderr


def test_signal_ends_an_idle_pipe_cleanly(shell):
    shell(PAIR + "start")
    shell.process.send_signal(signal.SIGINT)
    assert shell.process.wait(60) == 0


def test_interrupted_script_has_failed(tmp_path):
    (tmp_path / "slow.cli").write_text("echo begun\nsleep 600\necho never\n")
    with subprocess.Popen([PROGRAM, "--script", tmp_path / "slow.cli"],
                          stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.readline() == b"begun\n"
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 1 and b"never" not in process.stdout.read()
