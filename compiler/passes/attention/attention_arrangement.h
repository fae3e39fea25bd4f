// Where the elements of an array lie in attention's own coordinates. Following that through views
// is what makes every spelling of the same products look alike.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/hlo/builder.h"

namespace hlod::passes {

enum class Role : uint8_t { kBatch, kSplit, kQuery, kKey, kFeature };

// A step of this digit is `stride` steps along the coordinate `role`.
struct Digit {
  Role role;
  int64_t size;
  int64_t stride = 1;

  bool operator==(const Digit&) const = default;
};

// The digits of an element's row-major number, most significant first. None has size 1 and no two
// could be joined, so equal arrangements compare equal. A reshape changes nothing.
using Arrangement = std::vector<Digit>;

Arrangement Arranged(const std::vector<Arrangement>& parts);
// The digits of each dimension. Nullopt if a dimension ends in the middle of one.
std::optional<std::vector<Arrangement>> ByDimension(const Arrangement& digits, const Dims& dims);
bool HasOnly(const Arrangement& digits, Role role);
bool Lacks(const Arrangement& digits, Role role);
std::vector<Digit> Without(std::vector<Digit> digits, Role role);

// The arrangement of a reshape, a transpose or an elementwise operation, given its operand's.
std::optional<Arrangement> ArrangementOfUser(const Instruction& user, const Arrangement& operand);
// Whether ArrangementOfUser knows the instruction.
bool KeepsElements(const Instruction& instruction);

struct Placed {
  Instruction* value = nullptr;
  Arrangement digits;

  Placed Operand(int number) const { return {value->operands[number], digits}; }
  bool operator==(const Placed&) const = default;
};

// The value behind reshapes, transposes and broadcasts, as far as their digits can be followed.
Placed SkipViews(Placed placed);
// Also skips conversions between floats.
Placed SkipViewsAndConverts(Placed placed);

// A frame lists whole coordinates, one for each dimension of an array.
using Frame = std::vector<Digit>;

// Views of the value with the frame's dimensions, repeating it along the digits that it lacks.
Instruction* IntoFrame(Builder& b, const Placed& placed, const Frame& frame);
// The reverse: views of `framed` with this arrangement, and a dimension for each digit.
Instruction* OutOfFrame(Builder& b, Instruction* framed, const Frame& frame,
                        const Arrangement& digits);
// Sums `framed` over these digits. It has them and the `kept` ones, in the frame's order, and so
// does the result have the kept ones.
Instruction* SumInFrame(Builder& b, Instruction* framed, const Frame& frame,
                        const std::vector<Digit>& summed, const Arrangement& kept);
Arrangement InFrameOrder(const Arrangement& digits, const Frame& frame);
// How far a step of the digit moves in an array that has the frame's dimensions.
int64_t StrideInFrame(const Digit& digit, const Frame& frame);
Dims Sizes(const std::vector<Digit>& digits);

}  // namespace hlod::passes
