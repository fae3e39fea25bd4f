"""Packs the GPU check from a checkout and its build into one archive.

pack.py BUILD ARCHIVE LIBDEVICE    needs binutils and `patchelf`
"""

import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
SHARED = CHECKOUT.parent / "shared"
NAME = "hlod-gpu-check"
MOST_BYTES = 40_000_000
PROGRAMS = ("bin/hlod", "bin/hloc", "bin/hlo-run", "bin/hlo-run-many")
LIBRARIES = ("lib/libhlod.so.1", "lib/libhlod_pjrt.so")
ENTRY = "import sys\n\nfrom gpu_check.main import main\n\nsys.exit(main())\n"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def add_binaries(build: Path, root: Path) -> None:
    """With private copies of the libraries that they link."""
    (root / "bin").mkdir()
    shutil.copytree(build / "lib/hlod", root / "lib/hlod")
    for place in (*PROGRAMS, *LIBRARIES):
        output_of("strip", "--strip-unneeded", "-o", root / place, build / place)
    carry = CHECKOUT / "tools/carry_libraries.py"
    output_of(sys.executable, carry, root / "lib/hlod", *(root / place for place in PROGRAMS))


def shared_files() -> Iterator[Path]:
    """Of each case's modules, only the first; stage 3 reads the small workloads' StableHLO too."""
    for pattern in ("check_cases.py", "applications/*.mlir", "cliffs/*.mlir"):
        yield from SHARED.glob(pattern)
    yield from SHARED.glob("workloads/small/*/module.mlir")
    for rule in SHARED.rglob("case.json"):
        yield from (rule, min(rule.parent.glob("module.*")), *rule.parent.glob("*.npy"))


def data_files(libdevice: Path) -> dict[Path, Path]:
    """By their places in the archive."""
    files = {Path("shared") / path.relative_to(SHARED): path for path in shared_files()}
    for folder in (
        "tools/gpu_check",
        "clients/python/hlod",
        "clients/python/jax_plugins",
        "tests/bench/workloads",
    ):
        files |= {Path(Path(folder).name, p.name): p for p in (CHECKOUT / folder).glob("*.py")}
    files[Path("nvvm/libdevice/libdevice.10.bc")] = libdevice
    files[Path("README.md")] = CHECKOUT / "docs/gpu-check.md"
    return files


def without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry


def main() -> None:
    build, archive, libdevice = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, NAME)
        root.mkdir()
        add_binaries(build, root)
        for place, source in data_files(libdevice).items():
            (root / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, root / place)
        (root / "__main__.py").write_text(ENTRY)
        (root / "BUILD").write_text(output_of(root / "bin/hlod", "--version"))
        with tarfile.open(archive, "w:xz", preset=1, format=tarfile.GNU_FORMAT) as packed:
            packed.add(root, NAME, filter=without_owner)
    size = archive.stat().st_size
    print(f"{archive}: {size / 1e6:.1f} MB{'' if SHARED.is_dir() else ', without ../shared'}")
    if size >= MOST_BYTES:
        sys.exit(f"that is over the limit of {MOST_BYTES / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
