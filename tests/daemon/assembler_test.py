"""Which assembler a compile gets, what `doctor` says of it, and its running out of memory."""

import resource
import unittest
from pathlib import Path

from harness import DaemonTest, module

# Says which release it is, and writes that in place of a cubin.
PTXAS = """#!/bin/sh
echo "Cuda compilation tools, release 0.0, V{release}"
"""


class ChoiceTest(DaemonTest):
    def toolkit(self, site, release):
        real = Path(self.running().call("doctor")["toolchain"]["location"])
        site.write(f"{release}/bin/ptxas", PTXAS.format(release=release))
        (site.folder / release / "bin/ptxas").chmod(0o755)
        libdevice = next(real.glob("**/libdevice.10.bc")).read_bytes()
        site.write(f"{release}/nvvm/libdevice/libdevice.10.bc", libdevice)
        return str(site.folder / release)

    def test_one_that_miscompiles_a_target_is_refused_for_it(self):
        site = self.site()
        site.env["HLOD_CUDA_DIR"] = self.toolkit(site, "13.2.78")
        site.write("m.hlo", module(8))
        site.hloc("compile", "m.hlo", "--target", "sm_90")
        for target in ("sm_100", "sm_103", "sm_120"):
            said = site.hloc("compile", "m.hlo", "--target", target, expect=3).stderr
            self.assertRegex(said, f"(?s)ptxas 13.2.78 .* too old for {target}.*pip install")
        self.assertRegex(site.hloc("doctor").stdout, "note +toolkit .* no assembler for sm_100")

    def test_a_fixed_one_from_a_later_place_stands_in_and_is_in_the_key(self):
        site = self.site()
        site.env |= {"HLOD_CUDA_DIR": "", "CUDA_HOME": self.toolkit(site, "13.0.88")}
        site.write("m.hlo", module(8))
        for fixed, sm_90_cache in (("13.2.86", "miss"), ("13.3.33", "hit")):
            site.env["CUDA_PATH"] = self.toolkit(site, fixed)
            site.start()
            for target, release, cache in (
                ("sm_90", "13.0.88", sm_90_cache),
                ("sm_120", fixed, "miss"),
            ):
                result = site.hloc_json("compile", "m.hlo", "--target", target, "-o", "m.hlox")
                self.assertHas(result, cache=cache)
                self.assertIn(f"V{release}".encode(), site.read("m.hlox"))
            self.assertIn(f"from sm_100 on, ptxas {fixed}", site.hloc("doctor").stdout)
            site.stop()

    def test_doctor_holds_the_driver_against_the_assembler(self):
        for cuda, sm, status, finding in (
            (13000, 90, 0, r"ok +driver +555.1 for CUDA 13.0, Mock \(sm_90\)"),
            (12080, 90, 0, r"note +driver .* CUDA 12.8.*\n.*refuses the cubins of ptxas 13.1.80"),
            (13000, 120, 3, r"FAIL +driver .*too old for sm_120"),
        ):
            site = self.site()
            site.env["HLOD_CUDA_DIR"] = self.toolkit(site, "13.1.80")
            site.pretend_gpu(cuda, sm)
            self.assertRegex(site.hloc("doctor", expect=status).stdout, finding)


class MemoryTest(DaemonTest):
    def test_running_out_in_the_assembler_names_the_limit(self):
        site = self.running(workers=1, worker_memory="90M")
        site.call("doctor")
        if resource.prlimit(site.workers()[0], resource.RLIMIT_DATA)[0] == resource.RLIM_INFINITY:
            self.skipTest("under sanitizers, workers have no limit")
        # A chain would be cut into short kernels, but a reducer cannot be.
        sines = " ".join(f"x{i + 1} = f32[] sine(x{i})" for i in range(25))
        site.write(
            "m.hlo",
            f"f {{ x0 = f32[] parameter(0) {sines} y = add(x25, f32[] parameter(1)) }}"
            "ENTRY main { y = reduce(f32[64,64] parameter(0), f32[] constant(0)),"
            " dimensions={1}, to_apply=f }",
        )
        said = site.hloc("compile", "m.hlo", "--precision", "highest", expect=1).stderr
        self.assertIn("`worker_memory`", said)
        self.assertIn("ran out of memory during `assemble`", site.log.read_text())
        self.assertHas(site.compile(module(8)), cache="miss")


if __name__ == "__main__":
    unittest.main()
