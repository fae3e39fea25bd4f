"""The workloads as files of HLO, and what XLA makes of them."""

import hashlib
import json
import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

SOURCES = Path(__file__).with_name("workloads")

Answers = dict[str, dict[str, float]]

KERNELS = (
    "bias_gelu", "softmax", "residual_rms_norm", "layer_norm_grad", "column_sum", "global_norm",
    "transpose", "rope", "cross_entropy_grad", "adam_update", "embedding_grad", "dropout",
    "prefix_sum", "argsort", "top_k", "max_pool_grad",
)  # fmt: skip
MODELS = (
    "causal_attention", "mlp_train", "gpt2_forward", "gpt2_train", "llama_decode",
    "resnet18_train", "lstm_grad", "heat_stencil", "nbody", "conjugate_gradient", "hmc_chains",
)  # fmt: skip

SEQUENCES = ("rope", "causal_attention", "gpt2_forward", "gpt2_train", "llama_decode", "lstm_grad")


class Programs:
    """Asks JAX in batches, since it is slow to start. Files are kept until the sources change."""

    def __init__(self, python: Path, folder: Path) -> None:
        sources = b"".join(path.read_bytes() for path in sorted(SOURCES.glob("*.py")))
        self.python = python
        self.folder = folder / f"hlo-{hashlib.sha256(sources).hexdigest()[:12]}"
        self.folder.mkdir(parents=True, exist_ok=True)
        self._compile_ms: dict[str, float] = {}

    def ask(self, *arguments: str | Path) -> Answers:
        # XLA's own ptxas is beside its Python.
        path = f"{self.python.parent}:{os.environ['PATH']}"
        environment = os.environ | {"JAX_PLATFORMS": "cpu", "PATH": path}
        command = [self.python, SOURCES / "xla.py", *arguments]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RuntimeError(f"xla.py failed:\n{done.stderr[-2000:]}")
        answers = [json.loads(line) for line in done.stdout.splitlines()]
        return {answer.pop("name"): answer for answer in answers}

    def files(self, *names: str) -> list[Path]:
        if missing := [name for name in names if not (self.folder / f"{name}.json").exists()]:
            for name, facts in self.ask("write", self.folder, *missing).items():
                (self.folder / f"{name}.json").write_text(json.dumps(facts))
        return [self.folder / f"{name}.hlo" for name in names]

    def ordinary(self) -> list[str]:
        return list(self.ask("ordinary"))

    def io_bytes(self, name: str) -> int:
        """Arguments plus results."""
        self.files(name)
        return int(json.loads((self.folder / f"{name}.json").read_text())["io_bytes"])

    def xla_compile_ms(self, names: Sequence[str]) -> dict[str, float]:
        """Measured once in each run of the benchmark."""
        if missing := [name for name in names if name not in self._compile_ms]:
            for name, figures in self.ask("compile", *missing).items():
                self._compile_ms[name] = figures["compile_ms"]
        return {name: self._compile_ms[name] for name in names}


def renamed(hlo: str, prefix: str) -> str:
    """Gives every instruction and computation a new name."""
    defined = re.findall(r"^\s*(?:ROOT |ENTRY )?([\w.-]+) [={]", hlo, re.MULTILINE)
    names = {name: f"{prefix}.{number}" for number, name in enumerate(defined)}
    return re.sub(r'"[^"\n]*"|[\w.-]+', lambda word: names.get(word[0], word[0]), hlo)
