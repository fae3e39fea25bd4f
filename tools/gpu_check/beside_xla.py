"""Runs programs as XLA and as hlod compile them, and prints a row for each.

beside_xla.py small|full SECONDS PHASE,... [NAME...]    without names, it lists them

A phase of a measurement that takes twice SECONDS ends the process. The named ones are left out.
"""

import contextlib
import functools
import itertools
import math
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import hlod
import jax
import jax.numpy as jnp

from gpu_check import arrays
from gpu_check.arrays import Arrays, relative_errors
from gpu_check.common import Row, failed, skipped, tell
from gpu_check.contests import Contest, all_contests
from gpu_check.timing import LoadedArtifact, microseconds_a_call, seconds, time_function

MECHANISMS = ("early_launch", "conditional_nodes", "parallel_branches")
# So many programs are compiled side by side, and then measured while nothing else runs.
WAVE = 7
# Where there is no exact result to hold both against.
NOTABLE_DIFFERENCE = 0.05
FEW = 16
# A slower program is timed with all mechanisms only, and not with each.
SLOW_MICROSECONDS = 200_000


class NotMeasured(Exception):
    """For a reason that is no fault of hlod's."""


@contextlib.contextmanager
def blaming(whom: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise NotMeasured(f"{whom}: {type(error).__name__}: {error}") from error


def heirs_of(arguments: Arrays, donated: Sequence[int], results: Arrays) -> dict[int, int]:
    """Pairs donated arguments with results of the same type, in order, as JAX does."""
    heirs: dict[int, int] = {}
    free = {index: (result.shape, result.dtype) for index, result in enumerate(results)}
    for index in donated:
        kind = (arguments[index].shape, arguments[index].dtype)
        if (heir := next((i for i, other in free.items() if other == kind), None)) is not None:
            heirs[index] = heir
            del free[heir]
    return heirs


class Match:
    """One contest. It is traced when it is made, and compiled by the pool."""

    def __init__(self, make: Callable[[], Contest], pool: ThreadPoolExecutor) -> None:
        with blaming("JAX"):
            contest = self.contest = make()
        self.arguments = pool.submit(contest.draw_arguments)
        shapes, tree = jax.tree.flatten(contest.shapes)
        flags = [[i in contest.donate] * part.num_leaves for i, part in enumerate(tree.children())]
        donated = [i for i, is_donated in enumerate(itertools.chain(*flags)) if is_donated]

        with jax.enable_x64(contest.x64):
            # Both compilers and hlod.jit then reuse this one trace.
            function = jax.jit(contest.function, inline=True)

            def flat(*leaves: Any) -> Any:
                return jax.tree.leaves(function(*tree.unflatten(leaves)))

            with blaming("JAX"):
                self.results, self.result_tree = jax.tree.flatten(
                    jax.eval_shape(function, *contest.shapes)
                )
                self.heirs = heirs_of(shapes, donated, self.results)
                plain = jax.jit(flat, donate_argnums=tuple(self.heirs), keep_unused=True)
                lowered = plain.lower(*shapes)
            # On the CPU, XLA has no TF32 to be compared with.
            self.jitted = hlod.jit(
                flat,
                donate_argnums=tuple(self.heirs),
                strict=True,
                precision="highest" if jax.default_backend() == "cpu" else "default",
            )
            try:
                self.compilation = hlod.precompile(self.jitted, *shapes)
            except hlod.UnimplementedError as error:
                raise NotMeasured(f"hlod refuses it: {error}") from error
        self.xla = pool.submit(lowered.compile)
        self.exact: Future[Any] | None = None
        if contest.lower_exact:
            untuned = {"xla_gpu_autotune_level": 0}
            self.exact = pool.submit(contest.lower_exact().compile, compiler_options=untuned)
        copied = shapes if self.exact else [shapes[index] for index in self.heirs]
        for work in arrays.prepare(copied, self.results, bool(self.exact)):
            pool.submit(work)

    def fresh(self, arguments: Arrays) -> Arrays:
        return [arrays.copy(x) if i in self.heirs else x for i, x in enumerate(arguments)]

    def compared(self, results: Arrays) -> Arrays:
        summary = self.contest.summarize(self.result_tree.unflatten(results))
        return list(jax.tree.leaves(summary))

    def load(self, arguments: Arrays, *mechanisms: str) -> LoadedArtifact:
        hlod.set_mechanisms(**{name: name in mechanisms for name in MECHANISMS})
        return LoadedArtifact(self.compilation.artifact, self.fresh(arguments), self.results)

    def measure(self, row: Row, patience: int, left_out: Sequence[str]) -> None:
        """Tells of the row before each phase, so that a crash keeps what was learnt before it."""

        def begins(phase: str) -> bool:
            row["phase"] = phase
            tell({"so_far": row})
            signal.alarm(patience)
            return phase not in left_out

        begins("XLA")
        with blaming("XLA"):
            tree = jax.device_put(self.arguments.result())
            arguments = jax.tree.leaves(tree)
            xla = self.xla.result()
            row["xla_us"] = time_function(xla, self.fresh(arguments), self.heirs)
            judge = self.make_judge(tree, self.compared(xla(*self.fresh(arguments))))
        begins("hlod")
        self.measure_artifact(arguments, judge, row)
        if self.compilation.launches > 1 and begins("mechanisms"):
            self.measure_mechanisms(arguments, judge, row)
        if begins("hlod.jit"):
            hlod.set_mechanisms(**dict.fromkeys(MECHANISMS, False))
            self.judge_variant("hlod.jit", judge(self.jitted(*self.fresh(arguments))), row)
            row["jit_us"] = time_function(self.jitted, self.fresh(arguments), self.heirs)
        del row["phase"]

    def measure_artifact(self, arguments: Arrays, judge: Callable[[Arrays], Row], row: Row) -> None:
        loaded = self.load(arguments)
        row["first_run_ms"] = seconds(lambda: loaded.calls(1)) * 1e3
        row.update(judge(loaded.results()))
        row["hlod_us"] = microseconds_a_call(loaded.calls)
        row["estimated_us"] = self.compilation.estimated_us
        row.update(speedup=row["xla_us"] / row["hlod_us"], path=str(loaded.program.path()))
        if self.exact:  # The others may not fit twice.
            loaded.add_arguments([arrays.copy(argument) for argument in arguments])
            row["new_addresses_us"] = microseconds_a_call(loaded.calls)

    def measure_mechanisms(
        self, arguments: Arrays, judge: Callable[[Arrays], Row], row: Row
    ) -> None:
        """Each figure is a gain over `hlod_us`, and is left out where it would change nothing."""
        loaded = self.load(arguments, *MECHANISMS)
        row["all_mechanisms"] = row["hlod_us"] / microseconds_a_call(loaded.calls)
        path = loaded.program.path()
        counts = (path.early_launches, path.conditional_nodes, path.parallel_branches)
        if not self.heirs:
            self.judge_variant("all mechanisms", judge(loaded.results()), row)
        if row["hlod_us"] > SLOW_MICROSECONDS:
            return
        for mechanism in itertools.compress(MECHANISMS, counts):
            del loaded
            loaded = self.load(arguments, mechanism)
            row[mechanism] = row["hlod_us"] / microseconds_a_call(loaded.calls)

    @staticmethod
    def judge_variant(variant: str, verdict: Row, row: Row) -> None:
        if row["status"] == "passed" and verdict["status"] != "passed":
            row.update(status=verdict["status"], detail=f"with {variant}: {verdict['detail']}")

    def make_judge(self, arguments: Any, xlas: Arrays) -> Callable[[Arrays], Row]:
        exact = None
        # The double-precision program may not fit the GPU.
        with contextlib.suppress(jax.errors.JaxRuntimeError), jax.enable_x64():
            if self.exact:
                result = self.exact.result()(*arguments)
                exact = jax.block_until_ready(self.compared(jax.tree.leaves(result)))
        # Random numbers, for one, are others in double precision.
        if exact is None or min(relative_errors(xlas, exact)) > 10 * NOTABLE_DIFFERENCE:
            return lambda results: against_xla(self.compared(results), xlas)
        return lambda results: against_exact(self.compared(results), xlas, exact)


def against_xla(ours: Arrays, xlas: Arrays) -> Row:
    errors = relative_errors(ours, xlas)
    worst = max(errors, default=0)
    row = {"status": "passed", "difference": worst, "blank_results": arrays.count_blank(xlas)}
    if worst > NOTABLE_DIFFERENCE:
        detail = f"result {errors.index(worst)} is {worst:.2g} from XLA's"
        row |= {"status": "differs", "detail": detail}
    return row


def against_exact(ours: Arrays, xlas: Arrays, exact: Arrays) -> Row:
    """By the result that uses most of its allowance: twice XLA's error, plus one rounding."""
    figures = []
    errors = zip(ours, relative_errors(ours, exact), relative_errors(xlas, exact), strict=True)
    for index, (array, error, xla_error) in enumerate(errors):
        is_float = jnp.issubdtype(array.dtype, jnp.floating)
        allowance = 2 * xla_error + (float(jnp.finfo(array.dtype).eps) if is_float else 0)
        share = 0 if error == 0 else error / allowance if allowance else math.inf
        share = math.inf if math.isnan(share) else share
        # XLA may get a few numbers nearly right by luck.
        is_wrong = share > (1 if array.size >= FEW else FEW)
        figures.append((is_wrong, share, error, xla_error, index))
    is_wrong, share, error, xla_error, index = max(figures)
    row = {"status": "passed", "allowance_used": share, "error": error, "xla_error": xla_error}
    if share > 1:
        detail = f"result {index} is off by {error:.2g}, and XLA's by {xla_error:.2g}"
        row |= {"status": "failed" if is_wrong else "differs", "detail": detail}
    return row


def attempt(work: Callable[[], Any], row: Row) -> Any:
    """Gives None and says why in the row, whatever goes wrong."""
    try:
        return work()
    except NotMeasured as reason:
        row.update(skipped(reason))
    except Exception as error:
        traceback.print_exc()
        # Arguments and results are held several times over here.
        has_no_room = isinstance(error, jax.errors.JaxRuntimeError) and "EXHAUSTED" in str(error)
        if row.get("status") != "failed":
            row.update((skipped if has_no_room else failed)(f"{type(error).__name__}: {error}"))
    return None


def run_wave(
    makers: Sequence[Callable[[], Contest]], patience: int, left_out: Sequence[str]
) -> None:
    rows: list[Row] = [{} for _ in makers]
    with ThreadPoolExecutor(4 * WAVE) as pool:
        matches = [
            attempt(functools.partial(Match, make, pool), row)
            for make, row in zip(makers, rows, strict=True)
        ]
    for row in rows:
        if match := matches.pop(0):
            with jax.enable_x64(match.contest.x64):
                attempt(functools.partial(match.measure, row, patience, left_out), row)
        tell(row)
        # After a fault on the GPU, only a new process can go on.
        if match and attempt(lambda: int(jnp.arange(3).sum()), {}) is None:
            os._exit(0)
        signal.alarm(0)


def main() -> None:
    size, patience, left_out, *names = sys.argv[1:]
    contests = all_contests(size == "full")
    if not names:
        tell({"jax": f"{jax.__version__} on {jax.devices()[0].device_kind}", "names": [*contests]})
    for _, suite in itertools.groupby(names, lambda name: name.partition("/")[0]):
        makers = [contests[name] for name in suite]
        for start in range(0, len(makers), WAVE):
            run_wave(makers[start : start + WAVE], 2 * int(patience), left_out.split(","))


if __name__ == "__main__":
    main()
