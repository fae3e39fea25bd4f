"""`inspect --html` and `compile --dump`. page_stress.py opens the page in a browser."""

import base64
import itertools
import json
import os
import re
import unittest
from html.parser import HTMLParser

from harness import ROOT, DaemonTest, entry, module

SOFTMAX = (ROOT / "examples/softmax.hlo").read_text()
MARKUP = "</script><!--<script><img src=x onerror=alert(1)>{{data}} & @page@"
MARKED_UP = entry(
    "x = f32[8] parameter(0)",
    f'ROOT y = f32[8] negate(x), metadata={{op_name="{MARKUP}" source_file="\\377{MARKUP}"}}',
)
# `kept` is read only by the first step of the loop's body, and must outlast the others.
LOOP = """HloModule loop
condition {
  state = (s32[], f32[64,64], f32[64,64]) parameter(0)
  i = s32[] get-tuple-element(state), index=0
  limit = s32[] constant(50)
  ROOT more = pred[] compare(i, limit), direction=LT
}
body {
  state = (s32[], f32[64,64], f32[64,64]) parameter(0)
  i = s32[] get-tuple-element(state), index=0
  kept = f32[64,64] get-tuple-element(state), index=1
  x = f32[64,64] get-tuple-element(state), index=2
  a = f32[64,64] dot(x, kept), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  b = f32[64,64] dot(a, a), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  c = f32[64,64] dot(b, a), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  one = s32[] constant(1)
  next = s32[] add(i, one)
  ROOT result = (s32[], f32[64,64], f32[64,64]) tuple(next, kept, c)
}
ENTRY main {
  x = f32[64,64] parameter(0)
  kept = f32[64,64] exponential(x)
  zero = s32[] constant(0)
  start = (s32[], f32[64,64], f32[64,64]) tuple(zero, kept, x)
  loop = (s32[], f32[64,64], f32[64,64]) while(start), condition=condition, body=body
  ROOT y = f32[64,64] get-tuple-element(loop), index=2
}
"""


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.elements = []
        self.data = None
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, text):
        if self.data is None and self.elements and self.elements[-1][1].get("id") == "data":
            self.data = json.loads(text)

    @property
    def program(self):
        (program,) = self.data["programs"]
        return program

    def fused(self):
        """For each step, the names of its instructions."""
        known = self.program["instructions"]
        return [
            {known[str(origin)]["text"].split()[0] for origin in step["instructions"]}
            for step in self.program["steps"]
        ]


