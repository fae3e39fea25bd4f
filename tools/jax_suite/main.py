"""Runs a seeded sample of JAX's own tests through the plug-in, and lists the failures by cause."""

import argparse
import collections
import importlib
import json
import math
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from processes import outcomes
from worker import Outcome

CHECKOUT = Path(__file__).resolve().parents[2]
# These need several processes or hosts, real or mocked, or Pallas, as do the folders that are not
# searched. Any other test that needs several devices skips itself.
PATTERNS = ("tests/*_test.py", "tests/third_party/*/*_test.py")
UNSUITED = ("distributed*", "multiprocess_*", "mock_gpu*", "mosaic_*")
USUAL_SHARE_THAT_RUNS = 0.78
WANTED_SHARE = 0.99
MOST_NAMED = 30

Results = dict[str, Outcome]  # By "file::Class.test".


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev jax-suite", description=__doc__)
    add = parser.add_argument
    add("jax", type=Path, metavar="PATH", help="a checkout of JAX, at the tag of a release")
    add("--size", type=int, default=3000, help="tests that must run, skipped ones aside")
    add("--seed", type=int, default=0)
    add("--only", action="append", metavar="TEXT", help="only tests with this in file::Class.test")
    add("--seconds", type=float, default=120, help="for one test (default: %(default)s)")
    add("--jobs", type=int, default=os.cpu_count())
    add("--device", choices=["emulator", "gpu"], default="emulator")
    add("--resume", action="store_true", help="keep the outcomes of the run before")
    add("--out", type=Path, default=CHECKOUT / "build/jax-suite", metavar="DIR")
    add("--bin", type=Path, default=CHECKOUT / "build/bin", help="hlod's programs")
    options = parser.parse_args()
    for name in ("jax", "out", "bin"):
        setattr(options, name, getattr(options, name).resolve())
    return options


def enter_environment(options: argparse.Namespace, scratch: str) -> None:
    """Tests start programs of their own, so all of it is in variables."""
    package = str(CHECKOUT / "clients/python")
    os.environ.update(
        JAX_PLATFORMS="hlod",
        HLOD_DEVICE=options.device,
        HLOD_BIN=str(options.bin),
        HLOD_SOCKET=f"{scratch}/hlod.sock",
        HLOD_CACHE_DIR=str(options.out / "cache"),
        HLOD_VERIFY="1",
        PYTHONPATH=package,
        TEST_TMPDIR=scratch,
        OPENBLAS_NUM_THREADS="1",
    )
    sys.path.insert(0, package)
    os.chdir(scratch)
    for module in ("jax.scipy.stats", "scipy.stats", "absl.testing.parameterized"):
        importlib.import_module(module)


def list_tests(options: argparse.Namespace) -> dict[str, Outcome]:
    """By file. A file is listed again only when it has changed."""
    kept = options.out / "tests.json"
    known = json.loads(kept.read_text()) if kept.exists() else {}
    found = (file for pattern in PATTERNS for file in options.jax.glob(pattern))
    files = sorted(file for file in found if not any(map(file.match, UNSUITED)))
    if options.only and all("::" in text for text in options.only):
        starts = tuple(text.partition("::")[0] for text in options.only)
        files = [file for file in files if str(file).endswith(starts)]
    stamps = {file: f"{file} {file.stat().st_mtime_ns} {options.device}" for file in files}
    unlisted = {file: None for file in files if stamps[file] not in known}
    for file, listing in outcomes(unlisted, options.jobs, options.seconds, options.out / "log.txt"):
        known[stamps[file]] = listing
    kept.write_text(json.dumps(known))
    return {str(file.relative_to(options.jax / "tests")): known[stamps[file]] for file in files}


def shuffled(listings: Mapping[str, Outcome], options: argparse.Namespace) -> list[str]:
    """Every test is as likely to come early as any other, but one of each file comes first."""
    tests = [f"{file}::{name}" for file, listing in listings.items() for name in listing["tests"]]
    tests = [test for test in tests if any(text in test for text in options.only or [""])]
    random.Random(options.seed).shuffle(tests)
    firsts = {test.partition("::")[0]: test for test in reversed(tests)}
    return list(dict.fromkeys([*firsts.values(), *tests]))


