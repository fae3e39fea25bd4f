"""What the benchmark measures. Each section gives rows, and its docstring is their caption."""

import contextlib
import hashlib
import json
import math
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from large_constant import write_module_with_constant
from private_daemon import Daemon, Json, megabytes, private_daemon
from programs import KERNELS, MODELS, SEQUENCES, Programs, renamed

EXAMPLE = Path(__file__).parents[2] / "examples/softmax.hlo"
TARGET = "sm_90"  # XLA compiles for an H100.
MIB = 1 << 20
WORST = 20

Rows = list[Json]


@dataclass(frozen=True)
class Bench:
    binaries: Path
    programs: Programs
    names: Sequence[str]
    subject: str  # The program of the sections that look at one.
    repeat: int

    @contextlib.contextmanager
    def daemon(self, *flags: str) -> Iterator[Daemon]:
        """Warmed up on a small module, as XLA is, and with an empty cache."""
        with private_daemon(self.binaries, *flags) as daemon:
            with daemon.connect() as client:
                for seed in range(1, 17):
                    client.send("compile", hlo=EXAMPLE.read_text(), target=TARGET, seed=seed)
                for _ in range(1, 17):
                    client.receive()
            yield daemon

    def compile(self, daemon: Daemon, file: Path, expect: str) -> Json:
        """hloc's report, with `ms` for the whole process, which writes the artifact."""
        flags = ["--target", TARGET, "--json", "-o", str(daemon.home / "out.hlox")]
        elapsed, output = daemon.hloc("compile", file, *flags)
        report: Json = json.loads(output)
        if report["cache"] != expect:
            raise RuntimeError(f"{file.name} is a {report['cache']}, and should be a {expect}")
        return report | {"ms": elapsed}

    def cold(self, daemon: Daemon, file: Path) -> Json:
        daemon.hloc("clear")
        return self.compile(daemon, file, "miss")

    def median(self, measure: Callable[..., Json], *arguments: object) -> Json:
        return median_of([measure(*arguments) for _ in range(self.repeat)])


