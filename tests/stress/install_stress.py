"""Installs the committed sources from a clone, as the README says and as a Debian package.

The clone and its build are deleted before the README's example and the others run with each.
"""

import shutil
import sys
from pathlib import Path

import jax  # noqa: F401 (the examples run with this interpreter)

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "install"))

from new_user import try_everything, try_package
from user import ROOT, User


def main():
    url = ROOT.as_uri()
    python_package = f"git+{url}#subdirectory=clients/python"
    with User() as first, User() as second:
        clone, prefix = first.home / "hlod", first.home / "local"
        first.run("git", "clone", url, clone)
        first.run("./dev", "install", prefix, cwd=clone)
        first.run("./dev", "package", cwd=clone)
        [package] = clone.glob("build/*.deb")
        package = shutil.move(package, second.home)
        shutil.rmtree(clone)

        first.use(prefix)
        try_everything(first, python_package)
        try_package(second, package, python_package)


if __name__ == "__main__":
    main()
