"""What is a hit, what is a miss, and how a miss is explained."""

import gzip
import hashlib
import json
import os
import shutil
import signal
import unittest
from pathlib import Path

from harness import DaemonTest, entry, module, wait_until

TABLE = ", ".join(str(i) for i in range(3000))
LAYER = f"""HloModule layer
sum {{
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}}
ENTRY main {{
  input = f32[8,3000] parameter(0)
  table = f32[3000] constant({{{TABLE}}})
  wide = f32[8,3000] broadcast(table), dimensions={{1}}
  product = f32[8,3000] multiply(input, wide)
  zero = f32[] constant(0)
  ROOT total = f32[8] reduce(product, zero), dimensions={{1}}, to_apply=sum
}}
"""
SHARDED = LAYER.replace("multiply(input,", "multiply(placed,").replace(
    "  table =",
    '  placed = f32[8,3000] custom-call(input), custom_call_target="Sharding", '
    "sharding={replicated}\n  table =",
)


def renamed(text):
    for name in ("layer", "sum", "main", "input", "table", "wide", "product", "zero", "total"):
        text = text.replace(name, name[::-1] + "_1")
    return text


class KeyTest(DaemonTest):
    def test_every_spelling_is_a_hit_with_the_same_bytes_after_a_restart(self):
        site = self.running()
        first = site.compile(LAYER)
        self.assertHas(first, cache="miss", kernels_compiled=first["kernels"])
        site.restart()
        same = {key: first[key] for key in ("key", "artifact", "kernels", "bytes_moved")}
        for spelling in (LAYER, renamed(LAYER), SHARDED, LAYER.replace("\n", "\r\n")):
            self.assertHas(site.compile(spelling), cache="hit", kernels_compiled=0, **same)
        site.write("layer.hlo.gz", gzip.compress(LAYER.encode()))
        site.hloc("compile", "layer.hlo.gz", "--target", "sm_90", "-o", "out/")
        self.assertEqual(site.read("out/layer.hlox"), first["artifact"])
        self.assertHas(site.stats(), misses=1, hits=5)

    def test_a_nickname_leads_to_its_module_and_memo_under_the_same_config(self):
        site = self.running()
        known = {"nickname": "ab" * 32, "target": "sm_90"}
        first = site.compile(LAYER, memo="a note", **known)
        site.restart()
        self.assertHas(site.call("compile", **known), cache="hit", key=first["key"], memo="a note")
        for change in ({"nickname": "cd" * 32}, {"target": "sm_80"}, {"precision": "highest"}):
            with self.assertRpcError("not_found"):
                site.call("compile", **known | change)
        with self.assertRpcError("invalid_params", "64 hexadecimal digits"):
            site.call("compile", nickname="layer")

    def test_code_without_cubins_never_stands_in_for_code_with_them(self):
        site = self.running()
        without, whole = site.compile(LAYER, no_cubins=True), site.compile(LAYER)
        self.assertHas(whole, cache="miss", kernels_compiled=whole["kernels"])
        self.assertEqual(
            [b"\x7fELF" in each["artifact"] for each in (without, whole)], [False, True]
        )

    def test_every_change_of_meaning_or_config_is_a_miss(self):
        site = self.running()
        changes = [
            (LAYER, {}),
            (LAYER.replace(" 2998,", " 2998.5,"), {}),
            (LAYER.replace("add(a, b)", "maximum(a, b)"), {}),
            (LAYER, {"target": "sm_80"}),
            (LAYER, {"precision": "highest"}),
            (LAYER, {"no_libraries": True}),
            (LAYER, {"handler": "mine"}),
            (LAYER, {"profile": True}),
            (LAYER, {"hybrid_result": True}),
            (LAYER, {"replicas": 2}),
            (LAYER, {"parameter_layout": {"0": [0, 1]}}),
            (LAYER, {"result_layout": [0]}),
        ]
        results = [site.compile(hlo, **params) for hlo, params in changes]
        self.assertEqual([result["cache"] for result in results], ["miss"] * len(changes))
        self.assertEqual(len({result["key"] for result in results}), len(changes))
        reasons = {"module": 3, "target": 1, "config": 8, "toolchain": 0, "evicted": 0}
        self.assertEqual(site.stats()["misses_by_reason"], reasons)

    def test_an_edit_compiles_only_its_own_kernels_and_gives_the_bytes_of_a_clean_compile(self):
        site = self.running()
        site.compile(module(100, 200, 300))
        edited = site.compile(module(100, 200, 301))
        self.assertHas(edited, cache="miss", kernels=3, kernels_compiled=1)
        clean = self.running(workers=1).compile(module(100, 200, 301, name="other"))
        self.assertHas(clean, kernels_compiled=3, artifact=edited["artifact"])

    def test_a_digest_stands_for_a_file_only_once_the_daemon_has_hashed_it(self):
        site = self.running()
        digest = hashlib.sha256(LAYER.encode()).hexdigest()
        with self.assertRpcError("not_found"):
            site.call("compile", sha256=digest, target="sm_90")
        with self.assertRpcError("invalid_params", "more than one computation"):
            site.call("compile", sha256=digest, hlo=module(4), target="sm_90")
        key = site.compile(LAYER)["key"]
        self.assertHas(site.call("compile", sha256=digest, target="sm_90"), cache="hit", key=key)
        with self.assertRpcError("not_found"):
            site.call("compile", sha256=digest, target="sm_90", seed=7)

    def test_a_seed_always_recompiles_and_leaves_the_store_alone(self):
        site = self.running()
        site.compile(LAYER)
        stored = ("artifacts", "kernels", "cache_bytes", "hits", "misses", "kernels_compiled")
        before = {key: site.stats()[key] for key in stored}
        artifacts = set()
        for _ in range(2):
            with site.occupy_workers():
                clients = [site.connect(), site.connect()]
                ids = [client.send_compile(LAYER, seed=7) for client in clients]
                site.await_stats(queued_jobs=2)
            for client, request in zip(clients, ids, strict=True):
                result = client.result(request)
                self.assertHas(result, cache="bypass", kernels_compiled=result["kernels"])
                artifacts.add(result["artifact"])
            self.assertHas(site.stats(), bypassed=2, **before)
            site.restart()
        self.assertEqual(len(artifacts), 1)

    def test_a_profile_has_the_names_of_the_callers_file(self):
        site = self.running()
        for hlo, cache, name in ((LAYER, "miss", "%total"), (renamed(LAYER), "hit", "%latot_1")):
            site.write("layer.hlo", hlo)
            result = site.hloc_json("compile", "layer.hlo", "--profile", "-o", "layer.hlox")
            self.assertEqual(result["cache"], cache)
            self.assertIn(name, site.hloc("inspect", "layer.hlox").stdout)
        site.hloc("export", "bundle")
        self.assertNotIn(b"total", site.read("bundle"))

    def test_hits_keep_a_module_from_being_evicted(self):
        site = self.running(max_cache_size="1M")
        site.compile(module(1))
        site.compile(module(2))
        for filler in range(100):
            self.assertEqual(site.compile(module(1))["cache"], "hit")
            site.call(
                "evaluate", hlo=entry(f"ROOT i = s32[{5000 + filler}] iota(), iota_dimension=0")
            )
        self.assertEqual(site.compile(module(2))["cache"], "miss")