def median_of(reports: Rows) -> Json:
    return sorted(reports, key=lambda report: report["ms"])[len(reports) // 2]


def geometric_means(rows: Rows, columns: Sequence[str]) -> Rows:
    means = []
    for title, group in (("kernels", KERNELS), ("programs", MODELS)):
        if found := [row for row in rows if row["name"] in group and "error" not in row]:
            mean = {
                key: math.prod(row[key] ** (1 / len(found)) for row in found) for key in columns
            }
            means.append({"name": f"geomean of {len(found)} {title}", **mean})
    return means


def each_program(bench: Bench, measure: Callable[[str, Path], Json]) -> Rows:
    rows = []
    for name, file in zip(bench.names, bench.programs.files(*bench.names), strict=True):
        try:
            rows.append({"name": name, **measure(name, file)})
        except RuntimeError as error:
            rows.append({"name": name, "error": str(error)})
    return rows


def compile_times(bench: Bench) -> Rows:
    """A cold compile and a hit beside XLA's compile; bytes moved beside arguments plus results"""
    xla = bench.programs.xla_compile_ms(bench.names)

    def measure(name: str, file: Path) -> Json:
        cold = bench.median(bench.cold, daemon, file)
        hit = bench.median(bench.compile, daemon, file, "hit")
        return {
            "xla_ms": xla[name],
            "cold_ms": cold["ms"],
            "cold_speedup": xla[name] / cold["ms"],
            "hit_ms": hit["ms"],
            "hit_speedup": xla[name] / hit["ms"],
            "launches": cold["launches"],
            "kernels": cold["kernels"],
            "moved_mib": cold["bytes_moved"] / MIB,
            "io_mib": bench.programs.io_bytes(name) / MIB,
            "moved_over_io": cold["bytes_moved"] / bench.programs.io_bytes(name),
            "temp_mib": cold["temp_bytes"] / MIB,
            "estimated_us": cold["estimated_us"],
        }

    with bench.daemon() as daemon:
        rows = each_program(bench, measure)
    return rows + geometric_means(rows, ["cold_speedup", "hit_speedup", "moved_over_io"])


def estimates(bench: Bench) -> Rows:
    """The ordinary programs whose estimated run time is furthest above its floor"""
    names = bench.programs.ordinary()
    rows = []
    with bench.daemon() as daemon:
        for name, file in zip(names, bench.programs.files(*names), strict=True):
            artifact = daemon.home / "out.hlox"
            daemon.hloc("compile", file, "--target", TARGET, "-o", artifact)
            plan = json.loads(daemon.hloc("inspect", "--json", artifact)[1])
            worst = max(
                (step for step in plan["steps"] if step["action"] not in ("loop", "branch")),
                key=lambda step: (step["estimated_us"] - step["floor_us"]) * (step["runs"] or 1),
            )
            figures = {key: plan[key] for key in ("estimated_us", "floor_us", "launches")}
            culprit = {"step": worst.get("schedule", worst["action"]), "limit": worst["limit"]}
            ratio = plan["estimated_us"] / plan["floor_us"]
            rows.append({"name": name, "ratio": ratio, **figures, **culprit})
    rows.sort(key=lambda row: -row["ratio"])
    mean = statistics.geometric_mean(row["ratio"] for row in rows)
    return [*rows[:WORST], {"name": f"geomean of all {len(rows)}", "ratio": mean}]


def after_another(bench: Bench, extent: str) -> Rows:
    xla = bench.programs.xla_compile_ms([f"{name}@{extent}" for name in bench.names])

    def measure(name: str, file: Path) -> Json:
        (larger,) = bench.programs.files(f"{name}@{extent}")

        def after_the_first() -> Json:
            bench.cold(daemon, file)
            return bench.compile(daemon, larger, "miss")

        report = bench.median(after_the_first)
        counts = {key: report[key] for key in ("kernels", "kernels_compiled")}
        peer = xla[f"{name}@{extent}"]
        return {**counts, "xla_ms": peer, "ms": report["ms"], "speedup": peer / report["ms"]}

    with bench.daemon() as daemon:
        rows = each_program(bench, measure)
    return rows + geometric_means(rows, ["speedup"])


def batch_sizes(bench: Bench) -> Rows:
    """A batch that is half as large again, after the first, beside XLA's compile of it"""
    return after_another(bench, "batch")


def lengths(bench: Bench) -> Rows:
    """A sequence that is half as long again, after the first, beside XLA's compile of it"""
    names = [name for name in bench.names if name in SEQUENCES]
    return after_another(replace(bench, names=names), "length")


def edits(bench: Bench) -> Rows:
    """What follows a first compile, beside XLA's compile"""
    name = bench.subject
    (original,) = bench.programs.files(name)
    steps = [(name, original, "miss", name)]
    if name == "gpt2_train":
        edited = "gpt2_train_edited"
        steps.append(("then edited", bench.programs.files(edited)[0], "miss", edited))
    copy = original.with_suffix(".renamed.hlo")
    copy.write_text(renamed(original.read_text(), "other"))
    steps += [("then renamed", copy, "hit", name), ("then again", original, "hit", name)]
    xla = bench.programs.xla_compile_ms(sorted({peer for *_, peer in steps}))

    reports: dict[str, Rows] = {title: [] for title, *_ in steps}
    with bench.daemon() as daemon:
        for _ in range(bench.repeat):
            daemon.hloc("clear")
            for title, file, expect, _ in steps:
                reports[title].append(bench.compile(daemon, file, expect))
    rows = []
    for title, *_, peer in steps:
        report = median_of(reports[title])
        times = {"xla_ms": xla[peer], "ms": report["ms"], "speedup": xla[peer] / report["ms"]}
        rows.append({"name": title, **times, "kernels_compiled": report["kernels_compiled"]})
    return rows


def peak_worker_mb(daemon: Daemon) -> float:
    return max(megabytes(worker, "status", "VmHWM") for worker in daemon.workers())


def depth(bench: Bench) -> Rows:
    """A GPT's training step at 12 and 120 layers: cold time, and a worker's peak resident set"""
    rows: Rows = []
    files = bench.programs.files("gpt2_train", "gpt2_train_deep")
    for title, file in zip(("12 layers", "120 layers"), files, strict=True):
        with bench.daemon() as daemon:
            cold = bench.median(bench.cold, daemon, file)
            rows.append({"name": title, "cold_ms": cold["ms"], "worker_mb": peak_worker_mb(daemon)})
    ratios = {key: rows[1][key] / rows[0][key] for key in ("cold_ms", "worker_mb")}
    return [*rows, {"name": "ratio", **ratios}]


def memory(bench: Bench) -> Rows:
    """The daemon with two workers"""
    with bench.daemon("--workers", "2") as daemon:
        idle = proportional_mb(daemon)
        bench.cold(daemon, *bench.programs.files(bench.subject))
        return [
            {"name": "all three, idle and warm (proportional set)", "mb": idle},
            {"name": f"all three, after {bench.subject}", "mb": proportional_mb(daemon)},
            {
                "name": f"a worker's peak on {bench.subject} (resident)",
                "mb": peak_worker_mb(daemon),
            },
            large_constant(1024 * MIB, daemon),
        ]


def proportional_mb(daemon: Daemon) -> float:
    return sum(megabytes(pid, "smaps_rollup", "Pss") for pid in [daemon.pid, *daemon.workers()])


def large_constant(size: int, daemon: Daemon) -> Json:
    """The most that the daemon, its workers and hloc hold at one time, sampled every 5 ms."""
    file = daemon.home / "constant.pb"
    write_module_with_constant(file, size)
    command = daemon.command("compile", file, "--target", TARGET, "-o", daemon.home / "out.hlox")
    peak = 0.0
    with subprocess.Popen(command) as client:
        processes = [daemon.pid, *daemon.workers(), client.pid]
        while client.poll() is None:
            with contextlib.suppress(IndexError):  # A process that has ended shows no size.
                peak = max(peak, sum(megabytes(pid, "status", "VmRSS") for pid in processes))
            time.sleep(0.005)
    if client.returncode != 0:
        raise RuntimeError("the module with a large constant did not compile")
    name = f"all, and hloc, at their peak on a constant of {size // MIB} MiB (resident)"
    return {"name": name, "mb": peak, "over_constant": peak * 1e6 / size}


def batch(bench: Bench) -> Rows:
    """All the programs in one cold batch"""
    files = bench.programs.files(*bench.names)

    def measure(daemon: Daemon) -> Json:
        daemon.hloc("clear")
        return {"ms": daemon.hloc("compile", *files, "--target", TARGET)[0]}

    times = {}
    for workers in (1, 2):
        with bench.daemon("--workers", str(workers)) as daemon:
            times[workers] = bench.median(measure, daemon)["ms"]
    return [
        {"name": f"--workers {workers}", "ms": ms, "speedup": times[1] / ms}
        for workers, ms in times.items()
    ]


def latency(bench: Bench) -> Rows:
    """Round trips on the socket from a Python client, for a small module"""
    text = EXAMPLE.read_text()
    digest = hashlib.sha256(text.encode()).hexdigest()

    def row(title: str, method: str, expect: str | None, **params: object) -> Json:
        times = [client.timed(method, expect, **params) for _ in range(2000)]
        percentiles = statistics.quantiles(times, n=100)
        return {"name": title, "median_us": percentiles[49], "p99_us": percentiles[98]}

    with bench.daemon() as daemon, daemon.connect() as client:
        client.call("compile", hlo=text, target=TARGET)
        rows = [
            row("ping", "ping", None),
            row("hit by text", "compile", "hit", hlo=text, target=TARGET),
            row("hit by digest", "compile", "hit", sha256=digest, target=TARGET),
        ]
        with every_worker_busy(bench, daemon):
            rows.append(row("the same, busy", "compile", "hit", sha256=digest, target=TARGET))
    return [row | {"over_ping": row["median_us"] / rows[0]["median_us"]} for row in rows]


@contextlib.contextmanager
def every_worker_busy(bench: Bench, daemon: Daemon) -> Iterator[None]:
    files = bench.programs.files(bench.subject) * 500
    command = daemon.command("compile", *files, "--target", TARGET, "--seed", "1", "--json")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as load:
        try:
            assert load.stdout is not None
            load.stdout.readline()
            yield
            if load.poll() is not None:
                raise RuntimeError("the workers ran out of work before the measurement ended")
        finally:
            load.terminate()


def reader(bench: Bench) -> Rows:
    """The whole `hloc check` process, which reads and verifies, beside XLA's parser alone"""
    name = bench.subject
    (file,) = bench.programs.files(name)
    xla = bench.programs.ask("parse", bench.programs.folder, name)[name]["parse_ms"]
    with bench.daemon() as daemon:
        ms = statistics.median(daemon.hloc("check", file)[0] for _ in range(5))
    return [{"name": name, "xla_ms": xla, "ms": ms, "speedup": xla / ms}]


def evaluator(bench: Bench) -> Rows:
    """The evaluator beside single-threaded NumPy, on about ten million elements, in CPU time"""
    script = Path(__file__).with_name("eval_vs_numpy.py")
    timer = bench.binaries.parent / "tests/bin/time_evaluation"
    output = subprocess.check_output([bench.programs.python, script, timer], text=True)
    rows: Rows = [json.loads(line) for line in output.splitlines()]
    mean = statistics.geometric_mean(row["hlod_over_numpy"] for row in rows if "error" not in row)
    return [*rows, {"name": "geomean", "hlod_over_numpy": mean}]


def kernel_quality(bench: Bench) -> Rows:
    """The worst kernel among those with 2% of the traffic: spills by the assembler's report, and
    useful bytes in the sectors touched and bank conflicts a request in the emulator's first blocks
    """

    def measure(_name: str, file: Path) -> Json:
        command = [bench.binaries.parent / "tests/bin/report_kernels", file]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RuntimeError(done.stderr.strip())
        kernels = [json.loads(line) for line in done.stdout.splitlines()]
        total = sum(kernel["bytes_moved"] for kernel in kernels)
        heavy = [kernel for kernel in kernels if kernel["bytes_moved"] >= 0.02 * total]
        return {
            "kernels": len(heavy),
            "spill_bytes": max(kernel["spill_bytes"] for kernel in heavy),
            "coalescing": min(kernel["coalescing"] for kernel in heavy),
            "conflicts": max(kernel["conflicts"] for kernel in heavy),
        }

    return each_program(bench, measure)


SECTIONS: dict[str, Callable[[Bench], Rows]] = {
    "compile": compile_times,
    "estimates": estimates,
    "shapes": batch_sizes,
    "lengths": lengths,
    "edit": edits,
    "depth": depth,
    "memory": memory,
    "batch": batch,
    "latency": latency,
    "reader": reader,
    "eval": evaluator,
    "kernels": kernel_quality,
}
