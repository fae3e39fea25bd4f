// Tells MLIR from other input, then parses and translates it.
#include "compiler/formats/stablehlo/reader.h"

#include "compiler/formats/stablehlo/parser.h"
#include "compiler/formats/stablehlo/translator.h"

namespace hlod::formats {
namespace {

constexpr std::string_view kBytecodeMagic = "ML\xEFR";

// A FlatBuffer, which starts with the small offset of its root, around bytecode.
bool IsExport(std::string_view contents) {
  return contents.size() > 4 && contents[0] % 4 == 0 && contents[2] == 0 && contents[3] == 0 &&
         contents.find(kBytecodeMagic) != std::string_view::npos;
}

Status NotText(std::string_view what, std::string_view conversion) {
  return WithHint(Unimplemented("this is {}, and hlod reads StableHLO as text", what),
                  fmt::format("`python -m hlod compile` takes it as it is. To get the text, run in "
                              "Python: {}",
                              conversion));
}

}  // namespace

bool IsMlir(std::string_view contents) {
  if (contents.starts_with(kBytecodeMagic) || IsExport(contents)) return true;
  Scanner in(contents, /*max_nesting=*/0);
  const auto at_declaration = [&] {
    return in.AcceptWord("func.func") || in.AcceptWord("sdy.mesh") || in.Accept("\"func.func\"") ||
           in.Accept("\"builtin.module\"");
  };
  // An alias: `#loc1 = loc(...)`. In a text proto, `#` starts a comment.
  if (in.Accept('#') || in.Accept('!')) {
    return IsNameCharacter(in.PeekTouching()) && !in.Word().empty() && in.Accept('=') &&
           (in.Accept("loc(") || in.Accept('#') ||
            (!in.Word().empty() && in.PeekTouching() == '<'));
  }
  if (!in.AcceptWord("module") && !in.AcceptWord("builtin.module")) return at_declaration();
  // In HLO text, a computation can be named `module`.
  if (in.Peek() == '@' || in.AcceptWord("attributes")) return true;
  return in.Accept('{') && (in.Peek() == '}' || at_declaration());
}

StatusOr<Module> ParseStableHlo(std::string_view contents, const ReadLimits& limits) {
  if (contents.starts_with(kBytecodeMagic)) {
    return NotText("MLIR bytecode",
                   "import jax.extend, jax.interpreters.mlir; "
                   "print(jax.extend.mlir.deserialize_portable_artifact(open(PATH, 'rb').read(), "
                   "context=jax.interpreters.mlir.make_ir_context()))");
  }
  if (IsExport(contents)) {
    return NotText(
        "a serialised jax.export",
        "import jax; "
        "print(jax.export.deserialize(bytearray(open(PATH, 'rb').read())).mlir_module())");
  }
  Scanner in(contents, limits.max_nesting);
  ExpansionBudget budget(limits);
  stablehlo::Syntax syntax = stablehlo::Parse(in, budget);
  RETURN_IF_ERROR(in.status());
  const stablehlo::Text text = {in, syntax.resources, budget};
  StatusOr<Module> module = stablehlo::Translator(syntax, text).Run();
  // What was made of a value that could not be read may have failed too.
  RETURN_IF_ERROR(in.status());
  return module;
}

}  // namespace hlod::formats
