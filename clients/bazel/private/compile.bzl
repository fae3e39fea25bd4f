"""hlo_library: one action and one artifact for each module."""

load(":toolchain.bzl", "TOOLCHAIN")

_WORKER = {
    "requires-worker-protocol": "json",
    "supports-multiplex-sandboxing": "1",
    "supports-multiplex-workers": "1",
    "supports-worker-cancellation": "1",
    "supports-workers": "1",
}

def _stem(module):
    name = module.basename.removesuffix(".gz").removesuffix(".zst")
    return name.rpartition(".")[0] or name

def _compile(ctx, module, artifact):
    toolchain = ctx.toolchains[TOOLCHAIN]
    request = ctx.actions.args()
    request.add("compile", module)
    request.add_joined("--target", ctx.attr.targets, join_with = ",")
    request.add_all(ctx.attr.options)
    request.add("--output", artifact)
    request.use_param_file("@%s", use_always = True)
    request.set_param_file_format("multiline")
    ctx.actions.run(
        mnemonic = "HloCompile",
        progress_message = "Compiling %{input} for " + ", ".join(ctx.attr.targets),
        executable = toolchain.hloc,
        # A worker starts with the flags, and is sent the lines of the file.
        arguments = toolchain.compiler.flags + [request],
        inputs = [module],
        outputs = [artifact],
        tools = toolchain.compiler.tools + toolchain.libraries,
        env = toolchain.compiler.env,
        execution_requirements = _WORKER | toolchain.compiler.requirements,
        toolchain = TOOLCHAIN,
    )

def _hlo_library_impl(ctx):
    modules = {}
    artifacts = []
    for module in ctx.files.srcs:
        path = "{}/{}.hlox".format(ctx.label.name, _stem(module))
        if modules.setdefault(path, module) != module:
            fail("{} and {} would both give {}".format(modules[path].path, module.path, path))
        artifacts.append(ctx.actions.declare_file(path))
        _compile(ctx, module, artifacts[-1])
    return [DefaultInfo(files = depset(artifacts), runfiles = ctx.runfiles(artifacts))]

hlo_library = rule(
    doc = "Compiles each module STEM.hlo to NAME/STEM.hlox.",
    implementation = _hlo_library_impl,
    attrs = {
        "srcs": attr.label_list(
            doc = "HLO text, protos or StableHLO text.",
            mandatory = True,
            allow_empty = False,
            allow_files = True,
        ),
        # With no target, the result would depend on the GPU of the machine that builds it.
        "targets": attr.string_list(
            doc = "The GPUs that each artifact serves, such as sm_80 and sm_90.",
            mandatory = True,
            allow_empty = False,
        ),
        "options": attr.string_list(doc = "Other flags of `hloc compile`."),
    },
    toolchains = [TOOLCHAIN],
)
