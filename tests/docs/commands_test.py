"""Does what the users' pages say, and holds the commands that they name against the programs."""

import re
import unittest

from elsewhere import ROWS
from pages import ROOT, USERS, Command, Page
from reader import Reader, follow, installed

FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")
STEPS = [step for page in USERS for step in page.steps()]


class CommandsTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.system = cls.enterClassContext(installed())
        with Reader(cls.system) as reader:
            listing = re.search(r"(?is)subcommands:\n(.*?)\n\n", reader.run("hloc --help")[1])[1]
            cls.subcommands = [f"hloc {name}" for name in re.findall(r"(?m)^  (\w+)", listing)]
            cls.flags = {
                name: set(FLAG.findall(reader.run(f"{name} --help")[1]))
                for name in ["hlod", "hloc", "hlo-run", *cls.subcommands]
            }

    def test_the_pages(self):
        for page in USERS:
            if not page.needs_jax():
                with self.subTest(page.name):
                    follow(page, self.system)

    def test_a_page_that_is_wrong_fails(self):
        cases = {
            "sh\nhloc compile absent.hlo": "exited 1",
            "console\n$ hloc eval constant.hlo\nf32[2] {1, ...3}": "exited 0 and printed",
            "python\nimport absent": "ModuleNotFoundError",
            "sh\necho && true": "nothing runs",
            "\nhloc stats": "say which language",
        }
        for block, message in cases.items():
            with self.subTest(block), self.assertRaisesRegex(AssertionError, message):
                follow(Page("wrong.md", f"```{block}\n```\n"), self.system)

    def test_what_is_run_elsewhere_is_still_in_a_page_and_in_its_test(self):
        first_lines = {step.text.splitlines()[0] for step in STEPS}
        for line, file, words in ROWS:
            self.assertTrue(line in first_lines, f"no page has `{line}`")
            self.assertTrue(words in (ROOT / file).read_text(), f"{file} lacks `{words}`")

    def test_every_subcommand_has_an_example(self):
        self.assertIn("hloc compile", self.subcommands)
        examples = "\n".join(step.text for step in STEPS if isinstance(step, Command))
        self.assertEqual([name for name in self.subcommands if name not in examples], [])

    def test_every_flag_is_described(self):
        described = {flag for page in USERS for flag in FLAG.findall(page.text)}
        self.assertEqual(set().union(*self.flags.values()) - described, set())

    def test_commands_in_the_prose_exist(self):
        usage = re.findall(r"(?m)^  ([a-z-]+)", (ROOT / "dev").read_text().split("\nEOF")[0])
        for page in USERS:
            for name in re.findall(r"`\./dev ([a-z-]+)", page.prose):
                self.assertIn(name, usage, page)
            for name, rest in re.findall(r"`(hloc [a-z]+|hloc|hlod|hlo-run)( [^`]*)?`", page.prose):
                self.assertIn(name, self.flags, page)
                known = self.flags[name] | self.flags[name.split()[0]]
                self.assertLessEqual(set(FLAG.findall(rest)), known, f"{page}: {name}{rest}")


if __name__ == "__main__":
    unittest.main()
