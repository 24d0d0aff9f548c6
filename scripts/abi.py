# SPDX-License-Identifier: BSD-3-Clause
"""Checks that programs built against a baseline still work with a library.

libabigail compares the functions and the types that they reach. Flags and statuses travel in plain
integers, where it cannot see them, so the headers' constants are compared as well.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

# The caller tells the library the size of these, so they may grow at the end.
GROWABLE = re.compile(r"fer_\w+_(opts|info|failure)")
INCLUDE_ALL = "#include <ferrule/ferrule.h>\n"


def output(*command: str | Path, text: str = "") -> str:
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def describe_types(library: Path, include: Path) -> str:
    return output("abidw", "--headers-dir", include, "--drop-private-types", "--no-show-locs",
                  "--exported-interfaces-only", "--no-architecture", "--no-corpus-path",
                  "--no-comp-dir-path", "--no-elf-needed", "--no-parameter-names", "--short-locs",
                  "--type-id-style", "hash", library)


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
    return [struct for struct in corpus.iter("class-decl")
            if GROWABLE.fullmatch(struct.attrib["name"]) and "size-in-bits" in struct.attrib]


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


def constants_compatible(baseline: Path, constants: str) -> bool:
    lost = set(baseline.read_text().splitlines()) - set(constants.splitlines())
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
    constants_file = args.baseline / "constants.txt"

    with tempfile.TemporaryDirectory() as scratch:
        types = describe_types(args.library, args.include)
        if "<function-decl" not in types:
            sys.exit(f"{args.library} has no debug information to compare")
        constants = describe_constants(args.include, Path(scratch))
        if args.action == "refresh":
            args.baseline.mkdir(exist_ok=True)
            types_file.write_text(types)
            constants_file.write_text(constants)
            return 0
        results = [types_compatible(types_file, types, Path(scratch)),
                   constants_compatible(constants_file, constants)]
    print("The ABI is compatible with the baseline." if all(results) else
          "The ABI is not compatible with the baseline.")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
