"""`hloc warm`, and a daemon that warms its cache by itself."""

import unittest

from harness import ENDLESS, DaemonTest, entry, wait_until


def fill(extents):
    return entry(
        "x = bf16[] parameter(0)", f"ROOT y = bf16[{extents}] broadcast(x), dimensions={{}}"
    )


class WarmingTest(DaemonTest):
    def test_a_family_serves_other_sizes_and_changes_no_artifact(self):
        warm, cold = self.running(), self.running()
        flags = ("--target", "sm_90", "--family", "fills")
        made = warm.hloc_json("warm", *flags)
        self.assertHas(made, target="sm_90", kernels_compiled=made["kernels"])
        self.assertHas(warm.stats(), kernels=made["kernels"], artifacts=0, misses=0)
        self.assertRegex(warm.hloc("warm", *flags).stdout, r"sm_90: .* kernels .* 0 compiled")

        for extents in ("7,11", "5,4000,64"):
            ready, fresh = warm.compile(fill(extents)), cold.compile(fill(extents))
            self.assertHas(ready, kernels=1, kernels_compiled=0, artifact=fresh["artifact"])
            self.assertHas(fresh, kernels_compiled=1)

    def test_wrong_usage(self):
        site = self.running()
        self.assertRegex(site.hloc("warm", "--family", "fill", expect=1).stderr, "one of fills")
        self.assertIn("unknown target", site.hloc("warm", "--target", "sm_1", expect=2).stderr)
        self.assertIn("makes no sense", site.hloc("--no-daemon", "warm", expect=2).stderr)

    def test_an_idle_daemon_warms_for_its_gpu_and_stops_when_it_is_told(self):
        site = self.site(warm_after=0.05)
        site.pretend_gpu(13000, 89)
        site.start()
        wait_until(lambda: site.stats()["kernels"] > 0, "the first kernels")
        zeros = entry("x = f32[] constant(0)", "ROOT y = f32[70,300] broadcast(x), dimensions={}")
        self.assertHas(site.compile(zeros, target="sm_89"), kernels=1, kernels_compiled=0)
        site.stop()

    def test_a_busy_daemon_does_not_warm_though_a_worker_is_free(self):
        busy, idle = self.site(warm_after=1), self.site(warm_after=1)
        for site in (busy, idle):
            site.pretend_gpu(13000, 89)
        client = busy.start().connect()
        client.send("evaluate", hlo=ENDLESS % 0)
        busy.await_stats(busy_workers=1, queued_jobs=0)
        before = busy.stats()["kernels"]
        idle.start()
        wait_until(lambda: idle.stats()["kernels"] > 16, "the idle daemon's second step")
        self.assertLessEqual(busy.stats()["kernels"], before + 16)  # The step that it was at.

    def test_there_is_nothing_to_warm_without_a_gpu(self):
        site = self.site(warm_after=0.05)
        site.pretend_gpu(0, 0)
        site.start()
        wait_until(lambda: "there is no GPU" in site.log.read_text(), "the daemon to decide")
        self.assertHas(site.stats(), kernels=0)


if __name__ == "__main__":
    unittest.main()
