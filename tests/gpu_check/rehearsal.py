"""Runs the packed GPU check at its small size: on the emulator, and on the mock driver with and
without planted faults. `./dev try-gpu-check` packs it first."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"
MOCK = {"LD_LIBRARY_PATH": str(BUILD / "tests/mock_cuda")}
# Time limits are the subject of one test only, and the machine may be busy.
AMPLE = ("--seconds=3000", "--patience=300")
# The real one needs a GPU. This runs the program, and one of its tools finds something.
SANITIZER = """#!/bin/sh
tool=$2
shift 2
while [ "${1#--}" != "$1" ]; do shift; done
"$@" || exit
[ "$tool" != racecheck ] || { echo "========= Race reported"; exit 99; }
"""


def rows(stage, status):
    return {row["name"]: row for row in stage["rows"] if row["status"] == status}


def processes_of(folder):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if str(folder).encode() in path.read_bytes():
                found.append(path.parent.name)
        except OSError:
            continue
    return found


class Rehearsal(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        subprocess.run(
            [sys.executable, "-m", "tarfile", "-e", BUILD / "hlod-gpu-check.tar.xz", cls.folder],
            check=True,
        )
        cls.archive = cls.folder / "hlod-gpu-check"

    def check(self, *flags, verdict, **variables):
        """Gives the report's stages by their numbers."""
        out = Path(self.enterContext(tempfile.TemporaryDirectory()))
        command = [sys.executable, self.archive, "--small", "--out", out, *flags]
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        said = done.stdout + done.stderr + (out / "log.txt").read_text()[-3000:]
        report = json.loads((out / "report.json").read_text())
        self.assertEqual((report["verdict"], done.returncode), (verdict, verdict != "passed"), said)
        self.markdown = (out / "report.md").read_text()
        self.assertEqual(processes_of(self.folder), [])
        return {stage["number"]: stage for stage in report["stages"]}

    def needs_shared(self):
        if not (self.archive / "shared").is_dir():
            self.skipTest("it was packed without ../shared")

    def test_the_self_test_passes_on_the_mock_driver(self):
        stages = self.check("1", "2", "5", *AMPLE, verdict="passed", **MOCK)
        self.assertIn("Mock GPU", rows(stages[1], "passed")["device"]["detail"])
        self.assertIn("coverage", rows(stages[1], "passed"))
        used = rows(stages[2], "passed")["calls_in_a_loop.by_data all"]["mechanisms"]
        self.assertGreater(used["conditional_nodes"], 0)
        self.assertGreater(rows(stages[5], "passed")["launch in a graph"]["value"], 0)

    def test_the_comparison_and_the_shared_cases_pass_on_the_emulator(self):
        self.needs_shared()
        stages = self.check("3", "4", "--device=emulator", *AMPLE, verdict="passed")
        measured = rows(stages[3], "passed")
        self.assertEqual(len(measured), len(stages[3]["rows"]), self.markdown)
        self.assertLess(measured["workloads/adam_update"]["error"], 1e-5)
        self.assertGreater(measured["modules/adam_update"]["jit_us"], 0)
        self.assertGreater(measured["modules/heat_stencil"]["speedup"], 0)
        self.assertGreater(len(rows(stages[4], "passed")), 10)

    def test_the_plugin_passes_on_the_mock_driver_and_fails_with_a_wrong_kernel(self):
        stage = self.check("6", *AMPLE, verdict="passed", **MOCK, HLOD_MOCK_LAGS="1")[6]
        self.assertEqual((len(rows(stage, "passed")), len(stage["rows"])), (8, 9))
        plant = MOCK | {"HLOD_MOCK_PLANT": "wrong-kernel"}
        stage = self.check("6", "--only=memory", *AMPLE, verdict="FAILED", **plant)[6]
        self.assertIn("not equal", rows(stage, "failed")["memory_freed_in_flight"]["detail"])

    def test_a_wrong_kernel_is_caught_and_named(self):
        plant = MOCK | {"HLOD_MOCK_PLANT": "wrong-kernel", "HLOD_MOCK_KERNELS": "bins"}
        stages = self.check("1", "--only=sca", *AMPLE, verdict="FAILED", **plant)
        failed = rows(stages[1], "failed")
        self.assertIn("wrong result: in result 6", failed["scatters.exact default"]["detail"])
        self.assertIn("bins", failed["scatters.exact default, step by step"]["detail"])
        self.assertIn("scans.exact default", rows(stages[1], "passed"))
        self.assertIn("**failed**: scatters.exact highest", self.markdown)

    def test_a_hang_costs_one_run(self):
        plant = MOCK | {"HLOD_MOCK_PLANT": "hang", "HLOD_MOCK_KERNELS": "look_back"}
        stages = self.check("1", "--only=sca", "--patience=8", verdict="FAILED", **plant)
        self.assertIn("it hangs", rows(stages[1], "failed")["scans.exact default"]["detail"])
        self.assertIn("scatters.exact default", rows(stages[1], "passed"))

    def test_the_shared_cases_go_on_after_a_hang_or_a_wrong_kernel(self):
        self.needs_shared()
        for fault, said in (("hang", "it hangs"), ("wrong-kernel", "wrong result")):
            plant = MOCK | {"HLOD_MOCK_PLANT": fault, "HLOD_MOCK_KERNELS": "select"}
            flags = ("4", "--only=workloads/small/t", "--patience=8")
            stage = self.check(*flags, verdict="FAILED", **plant)[4]
            self.assertIn(said, rows(stage, "failed")["workloads/small/top_k"]["detail"])
            self.assertIn("workloads/small/transpose", rows(stage, "passed"))

    def test_what_the_sanitizer_finds_is_reported(self):
        program = Path(self.enterContext(tempfile.TemporaryDirectory()), "compute-sanitizer")
        program.write_text(SANITIZER)
        program.chmod(0o755)
        variables = MOCK | {"PATH": f"{program.parent}:{os.environ['PATH']}"}
        stage = self.check("4", "--only=scans", *AMPLE, verdict="FAILED", **variables)[4]
        (failure,) = rows(stage, "failed").values()
        self.assertRegex(failure["name"] + failure["detail"], "racecheck: scans.*Race reported")
        self.assertEqual(len(rows(stage, "passed")), 3)

    def test_a_stage_that_hangs_is_ended_and_the_next_one_runs(self):
        plant = MOCK | {"HLOD_MOCK_PLANT": "hang"}
        stages = self.check("2", "5", "--seconds=10", "--patience=300", verdict="FAILED", **plant)
        self.assertEqual([stage["state"] for stage in stages.values()], ["out of time"] * 2)


if __name__ == "__main__":
    unittest.main()
