// What the text reader and the proto reader have in common. Whatever can be said in two ways is
// brought to one here, so that both forms of a program have one key.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::formats {

Status NoComputation();
Status UnknownOperation(std::string_view name);
// For what hlod does not know in a format that programs write, and that so has no slips of the pen.
Status NewerThanHlod(std::string_view what);

// Refuses an array whose size in bytes would overflow, and a token with dimensions.
Status CheckSizes(const Shape& array);
Status SetCheckedLayout(Shape& array, Dims minor_to_major);

// Numbers the leaves of a list of shapes, such as a module's parameters. A path is a position in
// that list, followed by tuple indices.
class LeafNumbering {
 public:
  explicit LeafNumbering(std::vector<const Shape*> shapes);

  // The numbers of the leaves at or below a path.
  StatusOr<Dims> Find(int64_t position, std::span<const int64_t> index) const;
  const Dims& PathOf(int64_t leaf) const { return paths_[leaf]; }

 private:
  std::vector<const Shape*> shapes_;
  std::vector<Dims> paths_;
};

LeafNumbering NumberOperandLeaves(const Instruction& instruction);
LeafNumbering NumberParameterLeaves(const Module& module);

// Part of an operand or a parameter, and the part of the result that takes its place.
struct Alias {
  std::optional<Dims> output_index;  // A buffer donor has none.
  int64_t input = 0;
  Dims input_index;
};

Status SetAliases(Instruction& instruction, std::span<const Alias> aliases);
// The module has its parameter and result shapes.
Status SetDonations(Module& module, std::span<const Alias> aliases);

// The values of kTotalOrder. In the weak order the zeros are equal, and so are all NaNs, which come
// last. It lasts only until Respell.
enum class Order : uint8_t { kPartial, kTotal, kWeak };

// FLOAT, TOTALORDER, WEAKORDER, SIGNED or UNSIGNED.
Status SetComparisonType(Instruction& compare, std::string_view name);
// PARTIAL, TOTAL or WEAK: what newer versions of XLA write instead.
Status SetComparisonOrder(Instruction& compare, std::string_view name);

// The error that `result_accuracy` allows: the largest of the three.
struct Tolerance {
  double atol = 0;
  double rtol = 0;
  int64_t ulps = 0;
};
// Asks for the highest accuracy, and refuses a tolerance that even this may exceed.
Status SetTolerance(Instruction& function, const Tolerance& tolerance);

// Products with sparse or block-scaled operands, which JAX does not make.
Status UnsupportedProduct();
Status SetChannelId(Attributes& attributes, int64_t id);

// The tables through which metadata names a place in the user's source.
struct FrameTables {
  struct FileLocation {
    int64_t file_name_id = 0;
    int64_t line = 0;
  };
  absl::flat_hash_map<int64_t, std::string> file_names;
  absl::flat_hash_map<int64_t, FileLocation> file_locations;
  absl::flat_hash_map<int64_t, int64_t> frame_locations;

  // Dumps hold ids that lead nowhere; those leave `provenance` as it is.
  void Resolve(int64_t frame_id, Provenance& provenance) const;
};

// Drops attributes that only spell out a default, and adds those that depend on the operands.
void Normalize(Instruction& instruction);

// Unlike Computation::Add, this does not trust a parameter's number: FinishComputation checks it.
Instruction* Append(Computation& computation, std::unique_ptr<Instruction> instruction);

// Lists the parameters of a computation that has its root, and adds it to the module.
StatusOr<Computation*> FinishComputation(Module& module, std::unique_ptr<Computation> computation);

// Gives a module that states no signature that of its entry computation.
void TakeSignatureFromEntry(Module& module);

}  // namespace hlod::formats
