// Picks the reader by content, then respells and verifies what it gives.
#include "compiler/formats/read.h"

#include <algorithm>

#include "compiler/formats/proto/proto_reader.h"
#include "compiler/formats/respell.h"
#include "compiler/formats/stablehlo/reader.h"
#include "compiler/formats/text/text_reader.h"
#include "compiler/hlo/verifier.h"

namespace hlod::formats {
namespace {

StatusOr<Module> Parse(const Source& source, const ReadLimits& limits) {
  if (IsMlir(source.contents)) return ParseStableHlo(source.contents, limits);
  if (!source.is_text) return ParseBinaryProto(source.contents, limits, source.input);
  if (IsTextProto(source.contents)) return ParseTextProto(source.contents, limits);
  return ParseHloText(source.contents, limits);
}

// Those who walk a module recurse into what an instruction calls.
Status CheckCallDepth(const Module& module, int64_t max_nesting) {
  Dims depths(module.computations.size(), 0);
  for (const auto& computation : module.computations) {
    int64_t& depth = depths[computation->id];
    for (const auto& instruction : computation->instructions) {
      for (const Computation* callee : instruction->called) {
        depth = std::max(depth, depths[callee->id] + 1);
        if (depth > max_nesting) return ErrorAt(*instruction, NestedTooDeeply(max_nesting));
      }
    }
  }
  return OkStatus();
}

}  // namespace

StatusOr<ReadResult> ReadModule(const Source& source, const ReadLimits& limits) {
  if (std::ssize(source.contents) > limits.max_module_bytes) {
    return ModuleTooLarge(limits.max_module_bytes);
  }
  ReadResult result;
  ASSIGN_OR_RETURN(result.module, Parse(source, limits));
  RETURN_IF_ERROR(Respell(result.module));
  RETURN_IF_ERROR(CheckCallDepth(result.module, limits.max_nesting));
  RETURN_IF_ERROR(Verify(result.module));
  if (Status elided = RefuseElidedConstants(result.module); !elided.ok()) {
    result.warnings.push_back(std::move(elided));
  }
  return result;
}

Status RefuseElidedConstants(const Module& module) {
  const Instruction* first = nullptr;
  int64_t count = 0;
  for (const auto& computation : module.computations) {
    for (const auto& instruction : computation->instructions) {
      if (instruction->opcode != Opcode::kConstant || instruction->literal != nullptr) continue;
      if (count++ == 0) first = instruction.get();
    }
  }
  if (first == nullptr) return OkStatus();
  const std::string others = count == 1 ? "" : fmt::format(", like that of {} more", count - 1);
  return WithHint(
      ErrorAt(*first, InvalidArgument("the constant's data was elided as `{{...}}`{}", others)),
      "dump with XLA_FLAGS=--xla_dump_large_constants=true to keep the data, or take the module "
      "from JAX's `lower(...).as_text(\"hlo\")`");
}

}  // namespace hlod::formats
