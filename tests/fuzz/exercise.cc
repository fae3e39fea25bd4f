// Takes a fuzzer's input as far as it will go, and checks what each stage promises.
#include "tests/fuzz/exercise.h"

#include <cstdio>
#include <cstdlib>
#include <optional>

#include "compiler/eval/constant_service.h"
#include "compiler/formats/common/assemble.h"
#include "compiler/formats/literal_json.h"
#include "compiler/formats/read.h"
#include "compiler/formats/text/printer.h"
#include "compiler/hlo/canonical.h"
#include "compiler/hlo/verifier.h"

namespace hlod {
namespace {

constexpr formats::ReadLimits kReadLimits = {.max_module_bytes = 1 << 20, .max_nesting = 100};
constexpr eval::EvalLimits kEvalLimits = {.bytes = 1 << 20, .seconds = 2, .work = 50'000};
constexpr int64_t kMaxInputElements = 10'000;

void CheckRoundTrip(const Module& module, const Digest& fingerprint) {
  const std::string text = formats::PrintModule(module, {.metadata = true});
  StatusOr<formats::ReadResult> again = formats::ReadModule({.contents = text});
  RequireOk(again.status(), "a printed module reads back");
  again->module.has_program_shape = module.has_program_shape;  // Text always has one.
  Require(Fingerprint(Canonicalize(again->module)) == fingerprint,
          "a printed module keeps its fingerprint");
}

// Made of the module's own bytes, so that indices and sizes take all kinds of values.
std::optional<std::vector<Literal>> MakeInputs(const Module& module, std::string_view bytes) {
  std::vector<Literal> inputs;
  int64_t elements = 0;
  size_t next = 0;
  const Shape parameters = Shape::Tuple(module.parameter_shapes);
  for (const Shape* leaf : Leaves(parameters)) {
    if (Contains(leaf->dims, kUnbounded)) return std::nullopt;
    elements += leaf->element_count();
    if (elements > kMaxInputElements) return std::nullopt;
    Literal& input = inputs.emplace_back(Literal::Uninitialized(leaf->type, leaf->dims));
    for (char& byte : input.mutable_bytes()) {
      byte = static_cast<char>(bytes[next++ % bytes.size()] * 37);
    }
    ClearUnusedBits(input);
  }
  return inputs;
}

}  // namespace

void Require(bool holds, std::string_view promise) {
  if (holds) return;
  fmt::print(stderr, "broken promise: {}\n", promise);
  std::abort();
}

void RequireOk(const Status& status, std::string_view promise) {
  Require(status.ok(), fmt::format("{}: {}", promise, Message(status)));
}

void RequireNotInternal(const Status& status) {
  if (status.code() == StatusCode::kInternal) RequireOk(status, "no input is our own fault");
}

void ExerciseModule(std::string_view bytes) {
  const StatusOr<formats::Source> source = formats::DecodeSource("fuzz", bytes, kReadLimits);
  if (!source.ok()) return RequireNotInternal(source.status());
  StatusOr<formats::ReadResult> read = formats::ReadModule(*source, kReadLimits);
  if (!read.ok()) {
    Require(!source->Render(read.status()).empty(), "an error can be shown");
    return RequireNotInternal(read.status());
  }

  Module canonical = Canonicalize(read->module);
  RequireOk(Verify(canonical), "the canonical form is valid");
  CheckRoundTrip(read->module, Fingerprint(canonical));

  eval::ConstantRequest request = {.inputs = MakeInputs(canonical, bytes), .limits = kEvalLimits};
  const StatusOr<eval::ConstantResult> result =
      eval::ComputeConstant(std::move(canonical), std::move(request));
  if (!result.ok()) return RequireNotInternal(result.status());
  Require(Compatible(result->value.shape(), result->shape), "a result has the shape it states");
  Require(!formats::LiteralToJson(result->value, result->shape).empty(), "a result can be written");
}

}  // namespace hlod
