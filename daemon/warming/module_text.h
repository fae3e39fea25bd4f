// Writes a small module as HLO text, since the daemon's own process builds no modules.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace hlod {

class ModuleText {
 public:
  using Extents = std::vector<int64_t>;

  struct Value {
    std::string name;
    std::string_view type;
    Extents extents;
  };

  Value Parameter(std::string_view type, const Extents& extents = {});
  // An array that is full of one number.
  Value Constant(std::string_view type, std::string_view number, const Extents& extents = {});
  // `call` is all that follows the shape, such as `iota(), iota_dimension=0`.
  Value Add(std::string_view type, const Extents& extents, std::string_view call);

  // An opcode or a direction of comparison, such as `add` or `LT`.
  Value Map(std::string_view operation, const std::vector<Value>& operands);
  Value Convert(const Value& value, std::string_view type);
  // The value's dimensions become those in `along`.
  Value Broadcast(const Value& value, const Extents& extents, const Extents& along = {});
  Value Reduce(std::string_view opcode, const Value& value, std::string_view initial,
               const Extents& along);

  // Its result is the last value.
  std::string Finish() const;

 private:
  std::string computations_;
  std::string entry_;
  int values_ = 0;
  int parameters_ = 0;
};

}  // namespace hlod
