"""Someone who has installed hlod, and does what a page says in an empty home folder."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from elsewhere import is_run_elsewhere
from pages import ROOT, Command, Example, File

sys.path.append(str(ROOT / "tests/bench"))

from cache_servers import HOST, Nginx, Redis

BUILD = Path(os.environ.get("HLOD_BIN", ROOT / "build/bin")).resolve().parent
PYTHON = sys.executable
HAS_SYSTEMD = shutil.which("systemd-sysusers")
PATIENCE = 300

# The files that pages take for granted, beside examples/ and in/arg0.npy.
MODEL = "ENTRY main { x = f32[4,8] parameter(0) ROOT y = f32[4,8] tanh(x) }"
GIVEN = {
    "model.hlo": MODEL,
    "predict.hlo": MODEL,
    "constant.hlo": "ENTRY main { ROOT c = f32[2] constant({1, 2}) }",
}

# What stands in for the machine, and for a GPU that errs.
STAND_INS = {
    r"^sudo systemctl enable --now": 'systemctl --root="$SYSTEM" enable',
    r"^systemctl --user enable --now": 'systemctl --root="$SYSTEM" --global enable',
    r"^sudo systemd-sysusers": 'systemd-sysusers --root="$SYSTEM"',
    r"^sudo usermod": 'usermod --prefix "$SYSTEM"',
    r"^hlo-run .* --check": r'LD_LIBRARY_PATH="$MOCK" HLOD_MOCK_PLANT=wrong-kernel \g<0>',
}
SERVERS = {r"redis://cache\.example\.com": Redis, r"http://cache\.example\.com/hlod": Nginx}

# No other command is tried, since it might reach beyond the scratch folders.
CONFINED = re.compile(
    r"""(\w+=\S*\ )*
    (hloc|hlo-run|c\+\+|cmake\ (-B|--build)|echo|ls|mkdir|sed|(\./|build/)(?!dev)\w+
     |python3?\ (\S+\.py|-m\ hlod)|socat\ .*UNIX-CONNECT:\$XDG_RUNTIME_DIR\S*
     |(systemctl|systemd-sysusers|usermod)\ \S*\ ?\$SYSTEM)(\ |$)""",
    re.VERBOSE,
)


def is_confined(command):
    words = shlex.shlex(command, posix=True, punctuation_chars="|&;")
    words.whitespace_split = True
    parts = re.split(r" [|&;]+ ", " ".join(word.strip() for word in words))
    hosts = set(re.findall(r"://([\w.-]+)", command))
    return hosts <= {HOST} and all(CONFINED.match(part.strip()) for part in parts)


@contextlib.contextmanager
def installed():
    """A scratch root with the build under /usr, and the tests' Python and compiler there too."""
    with tempfile.TemporaryDirectory() as name:
        system = Path(name)
        install = ["cmake", "--install", BUILD, "--prefix", "/usr"]
        subprocess.run(install, env=os.environ | {"DESTDIR": name}, check=True, capture_output=True)
        compiler = shutil.which(os.environ.get("CXX", "c++"))
        for alias, program in {"python": PYTHON, "python3": PYTHON, "c++": compiler}.items():
            (system / "usr/bin" / alias).write_text(f'#!/bin/sh\nexec "{program}" "$@"\n')
            (system / "usr/bin" / alias).chmod(0o755)
        (system / "etc/passwd").write_text("alice:x:1000:1000::/home/alice:/bin/sh\n")
        for file in ("shadow", "gshadow"):  # As systemd would make them, only root could open them.
            (system / "etc" / file).touch()
        yield system


class Reader(contextlib.ExitStack):
    def __init__(self, system):
        super().__init__()
        self.home = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.examples = ""
        [library] = system.rglob("libhlod.so.1")
        own = ("HLOD_", "JAX_", "XDG_", "XLA_")
        kept = ("HLOD_CUDA_DIR", "HLOD_VERIFY")
        self.env = {k: v for k, v in os.environ.items() if k in kept or not k.startswith(own)} | {
            "HOME": str(self.home),
            "XDG_RUNTIME_DIR": str(self.home),
            "PATH": f"{system}/usr/bin:{os.environ['PATH']}:/usr/sbin",
            "CPATH": f"{system}/usr/include",
            "LIBRARY_PATH": str(library.parent),
            "LD_LIBRARY_PATH": str(library.parent),
            "PYTHONPATH": str(ROOT / "clients/python"),
            "PYTHONDONTWRITEBYTECODE": "1",
            "HLOD_DEVICE": "emulator",
            "no_proxy": HOST,
            "SYSTEM": str(system),
            "MOCK": str(BUILD / "tests/mock_cuda"),
        }
        for folder in (".cache", ".config/hlod", "in"):
            (self.home / folder).mkdir(parents=True)
        (self.home / ".cache/hlod-dev").symlink_to(Path.home() / ".cache/hlod-dev")  # The toolkit.
        # At the usual niceness, workers would starve on a busy machine.
        (self.home / ".config/hlod/hlod.toml").write_text("worker_niceness = 0\n")
        shutil.copytree(ROOT / "examples", self.home / "examples")
        np.save(self.home / "in/arg0.npy", np.ones((4, 8), np.float32))
        for name, text in GIVEN.items():
            (self.home / name).write_text(text)

    def __exit__(self, *error):
        self.run("hloc stop")
        return super().__exit__(*error)

    def run(self, command):
        """The exit status, and what was printed but for the notice of no GPU."""
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", command],
            cwd=self.home,
            env=self.env,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=PATIENCE,
            check=False,
        )
        return done.returncode, re.sub(r"(?m)^hlod: no GPU: .*\n", "", done.stdout)

    def with_stand_ins(self, command):
        for pattern, replacement in STAND_INS.items():
            command = re.sub(pattern, replacement, command)
        for pattern, server in SERVERS.items():
            if re.search(pattern, command):
                command = re.sub(pattern, self.enter_context(server()).url(), command)
        return command

    def take(self, step, page):
        match step:
            case File(name, text):
                (self.home / name).write_text(text)
            case Example(text):
                self.examples += text
                (self.home / "page.py").write_text(self.examples)
                self.take(Command("python page.py"), page)
            case Command(text, shown):
                command = self.with_stand_ins(text)
                assert is_confined(command), f"{page}: nothing runs `{text}`; see elsewhere.py"
                if "$SYSTEM" in command and not HAS_SYSTEMD:
                    print(f"{page}: this machine has no systemd for `{text}`")
                    return
                status, printed = self.run(command)
                happened = f"{page}: `{text}` exited {status} and printed:\n{printed}"
                assert status == (1 if "error:" in shown else 0), happened
                assert step.shows(printed), happened


def follow(page, system):
    with Reader(system) as reader:
        for step in page.steps():
            if not is_run_elsewhere(step):
                reader.take(step, page)
