"""A minimal Debian in a folder, and an ordinary user in it. Making and entering one needs root."""

import os
import shutil
import subprocess
from pathlib import Path

ROOTS = Path.home() / ".cache/hlod-dev/roots"
HOME = Path("/home/user")
USER_ID = 61_000
# How this machine reaches the package registries.
NETWORK_FILES = (
    "etc/hosts",
    "etc/resolv.conf",
    "etc/pip.conf",
    "etc/ssl/certs/ca-certificates.crt",
)
NETWORK_VARIABLES = ("http_proxy", "https_proxy", "no_proxy", "SSL_CERT_FILE", "PIP_CERT")
# In a namespace of its own, so that the mounts end with the command.
ENTER = f"""
    mount --rbind /dev "$1/dev"; mount --rbind /sys "$1/sys"; mount -t proc proc "$1/proc"
    mount -t tmpfs tmpfs "$1/tmp"; mount --bind "$2" "$1{HOME}"
    exec chroot --userspec={USER_ID}:{USER_ID} "$1" "${{@:3}}"
"""


def hand_over(folder):
    subprocess.run(["chown", "-R", f"{USER_ID}:{USER_ID}", folder], check=True)


class ScratchRoot:
    """It has Python and micromamba, but no compiler and no sudo."""

    def __init__(self, release):
        self.folder = ROOTS / release
        if not self.folder.exists():
            draft = self.folder.with_suffix(".new")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            flags = ["--variant=minbase", "--include=ca-certificates,python3-venv"]
            subprocess.run(["debootstrap", *flags, release, draft], check=True)
            draft.rename(self.folder)
        if not (self.folder / HOME.relative_to("/")).exists():
            flags = ["--create-home", "--user-group", "--uid", str(USER_ID)]
            subprocess.run(["chroot", self.folder, "useradd", *flags, HOME.name], check=True)
        for file in NETWORK_FILES:
            if Path("/", file).exists():
                shutil.copyfile(Path("/", file), self.folder / file)
        micromamba = shutil.which("micromamba")
        assert micromamba, "this trial gives its users the micromamba that is on the PATH"
        copy = self.folder / "usr/local/bin/micromamba"
        if not copy.exists():
            shutil.copy(micromamba, copy)

    def run(self, home, script):
        """Runs it in bash, with the folder `home` as the user's."""
        variables = {name: os.environ[name] for name in NETWORK_VARIABLES if name in os.environ}
        variables |= {"HOME": HOME, "PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
        inside = ["env", "-i", "-C", HOME, *(f"{name}={text}" for name, text in variables.items())]
        outside = ["unshare", "--mount", "bash", "-ec", ENTER, "enter", self.folder, home]
        subprocess.run([*outside, *inside, "bash", "-ec", script], check=True)