class PageTest(DaemonTest):
    def setUp(self):
        self.here = self.running()

    def page(self, hlo, *flags, named=True, target="sm_90"):
        self.here.write("m.hlo", hlo)
        self.here.hloc("compile", "m.hlo", "-o", "m.hlox", "--target", target, *flags)
        naming = ["--module", "m.hlo"] if named else []
        return Page(self.here.hloc("inspect", "--html", "m.hlox", *naming).stdout)

    def test_it_has_the_figures_and_the_code_of_the_compile(self):
        program = self.page(SOFTMAX, named=False).program
        compiled = self.here.compile(SOFTMAX)
        self.assertHas(program, target="sm_90", hasNames=False, bytesMoved=compiled["bytes_moved"])
        (kernel,) = program["kernels"]
        self.assertEqual(kernel["ptx"], self.here.hloc("inspect", "m.hlox", "--ptx").stdout)
        self.assertIn("f32 exponential", kernel["operations"])
        self.assertIn(
            f"{kernel['registers']} registers", self.here.hloc("inspect", "m.hlox").stdout
        )
        self.assertEqual([step["kernel"] for step in program["steps"]], [0])

    def test_every_form_has_the_estimate_of_the_compile(self):
        program = self.page(LOOP, named=False).program
        us = self.here.compile(LOOP)["estimated_us"]
        listed = json.loads(self.here.hloc("inspect", "--json", "m.hlox").stdout)
        self.assertEqual((program["estimate"]["estimated_us"], listed["estimated_us"]), (us, us))
        self.assertIn(f"about {us:g} us", self.here.hloc("inspect", "m.hlox").stdout)
        launches = [step for step in listed["steps"] if step["action"] != "loop"]
        self.assertEqual(len(launches), listed["launches"])
        total = sum(step["runs"] * step["estimated_us"] for step in launches)
        self.assertAlmostEqual(total, us, delta=0.01 * us)
        for step, shown in zip(listed["steps"], program["steps"], strict=True):
            self.assertHas(step, **shown["estimate"])
            self.assertLessEqual(step["floor_us"], step["estimated_us"])

    def test_each_target_is_a_program(self):
        programs = self.page(SOFTMAX, target="sm_90,sm_80").data["programs"]
        shown = [(program["target"], program["hasNames"]) for program in programs]
        self.assertEqual(shown, [("sm_80", True), ("sm_90", True)])

    def test_names_are_the_callers_whatever_the_flags_were(self):
        for i, flags in enumerate(
            [
                "",
                "--profile",
                "--parameter-layout 0=0,1 --precision highest --no-libraries",
                "--result-layout 0,1 --replicas 2 --seed 5 --hybrid-result",
            ]
        ):
            hlo = entry(
                "x = f32[4,8] parameter(0)",
                f"a{i} = f32[4,8] negate(x)",
                f"ROOT b{i} = f32[4,8] exponential(a{i})",
            )
            page = self.page(hlo, *flags.split(), named=flags != "--profile")
            self.assertLessEqual({f"a{i}", f"b{i}"}, page.fused()[0], flags)
            self.assertEqual("profile" in page.program["config"], flags == "--profile")
        lines = {each["text"]: each["line"] for each in page.program["instructions"].values()}
        self.assertEqual(lines["a3 = f32[4,8] negate(x)"], 4)
        self.assertIn(" %b3", self.here.hloc("inspect", "m.hlox", "--module", "m.hlo").stdout)

    def test_a_long_tuple_gives_way_to_its_instructions_opcode(self):
        shapes, operands = ", ".join(["f32[64]"] * 24), ", ".join(["x"] * 24)
        parameters = [f"p{i} = f32[] parameter({i})" for i in range(48)]
        less = "\n".join([*parameters, "ROOT less = pred[] compare(p0, p1), direction=LT"])
        sort = f"ROOT y = ({shapes}) sort({operands}), dimensions={{0}}, to_apply=less"
        hlo = entry("x = f32[64] parameter(0)", sort).replace("ENTRY", f"less {{{less}}} ENTRY")
        texts = [each["text"] for each in self.page(hlo).program["instructions"].values()]
        self.assertIn(f"y = (...) sort({operands})", [text.split(", dim")[0] for text in texts])

    def test_what_is_wrong_is_refused_and_nothing_is_written(self):
        self.page(module(8))
        self.here.write("other.hlo", module(8).replace("multiply", "add"))
        self.here.write("broken.hlo", entry("ROOT y = f32[] add(x, z)"))
        for flags, code, message in [
            ("--module other.hlo -o p.html", 1, "other.hlo: error: it does not compile to"),
            ("--module broken.hlo -o p.html", 1, "broken.hlo:3:"),
            ("--module absent.hlo -o p.html", 1, "cannot read absent.hlo"),
            ("--ptx -o p.html", 2, "excludes"),
            ("-o ./m.hlox", 2, "m.hlox is both an input and an output"),
        ]:
            done = self.here.hloc("inspect", "--html", "m.hlox", *flags.split(), expect=code)
            self.assertIn(message, done.stderr)
        self.assertFalse((self.here.folder / "p.html").exists())

    def test_a_modules_text_stays_text_and_nothing_is_fetched(self):
        page = self.page(MARKED_UP)
        self.assertEqual(page.elements, self.page(module(8)).elements)
        (instruction,) = page.program["instructions"].values()
        self.assertHas(instruction, opName=MARKUP, sourceFile=f"\ufffd{MARKUP}")
        self.assertEqual([tag for tag, known in page.elements if {"src", "href"} & set(known)], [])

    def test_what_enters_a_loop_lives_to_its_end_and_live_buffers_never_overlap(self):
        page = self.page(LOOP)
        steps, buffers = page.program["steps"], page.program["buffers"]
        (loop,) = (step for step in steps if "number" not in step)
        self.assertEqual(loop["action"], "loop, 50 times")
        self.assertEqual({(step["depth"], step["runs"]) for step in steps}, {(0, 1), (1, 50)})
        writer = next(i for i, names in enumerate(page.fused()) if "kept" in names)
        self.assertHas(buffers[steps[writer]["outputs"][0]], first=writer, last=loop["last"])
        scratch = [buffer for buffer in buffers if buffer["space"] == "scratch"]
        for a, b in itertools.combinations(scratch, 2):
            if max(a["first"], b["first"]) <= min(a["last"], b["last"]):
                end = min(a["offset"] + a["bytes"], b["offset"] + b["bytes"])
                self.assertLessEqual(end, max(a["offset"], b["offset"]), (a, b))


