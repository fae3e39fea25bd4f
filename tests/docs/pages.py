"""Reads the manual's pages: their prose, and the steps that their code blocks ask of a reader."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"(?:#|//) ([\w.]+)\n")
# A block in one of these is an excerpt, unless it names a file.
EXCERPTS = {"text", "cmake", "cpp", "ini", "json", "nginx", "starlark", "toml"}


@dataclass
class File:
    name: str
    text: str


@dataclass
class Example:
    """Python, which goes on from the page's earlier examples."""

    text: str


@dataclass
class Command:
    text: str
    shown: str = ""

    def shows(self, printed):
        pattern = ".*".join(map(re.escape, self.shown.split("...")))
        return not self.shown or re.fullmatch(pattern, printed, re.DOTALL)


def commands(block, prompt):
    """A command goes on in the lines that are indented, or that follow a `\\` or a `|`."""
    found = []
    for line in block.splitlines():
        if found and not found[-1].shown and found[-1].text.endswith(("\\", "|")):
            found[-1].text += f"\n{line}"
        elif prompt and line.startswith(prompt):
            found.append(Command(line.removeprefix(prompt)))
        elif prompt:
            found[-1].shown += f"{line}\n"
        elif line.startswith(" "):
            found[-1].text += f"\n{line}"
        elif line and not line.startswith("#"):
            found.append(Command(line))
    for command in found:
        command.text = re.sub(r" +# .*$", "", command.text)
    return found


class Page:
    def __init__(self, name, text=None):
        self.name = name
        self.path = ROOT / name
        self.text = text or self.path.read_text()
        self.prose = FENCE.sub("", self.text)

    def __repr__(self):
        return self.name

    def steps(self):
        for language, block in FENCE.findall(self.text):
            if language in ("sh", "console"):
                yield from commands(block, "$ " if language == "console" else "")
            elif named := FILE_NAME.match(block):
                yield File(named[1], block)
            elif language == "python":
                yield Example(block)
            else:
                assert language in EXCERPTS, f"{self}: say which language this is:\n{block}"

    def needs_jax(self):
        uses = re.compile(r"\bimport .*\bjax\b|JAX_PLATFORMS|-m hlod")
        return any(uses.search(step.text) for step in self.steps())


def pages(*patterns):
    paths = (path for pattern in patterns for path in sorted(ROOT.glob(pattern)))
    return [Page(str(path.relative_to(ROOT))) for path in paths]


CONTRIBUTORS = pages("docs/architecture.md", "docs/internals/*.md")
USERS = [page for page in pages("*.md", "docs/*.md") if page.name != CONTRIBUTORS[0].name]
