"""hloc selftest, as far as it needs no driver. tests/gpu_check runs it on the mock."""

import json
import unittest

from harness import DaemonTest


def findings(done):
    return {row["name"]: row for row in map(json.loads, done.stdout.splitlines())}


class SelfTestTest(DaemonTest):
    def test_the_full_sizes_reach_every_schedule_and_library_call(self):
        site = self.site()
        for target in ("--target=sm_80", "--target=sm_90"):
            found = findings(site.hloc("selftest", "--device=none", target, "--json"))
            self.assertEqual(found["coverage"]["status"], "passed")
            self.assertIn("attention", found["attention.bf16 default"]["reaches"])

    def test_what_it_keeps_can_be_run_again(self):
        site = self.site()
        flags = ["--device=emulator", "--small", "--only=scans"]
        self.assertRegex(site.hloc("selftest", *flags, "--keep=k").stdout, "passed +scans.exact hi")
        case = "k/scans.exact"
        site.run([site.bin / "hlo-run", f"{case}/default.hlox", "--inputs", case])

    def test_a_missing_gpu_is_said_once(self):
        site = self.site()
        site.env["CUDA_VISIBLE_DEVICES"] = ""
        found = findings(site.hloc("selftest", "--json", expect=3))
        self.assertEqual(
            [(name, row["status"]) for name, row in found.items()], [("device", "failed")]
        )

    def test_wrong_usage(self):
        site = self.site()
        for flag, said in (
            ("--stage=3", "stage"),
            ("--device=cpu", "device"),
            ("--target=sm_1", "unknown target"),
            ("--only=nothing", "no case starts with `nothing`"),
        ):
            self.assertIn(said, site.hloc("selftest", flag, expect=2).stderr)


if __name__ == "__main__":
    unittest.main()
