"""hloc's arguments, outputs and exit codes."""

import json
import os
import pty
import re
import unittest
from pathlib import Path

from harness import DaemonTest, entry, module

BROKEN = entry("x = f32[4] parameter(0)", "ROOT y = f32[4] add(x, z)")


class CompileTest(DaemonTest):
    def test_a_batch_goes_on_past_bad_files_and_reports_in_order(self):
        site = self.running()
        files = [site.write(f"in/m{i}.hlo", module(i + 1)) for i in range(20)]
        site.write(files[3], BROKEN)
        files[5] = "in/absent.hlo"
        done = site.hloc("compile", *files, "-o", "out/", "--json", expect=1)
        lines = [json.loads(line) for line in done.stdout.splitlines()]
        self.assertEqual([line["file"] for line in lines], files)
        codes = {i: line["error"]["code"] for i, line in enumerate(lines) if "error" in line}
        self.assertEqual(codes, {3: "invalid_argument", 5: "not_found"})
        written = {f"m{i}.hlox" for i in range(20) if i not in codes}
        self.assertEqual(set(os.listdir(site.folder / "out")), written)
        self.assertRegex(done.stderr, "\n20 files in .*: 2 failed, 18 miss\n$")

    def test_progress_shows_on_a_terminal(self):
        site = self.running()
        files = [site.write(f"m{i}.hlo", module(i + 1)) for i in range(3)]
        terminal, device = pty.openpty()
        self.addCleanup(os.close, terminal)
        self.addCleanup(os.close, device)
        self.assertEqual(site.spawn_hloc("check", *files, stderr=device).wait(), 0)
        shown = b""
        while b"3 files in" not in shown:
            shown += os.read(terminal, 4096)
        self.assertEqual(re.findall(rb"\[(.)/3\]", shown), [b"0", b"1", b"2", b"3"])

    def test_a_manifest_gives_each_job_its_config(self):
        site = self.running()
        site.write("project/m.hlo", module(8))
        jobs = [
            {"file": "m.hlo", "output": "out/a.hlox"},
            {"file": "m.hlo", "output": "out/", "emit": "ptx", "target": "sm_75"},
            {"file": "m.hlo", "seed": 7},
        ]
        site.write("project/jobs.json", json.dumps({"defaults": {"target": "sm_90"}, "jobs": jobs}))
        lines = site.hloc("batch", "project/jobs.json", "--json").stdout.splitlines()
        outcomes = [(result["target"], result["cache"]) for result in map(json.loads, lines)]
        self.assertEqual(outcomes, [("sm_90", "miss"), ("sm_75", "miss"), ("sm_90", "bypass")])
        self.assertEqual(site.read("project/out/a.hlox"), site.compile(module(8))["artifact"])
        self.assertIn(b".target sm_75", site.read("project/out/m.ptx"))

    def test_an_error_has_its_place_and_a_caret_in_any_encoding(self):
        site = self.running()
        for encoding in ("utf-8", "utf-16"):
            site.write("m.hlo", BROKEN.encode(encoding))
            lines = site.hloc("compile", "m.hlo", "-o", "m.hlox", expect=1).stderr.splitlines()
            self.assertRegex(lines[0], "^m.hlo:4:26: error: .*`z`")
            self.assertEqual(lines[1:3], ["    ROOT y = f32[4] add(x, z)", " " * 27 + "^"])
        self.assertEqual(list(site.folder.glob("m.hlox*")), [])

    def test_an_elided_constant_passes_check_with_a_warning_and_does_not_compile(self):
        site = self.running()
        site.write("m.hlo", entry("ROOT c = f32[20] constant({...})"))
        self.assertRegex(site.hloc("check", "m.hlo").stderr, "^m.hlo:3:[0-9]+: warning: ")
        self.assertIn("xla_dump", site.hloc("compile", "m.hlo", expect=1).stderr)

    def test_flags_reach_the_artifact_and_inspect_shows_them(self):
        site = self.running(default_target="sm_86")
        hlo = entry("x = f32[2,3] parameter(0)", "ROOT y = f32[2,3] negate(x)")
        flags = ["--parameter-layout", "0=0,1", "--result-layout", "0,1", "--replicas", "2"]
        flags += ["--precision", "highest", "--no-libraries", "--timings"]
        done = site.hloc("compile", *flags, "-", "-o", "m.hlox", input=hlo)
        self.assertRegex(done.stderr, "(?s)^-: miss for .*planning.*assembler.*storing")
        shown = site.hloc("inspect", "m.hlox").stdout
        if "sm" not in site.call("doctor")["gpu"]:
            self.assertIn("target sm_86, ", shown)
        self.assertIn("precision highest, libraries false, replicas 2, seed 0", shown)
        self.assertRegex(shown, r"arg0  f32\[2,3\]\{0,1\}(.|\n)*out0  f32\[2,3\]\{0,1\}")
        kernel = re.search("steps\n  kernel ([^ ]+)", shown)[1]
        self.assertIn(f".entry {kernel}", site.hloc("inspect", "m.hlox", "--kernel", kernel).stdout)
        site.write("cut.hlox", site.read("m.hlox")[:-1])
        site.hloc("inspect", "cut.hlox", expect=1)

    def test_printed_ptx_is_one_module_though_kernels_share_helpers(self):
        site = self.running()
        hlo = entry("ROOT y = tuple(sine(f64[100] parameter(0)), cosine(f64[200] parameter(1)))")
        site.hloc("compile", "-", "--emit", "ptx", "--target", "sm_90", "-o", "m.ptx", input=hlo)
        self.assertEqual(site.read("m.ptx").count(b".entry"), 2)
        ptxas = Path(site.call("doctor")["toolchain"]["location"]) / "bin/ptxas"
        if not ptxas.exists():
            self.skipTest("this toolkit has no ptxas")
        site.run([ptxas, "-arch=sm_90", "m.ptx", "-o", "m.cubin"])


