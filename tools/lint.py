"""Checks C++ with clang-format and clang-tidy, and Python with ruff and mypy.

clang-tidy is slow, so a file that passed is not checked again until something that bears on it
changes. Nothing in that record depends on where the checkout lies.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
CLANG_FORMAT = "clang-format-22"
CLANG_TIDY = "clang-tidy-22"
INCLUDE = re.compile(rb'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)
# A comment or a docstring, which only the line that names an interpreter may precede.
OPENING = re.compile(rb'(#!.*\n)?(//|/\*|r?"""|# )')
# The one folder under tests/ whose Python is typed.
BENCH = Path("tests/bench")

Command = Sequence[str | Path]


def output_of(command: Command) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def passes(command: Command) -> bool:
    """Runs a checker, and shows what it printed only if it fails."""
    done = subprocess.run(
        command, check=False, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode != 0:
        print(done.stdout, end="", flush=True)
    return done.returncode == 0


def project_files(paths: Sequence[Path]) -> list[Path]:
    listing = output_of(
        ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *paths]
    )
    return sorted({Path(name) for name in listing.split("\0") if os.path.isfile(name)})


def generate_headers() -> None:
    """Brings the compile commands and the headers made by protoc up to date."""
    protos = (path for path in project_files([]) if path.suffix == ".proto")
    headers = [Path("generated") / proto.with_suffix(".pb.h") for proto in protos]
    if not passes(["ninja", "-C", BUILD, "build.ninja", *headers]):
        sys.exit("lint: the build does not configure")


@functools.cache
def compile_commands() -> dict[Path, str]:
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    return {Path(entry["file"]): entry["command"] for entry in entries}


def compile_flags(source: Path) -> list[str]:
    """The file's own flags or, if this build leaves it out, those of its nearest neighbour."""
    commands, path = compile_commands(), ROOT / source
    if path not in commands:
        alike = (other for other in commands if other.suffix == source.suffix)
        path = max(alike, key=lambda other: len(os.path.commonpath([other, ROOT / source])))
    words = shlex.split(commands[path])
    return [word for word in words[1 : words.index("-o")] if word != "-Werror"] + ["-Werror"]


@functools.cache
def scan(path: Path) -> tuple[str, list[Path]]:
    """A file's digest, and the project's headers that it includes."""
    text = path.read_bytes()
    folders = (path.parent, Path(), Path("build/generated"), Path("gpu/api/include"))
    candidates = (folder / name.decode() for name in INCLUDE.findall(text) for folder in folders)
    headers = [Path(os.path.normpath(header)) for header in candidates if header.is_file()]
    return hashlib.sha256(text).hexdigest(), headers


def with_includes(files: Iterable[Path]) -> set[Path]:
    found, pending = set[Path](), list(files)
    while pending:
        if (path := pending.pop()) not in found:
            found.add(path)
            pending += scan(path)[1]
    return found


@functools.cache
def tidy_version() -> str:
    return output_of([CLANG_TIDY, "--version"]).splitlines()[0]


def fingerprint(source: Path, flags: Sequence[str]) -> str:
    configs = [folder / ".clang-tidy" for folder in source.parents]
    inputs = [source, *filter(Path.exists, configs), *Path("cmake/precompiled").iterdir()]
    lines = [tidy_version(), str(source)]
    # The precompiled header's name stands for flags and contents that are listed here anyway.
    lines += [flag.replace(str(ROOT), "") for flag in flags if not flag.endswith(".pch")]
    lines += [f"{scan(path)[0]} {path}" for path in sorted(with_includes(inputs))]
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()


def tidy(sources: Sequence[Path], passed: Path) -> bool:
    def mark_of(source: Path) -> Path:
        return passed / fingerprint(source, compile_flags(source))

    def check(source: Path) -> bool:
        ok = passes([CLANG_TIDY, "--quiet", ROOT / source, "--", *compile_flags(source)])
        if ok:
            mark_of(source).touch()
        return ok

    generate_headers()
    passed.mkdir(parents=True, exist_ok=True)
    changed = [source for source in sources if not mark_of(source).exists()]
    print(f"clang-tidy: checking {len(changed)} of {len(sources)} files", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(check, changed))
    return all(results)


def check_types(scripts: Sequence[Path], state: Path) -> bool:
    """One run a folder, since scripts import their neighbours by bare name."""
    typed = [path for path in scripts if path.parts[0] != "tests" or BENCH in path.parents]
    results = []
    for folder in sorted({path.parent for path in typed}):
        files = [path for path in typed if path.parent == folder]
        results.append(passes([state / "venv/bin/mypy", *files]))
    return all(results)


def check_openings(files: Sequence[Path]) -> bool:
    silent = [path for path in files if not OPENING.match(path.read_bytes())]
    for path in silent:
        print(f"{path}:1: open the file with a comment that says its job")
    return not silent


def existing_path(name: str) -> Path:
    if not os.path.exists(name):
        raise argparse.ArgumentTypeError(f"there is no {name}")
    return Path(name).resolve()


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("paths", nargs="*", type=existing_path)
    parser.add_argument("--state", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--fix", action="store_true", help="only reformat, in place")
    options = parser.parse_args()
    os.chdir(ROOT)

    files = project_files(options.paths)
    native = [path for path in files if path.suffix in (".c", ".cc", ".cpp", ".h", ".hpp")]
    # A .cpp file is an example that is built elsewhere, with headers that are generated there.
    sources = [path for path in native if path.suffix in (".c", ".cc")]
    scripts = [path for path in files if path.suffix == ".py"]
    ruff = options.state / "venv/bin/ruff"

    results: dict[str, bool] = {}
    if native:
        mode = ["-i"] if options.fix else ["--dry-run", "--Werror"]
        results["clang-format"] = passes([CLANG_FORMAT, *mode, *native])
    if scripts and options.fix:
        results["ruff check"] = passes([ruff, "check", "--select=I", "--fix", *scripts])
        results["ruff format"] = passes([ruff, "format", *scripts])
    elif scripts:
        results["ruff check"] = passes([ruff, "check", *scripts])
        results["ruff format"] = passes([ruff, "format", "--diff", *scripts])
        results["mypy"] = check_types(scripts, options.state)
    if not options.fix:
        results["opening comments"] = check_openings(native + scripts)
    if sources and not options.fix:
        results["clang-tidy"] = tidy(sources, options.state / "linted")

    failed = [name for name, ok in results.items() if not ok]
    print(f"lint: {', '.join(failed)} failed" if failed else "lint: clean")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
