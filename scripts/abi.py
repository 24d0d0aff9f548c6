# SPDX-License-Identifier: BSD-3-Clause
"""Checks that programs built against a baseline still work with a library.

libabigail compares the functions and the types that they reach. Flags and statuses travel in plain
integers, where it cannot see them, so the headers' constants are compared as well, and so are the
library's versioned symbols.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

INCLUDE_ALL = "#include <ferrule/ferrule.h>\n"


def output(*command: str | Path, text: str = "") -> str:
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def describe_types(include: Path, scratch: Path) -> str:
    """Describes a library that has an empty body for each function of the headers.

    The real one's debug information would bring in the insides of opaque handles, and lack the
    functions that the optimiser merged.
    """
    compiler = ("gcc", f"-I{include}", "-xc")
    output(*compiler, "-fsyntax-only", "-aux-info", scratch / "prototypes", "-", text=INCLUDE_ALL)
    prototypes = re.findall(r"/ferrule/.* extern (.*);", (scratch / "prototypes").read_text())
    (scratch / "api.c").write_text(INCLUDE_ALL + "".join(f"{line} {{}}\n" for line in prototypes))
    output(*compiler, "-g", "-shared", "-fPIC", "-o", scratch / "api.so", scratch / "api.c")
    return output("abidw", "--no-show-locs", "--short-locs", "--no-architecture",
                  "--no-corpus-path", "--no-comp-dir-path", "--no-elf-needed", "--type-id-style",
                  "hash", scratch / "api.so")


def describe_symbols(library: Path) -> str:
    """A line for the soname and for each symbol, with its version."""
    soname = re.findall(r"soname: .*\n", output("readelf", "--dynamic", library))
    return "".join(soname) + output("nm", "--dynamic", "--defined-only", "--just-symbols", library)


def describe_constants(include: Path, scratch: Path) -> str:
    """A line for each enumerator and macro, with its value."""
    compiler = ("cc", f"-I{include}", "-xc", "-")
    declarations = output(*compiler, "-E", "-dD", text=INCLUDE_ALL)
    names = sorted(set(re.findall(r"\bFER_\w+\b(?!\()", declarations)))
    prints = "".join(f'printf("{name} %lld\\n", (long long)({name}));\n' for name in names)
    output(*compiler, "-o", scratch / "constants",
           text=f"#include <stdio.h>\n{INCLUDE_ALL}int main(void) {{\n{prints}}}\n")
    return output(scratch / "constants")


def growable_structs(corpus: ElementTree.Element) -> list[ElementTree.Element]:
    """Those whose size the caller gives: in the first field, or as an argument of the query."""
    size_field = "data-member[@layout-offset-in-bits='0']/var-decl[@name='size']"
    return [struct for struct in corpus.iterfind(".//class-decl[@size-in-bits]")
            if struct.attrib["name"].endswith(("_info", "_failure"))
            or struct.find(size_field) is not None]


def without_growth(old: str, new: str) -> str:
    """Cuts each growable struct down to the part that an old program knows.

    A libabigail suppression would also hide every other change to a struct that has grown.
    """
    old_sizes = {struct.attrib["name"]: int(struct.attrib["size-in-bits"])
                 for struct in growable_structs(ElementTree.fromstring(old))}
    corpus = ElementTree.fromstring(new)
    for struct in growable_structs(corpus):
        size = old_sizes.get(struct.attrib["name"])
        if size is None or int(struct.attrib["size-in-bits"]) <= size:
            continue
        struct.set("size-in-bits", str(size))
        for member in struct.findall("data-member"):
            if int(member.attrib["layout-offset-in-bits"]) >= size:
                struct.remove(member)
    return ElementTree.tostring(corpus, encoding="unicode")


def types_compatible(baseline: Path, types: str, scratch: Path) -> bool:
    current = scratch / baseline.name
    current.write_text(without_growth(baseline.read_text(), types))
    result = subprocess.run(["abidiff", "--no-added-syms", "--no-default-suppression", baseline,
                             current], stdout=subprocess.PIPE, text=True)
    if result.returncode != 0:
        print(result.stdout)
    return result.returncode == 0


def names_compatible(baseline: Path, names: str) -> bool:
    lost = set(baseline.read_text().splitlines()) - set(names.splitlines())
    for line in sorted(lost):
        print("changed or removed:", line)
    return not lost


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["check", "refresh"])
    for name in "library", "include", "baseline":
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    types_file = args.baseline / "libferrule.abi"
    names_file = args.baseline / "names.txt"

    with tempfile.TemporaryDirectory() as scratch:
        types = describe_types(args.include, Path(scratch))
        names = describe_symbols(args.library) + describe_constants(args.include, Path(scratch))
        if args.action == "refresh":
            args.baseline.mkdir(exist_ok=True)
            types_file.write_text(types)
            names_file.write_text(names)
            return 0
        results = [types_compatible(types_file, types, Path(scratch)),
                   names_compatible(names_file, names)]
    print("The ABI is compatible with the baseline." if all(results) else
          "The ABI is not compatible with the baseline.")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
