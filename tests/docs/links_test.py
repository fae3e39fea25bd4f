"""Every link in the manual leads somewhere, and so does every page that the source names."""

import re
import unittest

from pages import CONTRIBUTORS, ROOT, USERS

SOURCE_FOLDERS = "cache clients cmake compiler config daemon gpu support systemd tests tools"


def links(page):
    """The file and the anchor of each link within the repository."""
    prose = re.sub(r"`[^`]*`", "code", page.prose)
    for target in re.findall(r"\]\((?!https://)([^)]*)\)", prose):
        file, _, anchor = target.partition("#")
        yield (page.path.parent / file).resolve() if file else page.path, anchor


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", page.prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


class LinksTest(unittest.TestCase):
    def test_links_resolve(self):
        known = {page.path: anchors(page) for page in USERS + CONTRIBUTORS}
        broken = [
            f"{page}: {file}#{anchor}"
            for page in USERS + CONTRIBUTORS
            for file, anchor in links(page)
            if not file.exists() or (anchor and anchor not in known.get(file, ()))
        ]
        self.assertFalse(broken, "\n".join(broken))

    def test_each_audience_has_an_index_of_its_pages(self):
        for group, name in ((USERS, "README.md"), (CONTRIBUTORS, "docs/architecture.md")):
            [index] = [page for page in group if page.name == name]
            listed = {file for file, _ in links(index)} | {index.path}
            self.assertEqual([page for page in group if page.path not in listed], [], index)

    def test_the_source_names_only_pages_that_exist(self):
        files = [file for top in SOURCE_FOLDERS.split() for file in (ROOT / top).rglob("*")]
        named = {
            (str(file.relative_to(ROOT)), name.decode())
            for file in [ROOT / "dev", *files]
            if file.is_file() and file.suffix != ".pyc"
            for name in re.findall(rb"\bdocs/[\w/-]+\.md", file.read_bytes())
        }
        self.assertTrue(named)
        self.assertEqual([each for each in named if not (ROOT / each[1]).exists()], [])


if __name__ == "__main__":
    unittest.main()