class ToolkitTest(DaemonTest):
    def install_toolkit(self, folder, suffix):
        """The real toolkit, with bytes that LLVM ignores at the end of libdevice."""
        real = Path(self.running().call("doctor")["toolchain"]["location"])
        (folder / "nvvm/libdevice").mkdir(parents=True, exist_ok=True)
        for part in ("bin", "lib", "lib64"):
            if not (folder / part).is_symlink():
                (folder / part).symlink_to(real / part)
        libdevice = (real / "nvvm/libdevice/libdevice.10.bc").read_bytes()
        (folder / "nvvm/libdevice/libdevice.10.bc").write_bytes(libdevice + suffix)

    def test_without_one_only_compiling_fails_until_it_is_installed(self):
        site = self.site()
        site.env["HLOD_CUDA_DIR"] = str(site.folder / "cuda")
        site.write("m.hlo", entry("ROOT one = s32[] constant(1)"))
        self.assertIn(str(site.folder / "cuda"), site.hloc("compile", "m.hlo", expect=3).stderr)
        self.assertRegex(site.hloc("doctor", expect=3).stdout, "FAIL +toolkit")
        site.hloc("check", "m.hlo")
        self.assertEqual(site.hloc("eval", "m.hlo").stdout, "s32[] 1\n")
        self.install_toolkit(site.folder / "cuda", b"")
        site.hloc("compile", "m.hlo")

    def test_an_upgrade_under_a_running_daemon_changes_the_key(self):
        site = self.site(workers=1)
        site.env["HLOD_CUDA_DIR"] = str(site.folder / "cuda")
        self.install_toolkit(site.folder / "cuda", b"")
        site.start()
        site.write("old.hlo", module(8))
        site.write("new.hlo", module(9))
        site.hloc("compile", "old.hlo")

        self.install_toolkit(site.folder / "cuda", bytes(4))
        os.kill(site.workers()[0], signal.SIGKILL)
        new = site.hloc_json("compile", "new.hlo")
        site.restart()
        self.assertHas(site.hloc_json("compile", "new.hlo"), cache="hit", key=new["key"])
        why = site.hloc_json("explain", "old.hlo")
        self.assertHas(why, cache="miss", reason="toolchain", kernels_reused=0)
        self.assertEqual([change["name"] for change in why["changes"]], ["libdevice"])

    def test_workers_run_the_daemons_own_code_after_its_file_is_replaced(self):
        site = self.site(workers=1)
        site.bin = site.folder / "bin"
        site.bin.mkdir()
        for program in ("hlod", "hloc"):
            shutil.copy(self.site().bin / program, site.bin)
        site.start()
        (site.bin / "hlod").unlink()
        shutil.copy("/bin/false", site.bin / "hlod")
        worker = wait_until(site.workers, "a worker")[0]
        os.kill(worker, signal.SIGKILL)
        self.assertEqual(site.compile(module(8))["cache"], "miss")


