// A .npy file is read against the shape that a program expects, so each input is offered as every
// type, at the rank that its header seems to state. What is accepted is written back and evaluated.
#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "compiler/eval/evaluator.h"
#include "compiler/formats/npy.h"
#include "compiler/formats/text/text_reader.h"
#include "compiler/hlo/verifier.h"
#include "tests/fuzz/exercise.h"

namespace hlod {
namespace {

constexpr int64_t kMaxRank = 6;
constexpr int64_t kBound = 500;

int64_t ApparentRank(std::string_view bytes) {
  const size_t open = std::min(bytes.find('('), bytes.size());
  const std::string_view dims = bytes.substr(open, bytes.find(')', open) - open);
  if (dims.size() <= 1) return 0;
  return std::min<int64_t>(std::ranges::count(dims, ',') + !dims.ends_with(','), kMaxRank);
}

void ExerciseArray(const Literal& array) {
  const StatusOr<Literal> again = formats::ReadNpy(formats::WriteNpy(array), array.shape());
  Require(again.ok() && *again == array, "a written array reads back");

  const StatusOr<Module> module = formats::ParseHloText(
      fmt::format("c128[{}] convert({} x)", Join(array.dims()), ToString(array.shape())));
  Require(module.ok() && Verify(*module).ok(), "any array converts to c128");
  RequireOk(eval::Evaluate(*module, {array}).status(), "any array can be evaluated");
}

void ExerciseNpy(std::string_view bytes) {
  const int64_t rank = ApparentRank(bytes);
  Shape expected = {.dims = Dims(rank, kBound), .dynamic_dims = Iota(rank)};
  for (int number = 0; number <= static_cast<int>(Type::kF6E2M3FN); ++number) {
    expected.type = TypeFromNumber(number).value_or(Type::kToken);
    const StatusOr<Literal> array = formats::ReadNpy(bytes, expected);
    RequireNotInternal(array.status());
    if (array.ok()) ExerciseArray(*array);
  }
}

}  // namespace
}  // namespace hlod

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  hlod::ExerciseNpy({reinterpret_cast<const char*>(data), size});
  return 0;
}
