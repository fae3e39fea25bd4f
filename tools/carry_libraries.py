"""Gives binaries private copies of the shared libraries that they link, all but the C library.

The dynamic linker has one namespace for files and one for symbols, so a process that already has
another release of a library would lend it to ours, or borrow ours. Each copy therefore gets a name
of its own, and so does every symbol that it defines.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

# A process can have only one of each of these, and every machine has them.
SYSTEM = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|util|resolv|gcc_s))\.so")
FILE_PREFIX = "libhlod-"
# Debuggers still demangle a name that ends so.
SYMBOL_SUFFIX = ".hlod"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def linked_by(binary: Path) -> dict[str, Path]:
    """Directly or not, by the names under which they are asked for."""
    listing = output_of("ldd", binary)
    if missing := re.findall(r"(\S+) => not found", listing):
        sys.exit(f"{binary} links {', '.join(missing)}, which the dynamic linker does not find")
    return {name: Path(path) for name, path in re.findall(r"(\S+) => (/.*) \(0x", listing)}


def defined_in(libraries: list[Path], nm: str) -> set[str]:
    listing = output_of(nm, "--dynamic", "--defined-only", *libraries)
    # The absolute ones are the names of versions.
    return set(re.findall(r"^[0-9a-f]+ [^A] ([^@\s]+)", listing, re.MULTILINE))


def private_name(name: str) -> str:
    return FILE_PREFIX + name.removeprefix("lib")


def carry(binary: Path, folder: Path, patchelf: str, nm: str, strip: str) -> None:
    linked = linked_by(binary)
    system = [path for name, path in linked.items() if SYSTEM.match(name)]
    carried = {name: path for name, path in linked.items() if path not in system}
    # A build may run this again on a file that it has not linked again.
    if all(name.startswith(FILE_PREFIX) for name in carried):
        return
    # What a library defines in place of the system's, as an allocator does, must keep its name.
    symbols = defined_in(list(carried.values()), nm) - defined_in(system, nm)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        renames = Path(scratch, "renames")
        renames.write_text("".join(f"{each} {each}{SYMBOL_SUFFIX}\n" for each in sorted(symbols)))

        def patch(file: Path, search_path: str) -> None:
            needs = [(name, private_name(name)) for name in carried]
            output_of(patchelf, "--rename-dynamic-symbols", renames, file)
            output_of(patchelf, *(w for need in needs for w in ("--replace-needed", *need)), file)
            output_of(patchelf, "--set-rpath", search_path, file)

        for name, source in carried.items():
            copy = folder / private_name(name)
            if copy.exists() and copy.stat().st_mtime_ns == source.stat().st_mtime_ns:
                continue
            # Another link step may be making or loading the same copy.
            draft = Path(scratch, copy.name)
            output_of(strip, "--strip-unneeded", "-o", draft, source)
            output_of(patchelf, "--set-soname", copy.name, draft)
            patch(draft, "$ORIGIN")
            os.utime(draft, ns=(source.stat().st_atime_ns, source.stat().st_mtime_ns))
            draft.replace(copy)
        patch(binary, f"$ORIGIN/{os.path.relpath(folder, binary.parent)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for tool in ("patchelf", "nm", "strip"):
        parser.add_argument(f"--{tool}", default=tool)
    parser.add_argument("folder", type=Path, help="where the copies go")
    parser.add_argument("binaries", type=Path, nargs="+", help="which are changed in place")
    options = parser.parse_args()
    for binary in options.binaries:
        carry(binary, options.folder, options.patchelf, options.nm, options.strip)


if __name__ == "__main__":
    main()
