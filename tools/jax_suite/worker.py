"""Lists or runs the tests of one of JAX's files, in a process of its own."""

import importlib.util
import os
import re
import sys
import time
import traceback
import unittest
import warnings
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from absl import flags

# `name` and `status`: started, passed, skipped or failed. A failure has a `cause` and a `detail`.
Outcome = dict[str, Any]

LONGEST_DETAIL = 4000


def tests_of(file: Path) -> dict[str, unittest.TestCase]:
    specification = importlib.util.spec_from_file_location(file.stem, file)
    assert specification and specification.loader
    module = sys.modules[file.stem] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    flags.FLAGS.mark_as_parsed()
    tests = flattened(unittest.defaultTestLoader.loadTestsFromModule(module))
    return {f"{type(test).__name__}.{test._testMethodName}": test for test in tests}


def flattened(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for part in suite:
        yield from flattened(part) if isinstance(part, unittest.TestSuite) else [part]


def cause_of(error: BaseException) -> str:
    """The error's first line, without what differs from one case to the next."""
    line = next((line for line in str(error).splitlines() if line.strip()), "")
    line = re.sub(r"hlod cannot compile \w+: (in `.*?`( from \S+)?: )?", "", line)
    return f"{type(error).__name__}: {re.sub(r'(?<![a-z])[0-9][0-9a-fx.e+-]*', 'N', line)[:160]}"


def failure(error: BaseException) -> Outcome:
    detail = "".join(traceback.format_exception(error))[-LONGEST_DETAIL:]
    return {"status": "failed", "cause": cause_of(error), "detail": detail}


class Reporter(unittest.TestResult):
    """What happens between two tests, in setting up a class say, is the next ones' outcome."""

    def __init__(self, names: dict[int, str], pipe: Connection) -> None:
        super().__init__()
        self.waiting, self.pipe = names, pipe
        self.outcome: Outcome = {}
        self.start = time.monotonic()

    def startTest(self, test: unittest.TestCase) -> None:
        self.pass_over(until=id(test))
        self.outcome, self.start = {"status": "passed"}, time.monotonic()
        self.pipe.send({"name": self.waiting[id(test)], "status": "started"})

    def stopTest(self, test: unittest.TestCase) -> None:
        self.report(id(test))
        self.outcome = {}

    def pass_over(self, until: int | None) -> None:
        while self.waiting and (first := next(iter(self.waiting))) != until:
            self.report(first)

    def report(self, test: int) -> None:
        outcome = self.outcome or failure(RuntimeError("it was never run"))
        seconds = round(time.monotonic() - self.start, 2)
        self.pipe.send({"name": self.waiting.pop(test), "seconds": seconds, **outcome})

    def addError(self, test: unittest.TestCase, err: Any) -> None:
        if self.outcome.get("status") != "failed":
            self.outcome = failure(err[1])

    def addFailure(self, test: unittest.TestCase, err: Any) -> None:
        self.addError(test, err)

    def addSubTest(self, test: unittest.TestCase, subtest: unittest.TestCase, err: Any) -> None:
        if err is not None:
            self.addError(test, err)

    def addUnexpectedSuccess(self, test: unittest.TestCase) -> None:
        self.outcome = failure(AssertionError("it was expected to fail"))

    def addSkip(self, test: unittest.TestCase, reason: str) -> None:
        if self.outcome.get("status") != "failed":
            self.outcome = {"status": "skipped", "cause": reason}

    def addExpectedFailure(self, test: unittest.TestCase, err: Any) -> None:
        self.addSkip(test, "it is expected to fail")


def work(file: Path, names: Sequence[str] | None, pipe: Connection, log: Path) -> None:
    """Sends the outcomes of the named tests. Without names, it sends the names of all."""
    with log.open("a") as output, open(os.devnull) as nothing:
        for descriptor, stream in enumerate((nothing, output, output)):
            os.dup2(stream.fileno(), descriptor)
    sys.argv = [str(file)]
    if names is None:
        try:
            pipe.send({"tests": sorted(tests_of(file))})
        except Exception as error:
            pipe.send({"tests": [], "cause": cause_of(error)})
        return
    tests = tests_of(file)
    reporter = Reporter({id(tests[name]): name for name in names}, pipe)
    warnings.simplefilter("error")  # As JAX's own settings have it.
    unittest.TestSuite(tests[name] for name in names).run(reporter)
    reporter.pass_over(until=None)
