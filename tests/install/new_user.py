"""Follows the README and runs the examples, as someone who has just installed hlod.

Run with a Python that has JAX, it does so with the Debian package of the checkout's build, or with
the installation under a prefix that it is given.
"""

import re
import shutil
import sys
from pathlib import Path

from user import BUILD, EXAMPLE_OUTPUT, ROOT, User


def readme_blocks():
    """The README's first code block in each language."""
    readme = (ROOT / "README.md").read_text()
    blocks = re.findall(r"^```(\w+)\n(.*?)^```$", readme, re.MULTILINE | re.DOTALL)
    return dict(reversed(blocks))


def follow_readme(user):
    blocks = readme_blocks()
    # A file's first line is a comment with its name.
    files = {blocks[kind].split()[1]: blocks[kind] for kind in ("python", "cpp", "cmake")}
    folder = user.folder("readme", files)
    for step in blocks["console"].split("$ ")[1:]:
        command, _, shown = step.partition("\n")
        printed = user.run("bash", "-c", command, cwd=folder)
        assert not shown or printed == shown, f"{command} printed {printed}"
    assert shown, "the README ends with no result"


def run_cmake_example(user):
    user.run("cmake", "-S", user.prefix / "share/doc/hlod/examples/cmake", "-B", "descent")
    user.run("cmake", "--build", "descent", "-j2")
    printed = user.run(user.home / "descent/descent")
    assert printed == EXAMPLE_OUTPUT, printed


def run_python_example(user, package):
    """`package` is what pip installs. It then uses the hlod on the PATH."""
    site = user.home / "site"
    flags = ["--no-deps", "--no-build-isolation", "--no-cache-dir", "--target", site]
    user.run("python3", "-m", "pip", "install", *flags, package)
    assert not (site / "hlod/native").exists()
    user.env["PYTHONPATH"] = str(site)
    printed = user.run("python3", shutil.copy(ROOT / "clients/python/example.py", user.home))
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", printed)]
    assert losses[-1] < losses[0] / 10, printed

    user.env |= {"JAX_PLATFORMS": "hlod", "HLOD_DEVICE": "emulator"}
    printed = user.run("python3", "-c", "import jax; print(repr(jax.numpy.arange(4).sum().device))")
    assert printed == "CudaDevice(id=0)\n", printed


def try_everything(user, python_package):
    user.env["PATH"] = f"{Path(sys.executable).parent}:{user.env['PATH']}"
    follow_readme(user)
    run_cmake_example(user)
    run_python_example(user, python_package)
    print(f"The README and the examples run with {user.prefix}", flush=True)


def check_dependencies(user, package):
    """apt can meet them, and they provide every library that the programs name."""
    user.run("apt-get", "install", "--simulate", "--no-install-recommends", package)
    depends = {
        each.split()[0] for each in user.run("dpkg-deb", "-f", package, "Depends").split(",")
    }
    installed = user.run("dpkg-query", "-W", "-f", "${binary:Package} ${Package} ${Provides}\n")
    names = [line.replace(",", " ").split() for line in installed.splitlines()]
    providers = [aliases[0] for aliases in names if depends.intersection(aliases)]
    provided = {Path(file).name for file in user.run("dpkg-query", "-L", *providers).split()}
    for program in (user.prefix / "bin").iterdir():
        needed = re.findall(r"NEEDED.*\[(.*)\]", user.run("readelf", "-d", program))
        assert provided >= set(needed), f"{program} needs {set(needed) - provided}"


def try_package(user, package, python_package):
    """Installs it under a root of its own, maintainer scripts included, and purges it again."""
    root = user.folder("root")
    dpkg = ["dpkg", f"--root={root}", f"--log={user.home}/dpkg.log"]
    dpkg.append("--force-depends,not-root,script-chrootless")
    user.env["PATH"] += ":/usr/sbin:/sbin"  # dpkg insists on finding ldconfig.
    user.run(*dpkg, "--install", package)
    user.use(root / "usr")
    check_dependencies(user, package)
    unit = (root / "usr/lib/systemd/system/hlod.service").read_text()
    assert 'ExecStart="/usr/bin/hlod" --config "/etc/hlod.toml"' in unit, unit
    assert (root / "etc/hlod.toml").exists()
    assert "hlod:" in (root / "etc/passwd").read_text()

    try_everything(user, python_package)
    user.run("hloc", "stop")
    user.prefix = None
    user.run(*dpkg, "--purge", "hlod")
    assert not list(root.rglob("hlo*")), list(root.rglob("hlo*"))


def main():
    with User() as user:
        python_package = shutil.copytree(ROOT / "clients/python", user.home / "python")
        if len(sys.argv) > 1:
            user.use(Path(sys.argv[1]))
            try_everything(user, python_package)
            return
        user.run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", user.home)
        [package] = user.home.glob("*.deb")
        try_package(user, package, python_package)


if __name__ == "__main__":
    main()
