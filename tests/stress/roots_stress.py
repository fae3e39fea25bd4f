"""Follows the README as an ordinary user of an older and a newer Debian, in scratch roots.

From the committed sources, with the toolchain of conda-forge; then from the wheel that those gave,
in a new home with no compiler. The home that builds is kept, so only the first run is a cold build.
"""

import argparse
import shutil
import subprocess
import tempfile
from pathlib import Path

from scratch_root import ROOTS, ScratchRoot, hand_over

ROOT = Path(__file__).resolve().parents[2]
RELEASES = ("bullseye", "trixie")  # With glibc 2.31 and 2.41.
NO_COMPILER = "for each in cc c++ clang sudo; do if command -v $each; then exit 1; fi; done"

FROM_SOURCE = f"""
    {NO_COMPILER}
    cd hlod
    ./dev run
    ./dev test
    ./dev wheel
    ./dev install ~/.local
"""
# The toolchain stands in for the user's own CMake and compiler.
FROM_INSTALLATION = """
    tools=~/.cache/hlod-dev/conda/bin
    $tools/python -m venv --clear ~/jax
    ~/jax/bin/pip install --quiet jax==0.10.2 hatchling
    PATH=$PATH:$tools CXX=clang++ ~/jax/bin/python -B hlod/tests/install/new_user.py ~/.local
"""
# And for their git.
FROM_GIT = """
    PATH=$PATH:~/.cache/hlod-dev/conda/bin ~/jax/bin/pip install --quiet \\
      "hlod[toolkit] @ git+file://$HOME/hlod#subdirectory=clients/python"
    ~/jax/bin/hloc --no-daemon compile hlod/examples/softmax.hlo
"""
FROM_WHEEL = f"""
    if python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
      python3 -m venv python
    else
      micromamba create -q -y -p ./python --override-channels -c conda-forge python=3.11 pip
    fi
    export PATH=~/python/bin:$PATH HLOD_DEVICE=emulator
    {NO_COMPILER}
    trap 'hloc stop' EXIT
    pip install --quiet "$(echo hlod-*-manylinux_2_28_x86_64.whl)[toolkit]"
    hloc compile examples/softmax.hlo -o softmax.hlox
    hloc inspect softmax.hlox
    python examples/softmax_arrays.py write inputs
    hlo-run softmax.hlox --device emulator --inputs inputs --outputs outputs
    python examples/softmax_arrays.py check inputs outputs
    pip install --quiet "$(echo hlod-*.whl)[jax]"
    JAX_PLATFORMS=hlod python examples/train.py
    python example.py
"""


def from_source(root, home):
    """Gives the wheel."""
    for made in ("hlod", ".local"):
        shutil.rmtree(home / made, ignore_errors=True)
    home.mkdir(exist_ok=True)
    subprocess.run(["git", "clone", "--quiet", ROOT.as_uri(), home / "hlod"], check=True)
    hand_over(home)
    root.run(home, FROM_SOURCE)
    root.run(home, FROM_INSTALLATION)
    root.run(home, FROM_GIT)
    [wheel] = home.glob("hlod/build/dist/*.whl")
    return wheel


def from_wheel(root, wheel):
    with tempfile.TemporaryDirectory(dir=ROOTS) as home:
        shutil.copy(wheel, home)
        shutil.copy(ROOT / "clients/python/example.py", home)
        shutil.copytree(ROOT / "examples", Path(home, "examples"))
        hand_over(home)
        root.run(home, FROM_WHEEL)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", help="unused: each root builds its own")
    parser.add_argument("releases", nargs="*", default=RELEASES)
    for release in parser.parse_args().releases:
        root = ScratchRoot(release)
        from_wheel(root, from_source(root, ROOTS / "home"))
        print(f"The README and the examples run on {release}", flush=True)


if __name__ == "__main__":
    main()
