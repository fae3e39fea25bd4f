"""Stage 6: JAX under the plug-in, and its small calls and compiles beside XLA's."""

import os
import sys

from gpu_check.common import ROOT, Settings, failed, in_turn, rows_in, run, skipped, tell

TRIALS = [sys.executable, "-m", "gpu_check.plugin_trials"]


def compare_with_xla(settings: Settings) -> None:
    for command, unit in (("calls", "us"), ("compile", "ms")):
        if not f"timing {command}".startswith(settings.only):
            continue
        words = [sys.executable, ROOT / "workloads/eager.py", command]
        (status, ours), (_, theirs) = (
            run(words, env=os.environ | {"JAX_PLATFORMS": platform})
            for platform in ("hlod", "cuda")
        )
        if status != 0:
            tell({"name": f"timing {command}", **failed(ours[-2000:])})
            continue
        xla = (rows_in(theirs) or [{}])[-1]
        for key, value in rows_in(ours)[-1].items():
            if key == "operations":
                continue
            name = f"timing {command}" if key == unit else f"timing {command} with {key} arrays"
            beside = {f"xla_{unit}": xla[key], "speedup": xla[key] / value} if xla else {}
            tell({"name": name, "status": "passed", f"hlod_{unit}": value, **beside})


def check_plugin(settings: Settings) -> None:
    if run([sys.executable, "-c", "import jax"], 120)[0] != 0:
        tell({"name": "JAX", **skipped("it is not installed")})
        return
    os.environ.update(JAX_PLATFORMS="hlod", HLOD_DEVICE=settings.device)
    command = [*TRIALS, "small" if settings.small else "full", settings.patience]
    status, said = run(command, 120)
    if status != 0:
        tell({"name": "starting", **failed(said[-2000:])})
        return
    names = [name for name in rows_in(said)[-1]["names"] if name.startswith(settings.only)]
    for name, row in in_turn(lambda left: [*command, *left], names):
        tell({"name": name, **row})
    if not settings.small:
        compare_with_xla(settings)
