// Rules for the operations that StableHLO keeps for older front ends: einsums and index selection.
#include <algorithm>
#include <string>

#include <absl/strings/str_split.h>

#include "compiler/formats/stablehlo/translation.h"
#include "compiler/hlo/shape_rules.h"

namespace hlod::formats::stablehlo {
namespace {

// An array with a letter for each dimension.
struct Labelled {
  Instruction* array;
  std::string letters;
};

bool Names(std::string_view letters, char letter) {
  return letters.find(letter) != std::string_view::npos;
}

Dims PositionsIn(std::string_view letters, std::string_view wanted) {
  Dims positions;
  for (const char letter : wanted) positions.push_back(static_cast<int64_t>(letters.find(letter)));
  return positions;
}

// Those of `letters` that are, or are not, in `others`.
std::string Filter(std::string letters, std::string_view others, bool are_in) {
  std::erase_if(letters, [&](char letter) { return Names(others, letter) != are_in; });
  return letters;
}

Labelled SumAllBut(Builder& b, const Labelled& x, std::string_view kept) {
  const Dims summed = PositionsIn(x.letters, Filter(x.letters, kept, false));
  return {summed.empty() ? x.array : b.Sum(x.array, summed), Filter(x.letters, kept, true)};
}

Labelled Contract(Builder& b, Type type, Labelled lhs, Labelled rhs, const std::string& result) {
  lhs = SumAllBut(b, lhs, rhs.letters + result);
  rhs = SumAllBut(b, rhs, lhs.letters + result);
  const std::string shared = Filter(lhs.letters, rhs.letters, true);
  const std::string batch = Filter(shared, result, true);
  const std::string contracted = Filter(shared, result, false);
  const DotDims dims = {PositionsIn(lhs.letters, contracted), PositionsIn(rhs.letters, contracted),
                        PositionsIn(lhs.letters, batch), PositionsIn(rhs.letters, batch)};
  return {b.Dot(type, lhs.array, rhs.array, dims),
          batch + Filter(lhs.letters, shared, false) + Filter(rhs.letters, shared, false)};
}

bool AreDistinctLetters(std::string letters) {
  std::ranges::sort(letters);
  return std::ranges::all_of(letters, IsLetter) &&
         std::ranges::adjacent_find(letters) == letters.end();
}

}  // namespace

StatusOr<Instructions> TranslateEinsum(Translation& op) {
  const size_t count = Mnemonic(op.source.name) == "einsum" ? 2 : 1;
  RETURN_IF_ERROR(op.ExpectArrays(count));
  const std::string config = op.given.String("einsum_config");
  const std::vector<std::string> parts =
      absl::StrSplit(config, absl::ByAnyChar(",>"), absl::AllowEmpty());
  std::vector<Labelled> inputs;
  for (size_t i = 0; i < count && parts.size() == count + 1; ++i) {
    inputs.push_back({op.operands[i], Filter(parts[i], " -", false)});
  }
  const std::string result = Filter(parts.back(), " ", false);
  if (inputs.empty() || !AreDistinctLetters(result) ||
      !std::ranges::all_of(inputs, AreDistinctLetters, &Labelled::letters)) {
    return WithHint(Unimplemented("the einsum {} is not supported", Excerpt(config)),
                    "name each dimension by a letter of its own, and write the result after `->`");
  }
  for (const Labelled& input : inputs) {
    REQUIRE(std::ssize(input.letters) == input.array->shape.rank(), "{} does not label {}",
            Excerpt(input.letters), ToString(input.array->shape));
  }
  const Labelled value = count == 1
                             ? SumAllBut(op.b, inputs[0], result)
                             : Contract(op.b, op.types[0].type, inputs[0], inputs[1], result);
  REQUIRE(value.letters.size() == result.size(), "the result of {} has a letter of its own",
          Excerpt(config));
  return Instructions{op.b.Transpose(value.array, PositionsIn(value.letters, result))};
}

// The indices' dimensions, but for those of the batch, take the place of the one that they select.
StatusOr<Instructions> TranslateIndexSelect(Translation& op) {
  RETURN_IF_ERROR(op.ExpectArrays(2));
  const Shape& array = op.operands[0]->shape;
  const int64_t index_rank = op.operands[1]->shape.rank();
  int64_t d = op.given.Integer("dim");
  int64_t batch = op.given.Integer("batch_dims");
  if (d < 0) d += array.rank();
  if (batch < 0) batch += index_rank;
  REQUIRE(batch >= 0 && batch <= std::min(d, index_rank) && d < array.rank(),
          "`dim` {} and `batch_dims` {} do not suit {}", d, batch, ToString(array));
  Dims sizes = array.dims;
  Dims window;
  for (int64_t i = 0; i < array.rank(); ++i) {
    if (i < batch || i == d) {
      sizes[i] = std::min<int64_t>(sizes[i], 1);
    } else {
      window.push_back(i < d ? i : i - 1 + index_rank - batch);
    }
  }
  op.attributes.SetList(Attr::kWindowDims, std::move(window))
      .SetList(Attr::kCollapsedDims, {d})
      .SetList(Attr::kIndexMap, {d})
      .SetList(Attr::kOperandBatchingDims, Iota(batch))
      .SetList(Attr::kIndicesBatchingDims, Iota(batch))
      .Set(Attr::kIndexVectorDim, index_rank)
      .SetList(Attr::kSliceSizes, std::move(sizes));
  return op.Emit();
}

}  // namespace hlod::formats::stablehlo
