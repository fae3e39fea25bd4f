"""Holds the source tree to the shape that docs/architecture.md describes."""

import graphlib
import re
import unittest
from collections import Counter, defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCES = [
    path.relative_to(ROOT)
    for top in ("support", "config", "compiler", "gpu", "cache", "daemon", "clients")
    for path in sorted((ROOT / top).rglob("*"))
    if path.suffix in (".h", ".cc")
]
STAGES = {
    "compiler/formats": "formats",
    "compiler/eval": "eval",
    "compiler/passes": "passes",
    "compiler/plan": "plan",
    "gpu/codegen": "codegen",
}


class LayoutTest(unittest.TestCase):
    def test_includes_run_one_way_between_folders(self):
        included = defaultdict(set)
        for source in SOURCES:
            for header in re.findall(r'^#include "(.+)"', (ROOT / source).read_text(), re.M):
                included[source.parent] |= {Path(header).parent} - {source.parent}
        self.assertIn(Path("compiler/hlo"), included[Path("compiler/eval")])
        graphlib.TopologicalSorter(included).prepare()  # Raises an error that names any cycle.

    def test_no_folder_of_the_compiler_is_a_heap(self):
        counts = Counter(
            source.parent
            for source in SOURCES
            if source.suffix == ".cc" and source.parts[0] in ("compiler", "gpu")
        )
        [(folder, count)] = counts.most_common(1)
        self.assertLessEqual(count, 30, folder)

    def test_each_stage_has_its_namespace(self):
        for folder, name in STAGES.items():
            sources = [source for source in SOURCES if source.is_relative_to(folder)]
            self.assertTrue(sources, folder)
            for source in sources:
                opened = re.findall(r"^namespace (hlod\S*) \{", (ROOT / source).read_text(), re.M)
                self.assertTrue(opened, source)
                for namespace in opened:
                    self.assertRegex(namespace, rf"^hlod::{name}\b", source)


if __name__ == "__main__":
    unittest.main()