class DumpTest(DaemonTest):
    def test_it_writes_each_stage_whether_or_not_the_compile_hits(self):
        site = self.running()
        site.write("in/softmax.hlo", SOFTMAX)
        for cache in ("miss", "hit"):
            flags = ["--target", "sm_90", "--dump", cache, "-o", "m.hlox"]
            self.assertHas(site.hloc_json("compile", "in/softmax.hlo", *flags), cache=cache)
            folder = site.folder / cache / "softmax.sm_90"
            (ptx,) = folder.glob("*.ptx")
            self.assertEqual(ptx.read_text(), site.hloc("inspect", "m.hlox", "--ptx").stdout)
            self.assertRegex(ptx.with_suffix(".ll").read_text(), f"define .*@{ptx.stem}")
            passes = sorted(folder.glob("*.hlo"))
            self.assertEqual(passes[0].name, "00-canonical.hlo")
            self.assertIn("flatten-entry", [path.stem[3:] for path in passes])
            plans = {path.stem[3:]: path.read_text() for path in sorted(folder.glob("*.plan"))}
            self.assertEqual(list(plans), ["fusion", "kernels", "memory"])
            self.assertIn("= copy", plans["kernels"])
            self.assertNotIn("= copy", plans["memory"])
            for before, after in itertools.pairwise(passes):
                self.assertNotEqual(before.read_text(), after.read_text())
        self.assertHas(site.hloc_json("compile", passes[0], "--target", "sm_90"), cache="hit")

    def test_it_replaces_an_earlier_dump_and_no_other_file(self):
        site = self.running()
        flags = ["--target", "sm_80,sm_90", "--dump"]
        site.hloc("compile", site.write("m.hlo", LOOP), *flags, "d")
        self.assertTrue(list(site.folder.glob("d/m.sm_90/*-loops.plan")))
        own = {"notes.hlo", "mine.ptx", "my.plan"}
        for name in own:
            site.write(f"d/m.sm_80/{name}", "")
        for folder in ("d", "fresh"):
            site.hloc("compile", site.write("m.hlo", module(8)), *flags, folder)
        self.assertEqual(sorted(os.listdir(site.folder / "d")), ["m.sm_80", "m.sm_90"])
        fresh = set(os.listdir(site.folder / "fresh/m.sm_80"))
        self.assertEqual(set(os.listdir(site.folder / "d/m.sm_80")), fresh | own)

    def test_a_compile_that_fails_leaves_the_stages_before_the_failure(self):
        site = self.running()
        hlo = entry('ROOT y = f32[4] custom-call(), custom_call_target="unheard_of"')
        done = site.hloc("compile", "-", "--target=sm_90", "--dump=d", input=hlo, expect=1)
        self.assertEqual(len(re.findall("error: .*unheard_of", done.stderr)), 1)
        self.assertIn(b"unheard_of", site.read("d/stdin.sm_90/00-canonical.hlo"))
        result = site.call("dump", hlo=hlo, target="sm_90")
        self.assertEqual(result["stopped_by"]["data"]["name"], "unimplemented")
        for name, contents in zip(result["names"], result["contents"], strict=True):
            self.assertEqual(site.read(f"d/stdin.sm_90/{name}"), base64.b64decode(contents))

    def test_a_folder_that_cannot_be_used_is_an_error(self):
        site = self.running()
        files = [site.write(name, module(8)) for name in ("a/m.hlo", "b/m.txt")]
        self.assertIn("one folder", site.hloc("compile", *files, "--dump=d", expect=2).stderr)
        done = site.hloc("compile", files[0], "--dump", files[1], expect=1)
        self.assertIn("cannot create b/m.txt/m.sm_", done.stderr)


if __name__ == "__main__":
    unittest.main()
