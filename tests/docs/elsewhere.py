"""The steps of the users' pages that take too long or need too much here, and what runs them.

Each row has the step's first line, the file that runs it, and the words in that file that do.
"""

REHEARSAL = "tests/gpu_check/rehearsal.py"
ROOTS = "tests/stress/roots_stress.py"
TOOLKIT = "tests/stress/toolkit_stress.py"

ROWS = [
    ("./dev run", ROOTS, "./dev run"),
    ("./dev test", ROOTS, "./dev test"),
    ("./dev wheel", ROOTS, "./dev wheel"),
    ("./dev install ~/.local && export PATH=~/.local/bin:$PATH", ROOTS, "./dev install ~/.local"),
    ('pip install "$(echo build/dist/hlod-*.whl)[jax,toolkit]"', ROOTS, ".whl)[toolkit]"),
    (
        "pip install --target /opt/nvidia-wheels nvidia-nvjitlink==13.5.79 nvidia-nvvm",
        TOOLKIT,
        '"/opt/nvidia-wheels"',
    ),
    ("export HLOD_CUDA_DIR=/opt/nvidia-wheels/nvidia/cu13", TOOLKIT, '"/opt/nvidia-wheels"'),
    ("hloc selftest", REHEARSAL, "test_the_self_test_passes_on_the_mock_driver"),
    ("tar xf hlod-gpu-check.tar.xz", REHEARSAL, '"-e", BUILD / "hlod-gpu-check.tar.xz"'),
    ("python3 hlod-gpu-check --out report", REHEARSAL, 'self.archive, "--small", "--out", out'),
]

RUN_ELSEWHERE = {line for line, _, _ in ROWS}


def is_run_elsewhere(step):
    return step.text.splitlines()[0] in RUN_ELSEWHERE