class UsageTest(DaemonTest):
    def test_wrong_usage_exits_2_and_starts_no_daemon(self):
        site = self.site()
        site.write("a/m.hlo", module(8))
        site.write("typo.json", '[{"file": "a/m.hlo", "sead": 7}]')
        site.write("clash.json", '[{"file": "a", "output": "x"}, {"file": "b", "output": "./x"}]')
        cases = [
            ("", "subcommand"),
            ("compil a/m.hlo", "unknown command `compil`\n  hint: did you mean `compile`"),
            ("compile", "FILE"),
            ("compile a/m.hlo --sead 7", "--sead"),
            ("compile a/m.hlo --seed x", "`seed` must be a whole number"),
            ("compile a/m.hlo --target sm_1", "unknown target `sm_1`"),
            ("compile a/m.hlo --precision high", "`precision` cannot be `high`"),
            ("compile a/m.hlo --replicas 0", "`replicas` must be"),
            ("compile a/m.hlo --deadline soon", "`deadline` must be"),
            ("compile a/m.hlo --parameter-layout 0=0 --parameter-layout 0=0", "one layout"),
            ("compile a/m.hlo --emit cubin", "cubin"),
            ("compile a/m.hlo b/m.pb -o out/", "would both be written to out/m.hlox"),
            ("compile a/m.hlo b/n.hlo -o out.hlox", "would both be written to out.hlox"),
            ("compile a/m.hlo -o a/m.hlo", "both an input and an output"),
            ("eval a/m.hlo a/m.hlo", "a/m.hlo|FILE"),
            ("eval a/m.hlo --output-layout x", "`output_layout` must"),
            ("batch typo.json", "job 1: unknown parameter `sead`\n  hint: did you mean `seed`"),
            ("batch clash.json", "would both be written"),
            ("batch a/m.hlo", "not JSON"),
            ("--no-daemon stats", "--no-daemon"),
            ("--no-daemon --socket s check a/m.hlo", "excludes"),
        ]
        for arguments, pattern in cases:
            with self.subTest(arguments):
                self.assertRegex(site.hloc(*arguments.split(), expect=2).stderr, pattern)
        for command in ("stats", "stop"):
            self.assertIn("no daemon is listening", site.hloc(command, expect=3).stderr)
        self.assertFalse(site.socket.exists())

    def test_bad_settings_stop_hlod_and_hloc_says_why(self):
        site = self.site(max_cahce_size="1G")
        site.write("m.hlo", module(8))
        said = "hlod.toml:5:1: error: unknown setting `max_cahce_size`(.|\n)*`max_cache_size`"
        self.assertRegex(site.run([site.bin / "hlod"], expect=2).stderr, said)
        self.assertRegex(site.hloc("check", "m.hlo", expect=3).stderr, said)
        site.configure()
        for flags in (["--workers", "0"], ["--max-cache-size", "big"], ["--config", "absent"]):
            site.run([site.bin / "hlod", *flags], expect=2)


class ReportTest(DaemonTest):
    def test_stats_in_three_forms(self):
        site = self.running()
        for _ in range(3):
            site.compile(module(8))
        site.restart()
        self.assertHas(site.hloc_json("stats"), hits=2, misses=1, artifacts=1, kernels=1)
        self.assertRegex(site.hloc("stats").stdout, "^Compile hits +2\nCompile misses +1\n")
        lines = site.hloc("stats", "--prometheus").stdout.splitlines()
        self.assertIn("hlod_hits_total 2", lines)
        self.assertIn('hlod_misses_total{reason="module"} 1', lines)
        for line in lines:
            self.assertRegex(
                line, r'^(# (HELP|TYPE) hlod_\w+ .+|hlod_\w+(\{\w+="\w+"\})? [0-9.e+]+)$'
            )

    def test_a_cache_in_use_by_another_daemon_is_left_alone(self):
        first, second = self.running(), self.site()
        artifact = first.compile(module(8))["artifact"]
        self.assertNotIn("FAIL", first.hloc("doctor").stdout)
        second.start("--cache-dir", first.cache)
        self.assertHas(second.compile(module(8)), cache="miss", artifact=artifact)
        self.assertRegex(second.hloc("doctor", expect=1).stdout, "FAIL +cache .*\n.*uncached")
        self.assertEqual(first.compile(module(8))["cache"], "hit")


if __name__ == "__main__":
    unittest.main()
