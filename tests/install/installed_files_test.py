"""What `cmake --install` leaves besides the programs: the library, manuals and systemd's files."""

import re
import shutil
import unittest
from pathlib import Path

from user import BUILD, ROOT, InstalledTest

PROGRAMS = ("hlod", "hloc", "hlo-run")


class InstalledFilesTest(InstalledTest):
    def complete(self, line):
        words = line.split(" ")
        script = """
            source "$1/share/bash-completion/completions/$2"; shift
            COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
            "$(complete -p "$1" | cut -d' ' -f5)"; echo "${COMPREPLY[*]}"
        """
        return self.user.run("bash", "-c", script, "bash", self.prefix, *words).split()

    def test_the_library_shows_exactly_its_header(self):
        library = self.prefix / "lib/libhlod.so.1"
        symbols = self.user.run("nm", "--dynamic", "--defined-only", "--just-symbols", library)
        header = (self.prefix / "include/hlod/hlod.h").read_text()
        declared = {f"{name}@@HLOD_1" for name in re.findall(r"\b(hlod_\w+)\(", header)}
        self.assertEqual(set(symbols.split()) - {"HLOD_1"}, declared)

    def test_the_libraries_share_no_file_and_no_symbol_with_their_process_but_the_c_librarys(self):
        private = sorted((self.prefix / "lib/hlod").iterdir())
        system = {"libc", "libm", "libdl", "librt", "libpthread", "libgcc_s", "ld-linux-x86-64"}
        for library in ("libhlod.so.1", "libhlod_pjrt.so"):
            listing = self.user.run("ldd", "-r", self.prefix / "lib" / library)
            self.assertNotRegex(listing, "undefined symbol|not found")
            for name, path in re.findall(r"(\S+) => (.*) \(0x", listing):
                if name.split(".")[0] not in system:
                    self.assertRegex(name, "^libhlod-")
                    self.assertIn(Path(path), private)
        symbols = self.user.run("nm", "--dynamic", "--defined-only", *private)
        shared = re.findall(r"(?m)^\w+ [^A] ([^@\s]+)(?<!\.hlod)(?:@|$)", symbols)
        self.assertIn("protobuf", symbols)
        self.assertEqual([name for name in shared if name.startswith("_Z")], [])

    def test_man_pages_and_completions_have_every_flag_of_help(self):
        usage = self.user.run("hloc", "--help")
        self.assertIn("\n  hloc compile model.hlo ", usage)
        listing = re.search(r"(?is)subcommands:\n(.*?)\n\n", usage)[1]
        commands = re.findall(r"^  (\w\S*)", listing, re.MULTILINE)
        self.assertIn("compile", commands)
        for words in [*PROGRAMS, *(f"hloc {command}" for command in commands)]:
            program = words.split()[0]
            usage = self.user.run(*words.split(), "--help")
            flags = re.findall(r"^  (?:-\w,)? {0,8}(--[\w-]+)", usage, re.MULTILINE)
            page = (self.prefix / f"share/man/man1/{program}.1").read_text()
            zsh = (self.prefix / f"share/zsh/site-functions/_{program}").read_text()
            bash = self.complete(f"{words} --")
            self.assertIn("--help", flags)
            for flag in flags:
                self.assertIn(flag.replace("-", "\\-") + "\\fI", page, words)
                self.assertIn(f"'*{flag}[", zsh, words)
                self.assertIn(flag, bash, words)

    def test_man_pages_and_zsh_completions_are_well_formed(self):
        for program in PROGRAMS:
            page = self.prefix / f"share/man/man1/{program}.1"
            self.assertEqual(self.user.run("groff", "-man", "-ww", "-Tutf8", "-z", page), "")
            self.user.run("zsh", "-n", self.prefix / f"share/zsh/site-functions/_{program}")

    def test_bash_completes(self):
        cases = {
            "hloc co": ["compile"],
            "hloc --no-daemon ex": ["explain", "export"],
            "hloc --socket ": [],
            "hloc compile a.hlo --pre": ["--precision"],
            "hloc compile --precision ": ["default", "highest"],
            "hloc compile eval --emit ": ["artifact", "ptx"],
            "hloc eval --emit ": ["text", "proto"],
            "hloc compile ": [],  # So bash offers files.
            "hlo-run --device e": ["emulator"],
        }
        self.assertEqual({line: self.complete(line) for line in cases}, cases)

    def test_versions(self):
        release = re.escape((ROOT / "version.txt").read_text().strip())
        for program in PROGRAMS:
            version = self.user.run(program, "--version")
            self.assertRegex(version, rf"^{program} {release}\n(protocol|artifact format) \d")
            # It names the compiler's sources, as every cache key does.
            self.assertEqual(version, self.user.run(BUILD / "bin" / program, "--version"))

    def test_units_name_the_prefix_and_settings_survive_an_install(self):
        units = self.prefix / "lib/systemd/system"
        settings = self.prefix / "etc/hlod.toml"
        self.assertIn(
            f'ExecStart="{self.prefix}/bin/hlod" --config "{settings}" ',
            (units / "hlod.service").read_text(),
        )
        settings.write_text("workers = 3\n")
        self.user.run("cmake", "--install", BUILD, "--prefix", self.prefix)
        self.assertEqual(settings.read_text(), "workers = 3\n")

    @unittest.skipUnless(shutil.which("systemd-analyze"), "this machine has no systemd")
    def test_the_units_verify(self):
        units = (self.prefix / "lib/systemd/system").iterdir()
        self.assertNotIn("hlod", self.user.run("systemd-analyze", "verify", *units))


if __name__ == "__main__":
    unittest.main()
