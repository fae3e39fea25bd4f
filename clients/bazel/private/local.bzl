"""local_hlod: a toolchain from the hlod and the CUDA Toolkit that are installed on this machine."""

_BUILD = """\
load("{defs}", "hlod_toolchain")

package(default_visibility = ["//visibility:public"])

exports_files(glob(["bin/*"]))

cc_library(
    name = "runtime",
    srcs = ["lib/libhlod.so.1"] + glob(["lib/hlod/*"]),
    hdrs = glob(["include/hlod/*"]),
    includes = ["include"],
)

hlod_toolchain(
    name = "tools",
    assembler = "cuda/{assembler}",
    hloc = "bin/hloc",
    hlod = "bin/hlod",
    libdevice = "cuda/libdevice.10.bc",
    libraries = glob(["lib/hlod/*"]),
    runtime = ":runtime",
    socket = {socket},
)

toolchain(
    name = "toolchain",
    toolchain = ":tools",
    toolchain_type = "{toolchain_type}",
)
"""

_LIBRARY_FOLDERS = ["lib64", "lib", "lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu"]

# In the order in which hlod prefers them.
_ASSEMBLERS = [
    "{}/libnvJitLink.so.{}".format(folder, version)
    for version in [13, 12]
    for folder in _LIBRARY_FOLDERS
] + ["bin/ptxas"]

_LIBDEVICES = [
    folder + "/libdevice/libdevice.10.bc"
    for folder in ["nvvm", "lib/cuda/nvvm", "lib/nvidia-cuda-toolkit"]
]

def _prefix_of(ctx, program):
    path = ctx.which(program)
    return str(path.realpath.dirname.dirname) if path else None

def _find(ctx, prefix, candidates, attribute):
    for candidate in candidates:
        path = ctx.path(prefix + "/" + candidate)
        if path.exists:
            return path
    name = candidates[0].rpartition("/")[2]
    fail("there is no {} in {}; set local_hlod's `{}`".format(name, prefix, attribute))

def _local_hlod_impl(ctx):
    prefix = ctx.attr.prefix or _prefix_of(ctx, "hloc") or "/usr"
    for path in ["bin/hloc", "bin/hlod", "bin/hlo-run", "include/hlod"]:
        ctx.symlink(_find(ctx, prefix, [path], "prefix"), path)
    libraries = [folder + "/libhlod.so.1" for folder in _LIBRARY_FOLDERS]
    runtime = _find(ctx, prefix, libraries, "prefix")
    ctx.symlink(runtime, "lib/libhlod.so.1")
    ctx.symlink(runtime.dirname.get_child("hlod"), "lib/hlod")

    cuda = (ctx.attr.cuda_dir or ctx.getenv("HLOD_CUDA_DIR") or ctx.getenv("CUDA_HOME") or
            ctx.getenv("CUDA_PATH") or _prefix_of(ctx, "nvcc") or _prefix_of(ctx, "ptxas") or
            "/usr/local/cuda")
    assembler = _find(ctx, cuda, _ASSEMBLERS, "cuda_dir")
    ctx.symlink(assembler, "cuda/" + assembler.basename)
    ctx.symlink(_find(ctx, cuda, _LIBDEVICES, "cuda_dir"), "cuda/libdevice.10.bc")

    ctx.file("BUILD", _BUILD.format(
        assembler = assembler.basename,
        defs = Label("//:defs.bzl"),
        socket = repr(ctx.attr.socket),
        toolchain_type = Label("//:toolchain_type"),
    ))

local_hlod = repository_rule(
    doc = "A repository with the targets :toolchain, :runtime and :bin/hlo-run.",
    implementation = _local_hlod_impl,
    attrs = {
        "prefix": attr.string(doc = "Where hlod is installed; by default, above the PATH's hloc."),
        "cuda_dir": attr.string(doc = "The CUDA Toolkit; by default, from the environment."),
        "socket": attr.string(doc = "As for hlod_toolchain."),
    },
    environ = ["PATH"],
    local = True,
)
