# SPDX-License-Identifier: BSD-3-Clause
"""What meson install gives, used from outside the checkout with pkg-config alone."""

import re
from pathlib import Path

import pytest
from packaging_tools import BUILD, SOURCE, Prefix, copy_example, run, run_hello


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    stage = tmp_path_factory.mktemp("stage")
    run("meson", "install", "-C", BUILD, "--destdir", stage)
    pc_file = Prefix(stage).pc_file
    pc_file.write_text(pc_file.read_text().replace("prefix=/", f"prefix={stage}/", 1))
    return Prefix(Path(Prefix(stage).flags("--variable=prefix", "ferrule")[0]))


@pytest.fixture(scope="module")
def declared(prefix, tmp_path_factory):
    """The functions that the headers declare, as the compiler lists them."""
    listing = tmp_path_factory.mktemp("prototypes") / "listing"
    run("gcc", "-fsyntax-only", "-aux-info", listing, f"-I{prefix.path}/include",
        prefix.path / "include/ferrule/ferrule.h")
    names = set(re.findall(r"/ferrule/\w+\.h:.* extern [^(]*?(\w+) \(", listing.read_text()))
    assert "fer_dev_open" in names
    return names


def defined_symbols(*arguments):
    lines = run("nm", "--defined-only", "--extern-only", *arguments).splitlines()
    return {words[2] for words in map(str.split, lines) if len(words) == 3 and words[1] != "A"}


def test_shared_library_exports_the_api_with_versions(prefix, declared):
    symbols = defined_symbols("--dynamic", prefix.libdir / "libferrule.so")
    assert {symbol.partition("@")[0] for symbol in symbols} == declared
    assert all("@FERRULE_" in symbol for symbol in symbols)


def test_static_library_shows_only_the_api(prefix, declared):
    assert defined_symbols(prefix.libdir / "libferrule.a") == declared


def test_library_needs_only_its_stated_dependencies(prefix):
    dynamic = run("readelf", "--dynamic", prefix.libdir / "libferrule.so")
    needed = set(re.findall(r"NEEDED.*\[lib(?!rte_)(\w+)\.so", dynamic))
    assert "c" in needed and needed <= {"c", "m", "numa", "bsd", "isal"}
    assert "[libferrule.so.0]" in dynamic
    assert prefix.flags("--print-requires", "ferrule")[0] == "libdpdk"


@pytest.mark.parametrize("compiler", [["gcc", "-xc", "-std=c11"], ["g++", "-xc++", "-std=c++11"]])
def test_each_header_compiles_alone(prefix, compiler):
    headers = sorted((prefix.path / "include/ferrule").iterdir())
    assert [header.name for header in headers] == sorted(
        header.name for header in (SOURCE / "lib/include/ferrule").iterdir())
    run(*compiler, "-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Werror",
        f"-I{prefix.path}/include", *headers)


def test_every_function_links_from_cxx(prefix, declared, tmp_path):
    uses = "".join(f"auto use_{name} = &{name};\n" for name in declared)
    run("g++", "-xc++", "-", "-o", tmp_path / "cxx", *prefix.flags("--cflags", "--libs", "ferrule"),
        input=f"#include <ferrule/ferrule.h>\n{uses}int main() {{}}\n")


def test_hello_runs_on_the_shared_library(prefix, tmp_path):
    run_hello(prefix.build_example("hello", tmp_path), env=prefix.env)


def test_hello_runs_on_the_static_library(prefix, tmp_path):
    private = prefix.flags("--print-requires-private", "ferrule")
    flags = prefix.flags("--cflags", "--libs", "ferrule", *private)
    flags[flags.index("-lferrule")] = "-l:libferrule.a"
    run("cc", *copy_example("hello", tmp_path), "-o", tmp_path / "hello", *flags)
    assert "libferrule" not in run("readelf", "--dynamic", tmp_path / "hello")
    run_hello(tmp_path / "hello")


def test_each_key_example_builds_alone(prefix, tmp_path):
    for source in copy_example("keys", tmp_path):
        run("cc", source, "-o", tmp_path / "key", *prefix.flags("--cflags", "--libs", "ferrule"))
        run_hello(tmp_path / "key", env=prefix.env)


def test_the_appliance_builds(prefix, tmp_path):
    program = prefix.build_example("nvmeof-target", tmp_path, "liburing", "libbsd")
    assert "--ip" in run(program, "--help", env=prefix.env)


@pytest.mark.parametrize("program", ["ferrule-cli", "ferrule-perf", "ferrule-run", "ferrule-stat"])
def test_programs_run_and_have_pages(prefix, program):
    assert program in run(prefix.path / "bin" / program, "--help", env=prefix.env)
    assert program in (prefix.path / f"share/man/man1/{program}.1").read_text().replace("\\-", "-")


def test_verbs_libraries_stay_out_of_the_search_path(prefix):
    for name in "libibverbs.so.1", "librdmacm.so.1":
        library, = prefix.path.rglob(name)
        assert library.parent != prefix.libdir


def test_only_the_crc_kernels_are_tied_to_x86():
    marks = re.compile(r"intrin\.h|cpuid\.h|\b_mm\d*_|\b__m\d+|__builtin_(ia32|cpu)|__rdtsc")
    tied = {file.relative_to(SOURCE) for top in ("lib", "drivers", "app", "examples")
            for file in (SOURCE / top).rglob("*.[ch]") if marks.search(file.read_text())}
    assert {file for file in tied if not file.match("lib/wire/crc*")} == set()
