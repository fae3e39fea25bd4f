"""Builds the installed Bazel example with conda-forge's Bazel, and no network.

That Bazel starts workers, but no other action: its process-wrapper does not find its libraries. So
the trial also takes Bazel's action graph and runs it as a remote executor would, each action in a
new folder with only its declared inputs and environment.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "daemon"))

from harness import DaemonTest, entry, programs

BAZEL = Path.home() / ".cache/hlod-dev/bazel"
STAND_INS = Path(__file__).resolve().parent / "bazel_offline"
# Nor can that Bazel ask GCC which flags it takes.
CLANG_FLAGS = {"-Wthread-safety", "-Wself-assign", "-fcolor-diagnostics"}
HEADERS = "[f.path for f in providers(target)['CcInfo'].compilation_context.headers.to_list()]"
MISTAKES = """load("@rules_hlod//:defs.bzl", "hlo_cc_library", "hlo_library")
hlo_library(name = "broken", srcs = ["broken.hlo"], targets = ["sm_90"])
hlo_library(name = "clash", srcs = ["a.hlo", "a.pb"], targets = ["sm_90"])
hlo_cc_library(name = "classes", srcs = ["a_b.hlo", "a-b.hlo"], targets = ["sm_90"])
"""
HOST_PLATFORM = 'use_repo(use_extension("//host:extension.bzl", "host_platform"), "host_platform")'
NO_TARGET = """load("@rules_hlod//:defs.bzl", "hlo_library")
hlo_library(name = "anywhere", srcs = ["a.hlo"])
"""


class Executor:
    """Makes files from the graph that `bazel aquery` prints, which leaves out C++ headers."""

    def __init__(self, graph, headers, workspace, output_base, folder):
        self.headers = headers
        self.workspace, self.output_base, self.made = workspace, output_base, folder
        self.fragments = {each["id"]: each for each in graph["pathFragments"]}
        self.paths = {each["id"]: self.path(each["pathFragmentId"]) for each in graph["artifacts"]}
        self.sets = {each["id"]: each for each in graph["depSetOfFiles"]}
        self.makers = {self.paths[i]: each for each in graph["actions"] for i in each["outputIds"]}

    def path(self, fragment_id):
        fragment = self.fragments[fragment_id]
        parent = self.path(fragment["parentId"]) if "parentId" in fragment else Path()
        return parent / fragment["label"]

    def files(self, set_ids):
        for each in map(self.sets.get, set_ids):
            yield from map(self.paths.get, each.get("directArtifactIds", []))
            yield from self.files(each.get("transitiveDepSetIds", []))

    def make(self, path):
        if path not in self.makers:
            return (self.output_base if path.parts[0] == "external" else self.workspace) / path
        if not (self.made / path).exists():
            self.run(self.makers[path])
        return self.made / path

    def run(self, action):
        declared = list(self.files(action.get("inputDepSetIds", [])))
        if action["mnemonic"] == "CppCompile":
            declared += self.headers
        inputs = {path: self.make(path) for path in declared}
        outputs = [self.paths[i] for i in action["outputIds"]]
        with tempfile.TemporaryDirectory() as name:
            root = Path(name)
            for path in [*inputs, *outputs]:
                (root / path).parent.mkdir(parents=True, exist_ok=True)
            for path, source in inputs.items():
                shutil.copy(source, root / path)
            if "arguments" in action:
                env = {
                    each["key"]: each["value"] for each in action.get("environmentVariables", [])
                }
                words = [word for word in action["arguments"] if word not in CLANG_FLAGS]
                subprocess.run(words, cwd=root, env=env, check=True)
            elif action["mnemonic"].endswith("Symlink"):
                shutil.copy(*inputs.values(), root / outputs[0])
            else:  # A file of arguments, which the graph has spelt out.
                (root / outputs[0]).touch()
            for path in outputs:
                (self.made / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(root / path, self.made / path)


class WorkspaceTest(DaemonTest):
    SETUP = "WORKSPACE"

    @classmethod
    def setUpClass(cls):
        cls.user_root = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))

    def setUp(self):
        self.here = self.running()
        self.prefix = self.here.folder / "installed"
        self.here.run(["cmake", "--install", programs().parent, "--prefix", self.prefix])
        self.workspace = self.prefix / "share/hlod/bazel/example"
        self.output_base = self.here.folder / "output"
        self.toolkit = self.here.call("doctor")["toolchain"]["location"]

    def offline_flags(self):
        folders = [workspace.parent for workspace in STAND_INS.glob("*/WORKSPACE")]
        return ["--noenable_bzlmod", *(f"--override_repository={f.name}={f}" for f in folders)]

    def write(self, name, text):
        self.here.write(self.workspace / name, text)

    def bazel(self, command, *arguments, expect=0):
        words = [BAZEL / "bin/bazel-real", "--batch", "--nohome_rc", "--nosystem_rc"]
        words += [f"--output_user_root={self.user_root}", f"--output_base={self.output_base}"]
        words += [command, "--noshow_progress", "--experimental_repository_disable_download"]
        words += self.offline_flags()
        env = {
            "PATH": f"{self.prefix}/bin:/usr/bin:/bin",
            "JAVA_HOME": BAZEL / "lib/jvm",
            "HLOD_CUDA_DIR": self.toolkit,
        }
        done = subprocess.run(
            [*words, *arguments], cwd=self.workspace, env=env, capture_output=True, text=True
        )
        self.assertEqual(done.returncode, expect, done.stderr)
        return done

    def assertCompiled(self, artifact, module, targets):
        self.here.hloc("compile", self.workspace / module, "--target", targets, "-o", "direct.hlox")
        self.assertEqual(artifact.read_bytes(), self.here.read("direct.hlox"))

    def test_a_worker_builds_and_then_rebuilds_only_what_changed(self):
        scale = self.workspace / "bazel-bin/kernels/scale.hlox"
        flags = ["--experimental_worker_multiplex_sandboxing", "--experimental_worker_cancellation"]
        log = self.bazel("build", *flags, "--worker_verbose", ":kernels", ":model_artifacts").stderr
        self.assertIn("Created new sandboxed HloCompile multiplex-worker", log)
        self.assertRegex(log, r"processes: \d+ internal, 4 worker\.")
        self.assertHas(self.here.stats(), misses=0)
        self.assertCompiled(scale, "scale.hlo", "sm_90")

        self.write(
            "scale.hlo", (self.workspace / "scale.hlo").read_text().replace("multiply", "add")
        )
        log = self.bazel("build", "--noworker_multiplex", ":kernels").stderr
        self.assertRegex(log, r"processes: \d+ internal, 1 worker\.")
        self.assertCompiled(scale, "scale.hlo", "sm_90")

    def test_mistakes_are_named(self):
        self.write("mistakes/BUILD", MISTAKES)
        self.write("mistakes/broken.hlo", entry("ROOT y = f32[] negate(z)"))
        self.write("no_target/BUILD", NO_TARGET)
        targets = ["mistakes:broken", "mistakes:clash", "mistakes:classes", "no_target:anywhere"]
        log = self.bazel("build", "--keep_going", *targets, expect=1).stderr
        self.assertRegex(log, r"(?m)^mistakes/broken.hlo:3:\d+: error: .*`z`")
        self.assertIn("mistakes/a.hlo and mistakes/a.pb would both give clash/a.hlox", log)
        self.assertIn("the modules a_b and a-b would both give classes::AB", log)
        self.assertIn("missing value for mandatory attribute 'targets'", log)

    def test_a_toolchain_with_a_socket_uses_that_daemons_cache(self):
        text = (self.workspace / self.SETUP).read_text()
        with_socket = f'name = "hlod", socket = "{self.here.socket}"'
        self.write(self.SETUP, text.replace('name = "hlod"', with_socket))
        self.here.hloc("compile", self.workspace / "scale.hlo", "--target", "sm_90")
        self.bazel("build", ":kernels")
        self.assertHas(self.here.stats(), hits=1, misses=2)

    def test_the_program_builds_from_declared_inputs_alone_and_runs(self):
        graph = json.loads(self.bazel("aquery", "--output=jsonproto", "deps(:main)").stdout)
        listing = self.bazel("cquery", "--output=starlark", f"--starlark:expr={HEADERS}", ":model")
        headers = [Path(path) for path in json.loads(listing.stdout)]
        made = self.here.folder / "made"
        executor = Executor(graph, headers, self.workspace, self.output_base, made)
        main = executor.make(next(path for path in executor.makers if path.match("bin/main")))
        self.assertEqual(self.here.run([main], env={}).stdout, "total 30\n")
        self.assertCompiled(main.parent / "model_artifacts/total.hlox", "total.hlo", "sm_80,sm_90")


class BzlmodTest(WorkspaceTest):
    SETUP = "MODULE.bazel"
    # What Bazel's own module depends on.
    MODULES = (
        "apple_support",
        "buildozer",
        "platforms",
        "protobuf",
        "rules_cc",
        "rules_java",
        "rules_license",
        "rules_proto",
        "rules_python",
        "zlib",
    )

    def offline_flags(self):
        """Each module is a stand-in, the copy that Bazel has built in, or empty."""
        modules = self.here.folder / "modules"
        if not modules.exists():
            unpack = [BAZEL / "bin/bazel-real", "--batch", f"--output_user_root={self.user_root}"]
            self.here.run([*unpack, "version"], env={"JAVA_HOME": BAZEL / "lib/jvm"})
            [built_in] = (self.user_root / "install").glob("*/platforms")
            for name in self.MODULES:
                for source in (STAND_INS / name, built_in.with_name(name)):
                    if source.exists():
                        shutil.copytree(source, modules / name)
                body = HOST_PLATFORM if name == "platforms" else 'bazel_dep(name = "platforms")'
                self.here.write(modules / name / "MODULE.bazel", f'module(name = "{name}")\n{body}')
        flags = ["--enable_bzlmod", "--noenable_workspace", f"--registry={modules.as_uri()}"]
        return flags + [f"--override_module={name}={modules / name}" for name in self.MODULES]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", default="build/bin", help="the folder of hlod and hloc")
    flags, others = parser.parse_known_args()
    os.environ["HLOD_BIN"] = flags.bin
    unittest.main(argv=[sys.argv[0], *others], verbosity=2)
