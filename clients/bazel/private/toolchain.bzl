"""The programs and the parts of the CUDA Toolkit that a compile depends on."""

TOOLCHAIN = Label("//:toolchain_type")

def _link(ctx, file, path):
    link = ctx.actions.declare_file(ctx.label.name + "/" + path)
    ctx.actions.symlink(output = link, target_file = file)
    return link

def _hermetic_compiler(ctx):
    """A private daemon, with a toolkit folder that holds the two declared files and no other."""
    assembler = ctx.file.assembler
    if assembler.basename not in ["ptxas", "libnvJitLink.so.12", "libnvJitLink.so.13"]:
        fail("`assembler` must be ptxas, libnvJitLink.so.12 or libnvJitLink.so.13")
    folder = "bin/" if assembler.basename == "ptxas" else "lib/"
    assembler = _link(ctx, assembler, folder + assembler.basename)
    libdevice = _link(ctx, ctx.file.libdevice, "nvvm/libdevice/libdevice.10.bc")
    return struct(
        flags = ["--no-daemon"],
        tools = [ctx.file.hlod, assembler, libdevice],
        env = {"HLOD_CUDA_DIR": assembler.dirname.rpartition("/")[0], "HLOD_CONFIG": "/dev/null"},
        requirements = {},
    )

def _shared_compiler(ctx):
    """That daemon has a toolkit of its own, so its results must stay on this machine."""
    return struct(
        flags = ["--socket", ctx.attr.socket],
        tools = [ctx.file.hlod],
        env = {},
        requirements = {"no-remote": "1", "no-sandbox": "1"},
    )

def _hlod_toolchain_impl(ctx):
    if ctx.file.hlod.path != ctx.file.hloc.dirname + "/hlod":
        fail("`hlod` must lie beside `hloc`, where that looks for it")
    return [platform_common.ToolchainInfo(
        hloc = ctx.file.hloc,
        libraries = ctx.files.libraries,
        compiler = _shared_compiler(ctx) if ctx.attr.socket else _hermetic_compiler(ctx),
        runtime = ctx.attr.runtime,
    )]

def _tool(doc):
    return attr.label(doc = doc, mandatory = True, allow_single_file = True, cfg = "exec")

hlod_toolchain = rule(
    doc = "A toolchain of the type @rules_hlod//:toolchain_type.",
    implementation = _hlod_toolchain_impl,
    attrs = {
        "hloc": _tool("The client."),
        "hlod": _tool("The daemon, in the same folder."),
        "assembler": _tool("libnvJitLink.so.13, libnvJitLink.so.12 or ptxas."),
        "libdevice": _tool("libdevice.10.bc."),
        "libraries": attr.label_list(
            doc = "The files of lib/hlod, which the programs may load.",
            allow_files = True,
            cfg = "exec",
        ),
        "runtime": attr.label(doc = "libhlod, for hlo_cc_library.", providers = [CcInfo]),
        "socket": attr.string(doc = "Compile through this daemon and its cache: not hermetic."),
    },
)

def _current_runtime_impl(ctx):
    runtime = ctx.toolchains[TOOLCHAIN].runtime
    if not runtime:
        fail("hlo_cc_library needs an hlod_toolchain that has a `runtime`")
    return [runtime[CcInfo], DefaultInfo(runfiles = runtime[DefaultInfo].default_runfiles)]

current_runtime = rule(implementation = _current_runtime_impl, toolchains = [TOOLCHAIN])
