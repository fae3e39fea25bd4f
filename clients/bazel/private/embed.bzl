"""hlo_cc_library: artifacts inside a C++ library, each behind a class that `hloc embed` writes."""

load(":compile.bzl", "hlo_library")
load(":toolchain.bzl", "TOOLCHAIN")

def _words(text):
    return "".join([c if c.isalnum() else " " for c in text.elems()]).split(" ")

def _class_name(stem):
    """layer_norm gives LayerNorm, and 2d-conv gives Module2dConv, as with CMake."""
    name = "".join([word[:1].upper() + word[1:] for word in _words(stem)])
    is_member = name == "RunInto" or (name[:3] in ["Arg", "Out"] and name[3:].isdigit())
    return name if name[:1].isalpha() and not is_member else "Module" + name

def _namespace(name):
    return ("_" if name[0].isdigit() else "") + "_".join(_words(name))

def _embed_impl(ctx):
    headers = []
    sources = []
    classes = {}
    for artifact in ctx.files.artifacts:
        stem = artifact.basename.removesuffix(".hlox")
        name = "{}::{}".format(ctx.attr.namespace, _class_name(stem))
        if classes.setdefault(name, stem) != stem:
            fail("the modules {} and {} would both give {}".format(classes[name], stem, name))
        header = ctx.actions.declare_file("{}/{}.h".format(ctx.attr.folder, stem))
        source = ctx.actions.declare_file("{}/{}.cc".format(ctx.attr.folder, stem))
        base = header.path.removesuffix(".h")
        ctx.actions.run(
            mnemonic = "HloEmbed",
            progress_message = "Embedding %{input}",
            executable = ctx.toolchains[TOOLCHAIN].hloc,
            arguments = ["embed", artifact.path, "--name", name, "--output", base],
            inputs = [artifact],
            outputs = [header, source],
            tools = ctx.toolchains[TOOLCHAIN].libraries,
            toolchain = TOOLCHAIN,
        )
        headers.append(header)
        sources.append(source)
    return [DefaultInfo(files = depset(sources)), OutputGroupInfo(headers = depset(headers))]

_embed = rule(
    implementation = _embed_impl,
    attrs = {"artifacts": attr.label(), "folder": attr.string(), "namespace": attr.string()},
    toolchains = [TOOLCHAIN],
)

def hlo_cc_library(name, srcs, targets, options = [], namespace = None, **common):
    """A cc_library that holds each module. layer_norm.hlo gives the header NAME/layer_norm.h.

    Args:
      name: The library. NAME_artifacts is the hlo_library within it.
      srcs: As for hlo_library.
      targets: As for hlo_library.
      options: As for hlo_library.
      namespace: Of the classes; by default, the name.
      **common: Attributes that all rules have, such as `visibility` and `tags`.
    """
    artifacts = name + "_artifacts"
    hlo_library(name = artifacts, srcs = srcs, targets = targets, options = options, **common)
    private = common | {"visibility": ["//visibility:private"]}
    _embed(
        name = name + "_sources",
        artifacts = artifacts,
        folder = name,
        namespace = namespace or _namespace(name),
        **private
    )
    native.filegroup(
        name = name + "_headers",
        srcs = [name + "_sources"],
        output_group = "headers",
        **private
    )
    native.cc_library(
        name = name,
        srcs = [name + "_sources"],
        hdrs = [name + "_headers"],
        # The sources have the assembler include them.
        additional_compiler_inputs = [artifacts],
        copts = ["-std=c++17"],
        deps = [Label("//:runtime")],
        **common
    )