def have_run(results: Results) -> Results:
    return {test: outcome for test, outcome in results.items() if outcome["status"] != "skipped"}


def run(tests: list[str], results: Results, options: argparse.Namespace) -> None:
    by_file = collections.defaultdict(list)
    for test in sorted(tests):
        file, _, name = test.partition("::")
        by_file[options.jax / "tests" / file].append(name)
    # The longest first, so that the processes finish together.
    wanted = dict(sorted(by_file.items(), key=lambda item: -len(item[1])))
    with (options.out / "results.jsonl").open("a") as journal:
        for path, outcome in outcomes(
            wanted, options.jobs, options.seconds, options.out / "log.txt"
        ):
            test = f"{path.relative_to(options.jax / 'tests')}::{outcome['name']}"
            results[test] = outcome | {"name": test}
            print(json.dumps(results[test]), file=journal, flush=True)
            if outcome["status"] not in ("passed", "skipped"):
                said = outcome.get("detail") if options.only else None
                print(f"{test}: {said or outcome['cause']}", flush=True)


def sample(order: list[str], options: argparse.Namespace) -> Results:
    """Takes tests from the front until enough have not been skipped."""
    journal = options.out / "results.jsonl"
    if not (options.resume and journal.exists()):
        journal.write_text("")
    results = {row["name"]: row for row in map(json.loads, journal.read_text().splitlines())}
    # With some to spare, here and below, since each round imports the files again.
    count = math.ceil(options.size / USUAL_SHARE_THAT_RUNS)
    while True:
        run([test for test in order[:count] if test not in results], results, options)
        taken = {test: results[test] for test in order[:count]}
        ran = len(have_run(taken))
        if ran >= options.size or count >= len(order):
            return taken
        count += math.ceil(1.1 * (options.size - ran) * count / max(ran, 1)) + 10


def report(results: Results, listings: Mapping[str, Outcome], seconds: float) -> tuple[str, str]:
    """A summary, and the failures by cause."""
    counts = collections.Counter(outcome["status"] for outcome in results.values())
    ran = have_run(results)
    files = {test.partition("::")[0] for test in ran}
    total = sum(len(listing["tests"]) for listing in listings.values())
    summary = (
        f"{counts['passed']} of {len(ran)} tests pass ({counts['passed'] / max(len(ran), 1):.2%}), "
        f"from {len(files)} files, in {seconds:.0f} s: {counts['failed']} failed, "
        f"{counts['timed out']} timed out and {counts['crashed']} crashed. "
        f"{counts['skipped']} more skipped themselves. There are {total} in {len(listings)} files."
    )
    causes = collections.defaultdict(list)
    for test, outcome in sorted(ran.items()):
        if outcome["status"] != "passed":
            causes[outcome["cause"]].append(test)
    parts = ["Run one again with `./dev jax-suite PATH --only NAME`."]
    for cause, tests in sorted(causes.items(), key=lambda item: -len(item[1])):
        parts.append(f"## {len(tests)}: {cause}")
        parts.append("\n".join(f"- {test}" for test in tests[:MOST_NAMED]))
    if unread := [
        f"- {file}: {each['cause']}" for file, each in listings.items() if "cause" in each
    ]:
        parts += ["## Files that could not be imported", "\n".join(unread)]
    return summary, "\n\n".join(parts)


def main() -> int:
    options = parse_options()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "log.txt").write_text("")
    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="hlod-", ignore_cleanup_errors=True) as scratch:
        enter_environment(options, scratch)
        try:
            listings = list_tests(options)
            results = sample(shuffled(listings, options), options)
        finally:
            subprocess.run([options.bin / "hloc", "stop"], stderr=subprocess.DEVNULL, check=False)
    summary, failures = report(results, listings, time.monotonic() - start)
    (options.out / "report.md").write_text(f"# JAX's tests\n\n{summary}\n\n{failures}\n")
    print(f"{summary}\nSee {options.out / 'report.md'}")
    statuses = [outcome["status"] for outcome in have_run(results).values()]
    enough_pass = statuses.count("passed") >= max(1, WANTED_SHARE * len(statuses))
    return 0 if enough_pass and "crashed" not in statuses else 1


if __name__ == "__main__":
    sys.exit(main())