class ExplainTest(DaemonTest):
    def test_each_kind_of_miss(self):
        site = self.running()
        site.write("layer.hlo", LAYER)
        site.write("other.hlo", module(5, 6))
        site.hloc("compile", "layer.hlo", "other.hlo", "--target", "sm_90")
        negated = LAYER.replace("multiply(input, wide)", "subtract(input, wide)")
        callee = "flip {\n  a = f32[8,3000] parameter(0)\n  ROOT b = f32[8,3000] negate(a)\n}\n"
        with_callee = LAYER.replace("ENTRY", callee + "ENTRY").replace(
            "multiply(input, wide)", "call(wide), to_apply=flip"
        )
        cases = [
            (renamed(LAYER), [], "hit for sm_90: it is stored under [0-9a-f]{12}\n"),
            (LAYER, ["--seed", "7"], "bypass for sm_90: a seed other than 0"),
            (
                LAYER,
                ["--precision", "highest"],
                "that of layer.hlo, compiled .*, but the config differs\n"
                "  precision was default and is now highest\n",
            ),
            (
                LAYER.replace(" 2998,", " 2998.5,"),
                [],
                "nearest one, layer.hlo, .*\n"
                "  the first difference, at edit.hlo:9, is the value of a constant\n"
                "    now: +table = f32.3000. constant.*\n"
                "  ([1-9]) of \\1 kernels? would be reused, and 0 compiled\n",
            ),
            (
                negated,
                [],
                "at edit.hlo:11, is another operation or shape\n"
                "    before: f32.8,3000. multiply\n"
                "    now:    product = f32.8,3000. subtract.input, wide.\n",
            ),
            (
                with_callee,
                [],
                "at edit.hlo:15, is a call of a new computation\n    now: +product = .* call",
            ),
            (module(5, 7), [], "nearest one, other.hlo(.|\n)*1 of 2 kernels would be reused"),
            (
                entry("i = s32[9] iota(), iota_dimension=0", "ROOT n = s32[9] not(i)"),
                [],
                "miss for sm_90: no module like it has been compiled\n",
            ),
        ]
        for hlo, flags, pattern in cases:
            with self.subTest(pattern):
                site.write("edit.hlo", hlo)
                said = site.hloc("explain", "edit.hlo", "--target", "sm_90", *flags).stdout
                self.assertRegex(said, pattern)
        self.assertHas(site.stats(), artifacts=2, misses=2)


class BundleTest(DaemonTest):
    def test_a_bundle_warms_another_cache_and_clear_empties_it(self):
        source, other = self.running(), self.running()
        artifact = source.compile(LAYER)["artifact"]
        source.call("evaluate", hlo=entry("ROOT one = s32[] constant(1)"))
        source.hloc("export", "bundle")
        other.write("bundle", source.read("bundle"))
        self.assertRegex(other.hloc("import", "bundle").stderr, "^imported [0-9]+ records\n$")
        with self.assertRpcError("not_found"):  # Bundles carry no aliases.
            other.call("compile", sha256=hashlib.sha256(LAYER.encode()).hexdigest(), target="sm_90")
        self.assertHas(other.compile(LAYER), cache="hit", artifact=artifact)
        self.assertHas(other.call("evaluate", hlo=entry("ROOT a = s32[] constant(1)")), cache="hit")
        other.hloc("clear")
        self.assertHas(other.compile(LAYER), cache="miss", artifact=artifact)

    def test_a_damaged_bundle_is_an_error_and_no_wrong_answer(self):
        site = self.running()
        artifact = site.compile(LAYER)["artifact"]
        bundle = site.hloc("export", "-", text=False).stdout
        middle = len(bundle) // 2
        flipped = bundle[:middle] + bytes([bundle[middle] ^ 1]) + bundle[middle + 1 :]
        for damaged in (b"", bundle[:middle], flipped, json.dumps({}).encode()):
            site.hloc("clear")
            site.hloc("import", "-", input=damaged, text=False, expect=1)
            self.assertEqual(site.compile(LAYER)["artifact"], artifact)


if __name__ == "__main__":
    unittest.main()
