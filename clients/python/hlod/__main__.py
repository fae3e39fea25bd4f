"""`python -m hlod COMMAND` is `hloc COMMAND`, with the programs that this package uses.

It also takes MLIR bytecode and serialised exports, which hloc is given as text.
The wheel's commands `hloc` and `hlo-run` start here too.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from hlod import _convert, _installation
from hlod._errors import Error, UnavailableError

EXIT_BAD_INPUT = 1
EXIT_UNAVAILABLE = 3
COMMANDS_ON_MODULES = ("check", "compile", "eval", "explain")


def run(arguments: list[str]) -> int:
    hloc = _installation.program("hloc")
    environment = _installation.daemon_environment()
    takes_modules = any(command in arguments for command in COMMANDS_ON_MODULES)
    paths = enumerate(map(Path, arguments if takes_modules else ()))
    binaries = {place: path for place, path in paths if _convert.needs_converting(path)}
    if not binaries:
        os.execve(hloc, ["hloc", *arguments], environment)
    os.environ["JAX_PLATFORMS"] = "cpu"  # Converting needs no device.
    with tempfile.TemporaryDirectory(prefix="hlod-") as folder:
        for place, path in binaries.items():
            # hloc names its outputs after the stem.
            text = Path(folder, str(place), f"{path.stem}.mlir")
            text.parent.mkdir()
            text.write_text(_convert.to_text(path))
            arguments[place] = str(text)
        return subprocess.call([hloc, *arguments], env=environment)


def main() -> None:
    try:
        sys.exit(run(sys.argv[1:]))
    except Error as error:
        print(f"hlod: {error}", file=sys.stderr)
        sys.exit(EXIT_UNAVAILABLE if isinstance(error, UnavailableError) else EXIT_BAD_INPUT)


def hlo_run() -> None:
    try:
        os.execv(_installation.program("hlo-run"), ["hlo-run", *sys.argv[1:]])
    except UnavailableError as error:
        print(f"hlod: {error}", file=sys.stderr)
        sys.exit(EXIT_UNAVAILABLE)


if __name__ == "__main__":
    main()
