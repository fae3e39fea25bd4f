"""Stage 3: starts the process that measures hlod beside XLA, and again whenever it dies."""

import collections
import os
import statistics
import sys

from gpu_check.common import ROOT, Row, Settings, in_turn, rows_in, run, skipped, tell

# Quick on the emulator, and between them they take every path of the measurement.
SMALL = (
    "workloads/softmax",
    "workloads/adam_update",
    "modules/adam_update",
    "modules/heat_stencil",
)
GAINS = ("speedup", "early_launch", "conditional_nodes", "parallel_branches", "all_mechanisms")


def summarise(group: str, rows: list[Row]) -> None:
    means = {}
    for gain in GAINS:
        if values := [row[gain] for row in rows if gain in row]:
            means[gain] = statistics.geometric_mean(values)
    timed = [row for row in rows if "estimated_us" in row]
    if timed:
        errors = [abs(row["estimated_us"] / row["hlod_us"] - 1) for row in timed]
        means["median_estimate_error"] = statistics.median(errors)
        means["least_speedup"] = min(row["speedup"] for row in timed)
    if means:
        tell({"name": f"geometric mean of the {group}", "status": "passed", **means})


def compare_with_xla(settings: Settings) -> None:
    os.environ.update(
        JAX_PLATFORMS="cuda" if settings.device == "gpu" else "cpu",
        # All of hlod's arrays are JAX's. The rest is for what its libraries allocate.
        XLA_PYTHON_CLIENT_MEM_FRACTION="0.85",
        # So that a process that is started again does not tune its code again.
        JAX_COMPILATION_CACHE_DIR=str(settings.scratch / "xla"),
        PYTHONPATH=os.pathsep.join([os.environ["PYTHONPATH"], str(ROOT / "workloads")]),
    )
    size = "small" if settings.small else "full"
    command = [sys.executable, "-m", "gpu_check.beside_xla", size, settings.patience]
    status, said = run([*command, ""], 120)
    if status != 0:
        print(said, file=sys.stderr)
        why = said.strip().rpartition("\n")[2]
        tell(
            {
                "name": "JAX",
                **skipped(f"it does not start on the {settings.device} ({why}); see log.txt"),
            }
        )
        return
    listing = rows_in(said)[-1]
    print(f"JAX {listing['jax']}", file=sys.stderr)
    names = listing["names"]
    if settings.small and not settings.only:
        names = [name for name in SMALL if name in names]
    names = [name for name in names if name.startswith(settings.only)]

    sizes = collections.Counter(name.partition("/")[0] for name in names)
    groups = collections.defaultdict(list)
    # A phase that is not the main one may spoil every process, so it gets one chance.
    left_out: set[str] = set()
    for name, row in in_turn(lambda left: [*command, ",".join(left_out), *left], names):
        if row["status"] == "failed":
            left_out.update({row.get("phase", "")} & {"mechanisms", "hlod.jit"})
        tell({"name": name, **row})
        group = name.partition("/")[0]
        groups[group].append(row)
        if len(groups[group]) == sizes[group]:
            summarise(group, groups[group])
