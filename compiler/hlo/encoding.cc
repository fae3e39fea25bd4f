// Writes instructions as varints and strings with their lengths.
#include "compiler/hlo/encoding.h"

#include <string_view>
#include <variant>

#include "support/digest.h"
#include "support/varint.h"

namespace hlod {
namespace {

// Numbers take seven bits a byte, and whatever varies in length starts with that length.
class Encoder {
 public:
  explicit Encoder(std::string& out) : out_(out) {}

  template <typename... Fields>
  void All(const Fields&... fields) {
    (Put(fields), ...);
  }

 private:
  void Put(int64_t number) { AppendVarint(number, out_); }

  void Put(std::string_view bytes) {
    Put(std::ssize(bytes));
    out_ += bytes;
  }

  template <typename T>
  void Put(const std::vector<T>& list) {
    Put(std::ssize(list));
    for (const T& item : list) Put(item);
  }

  void Put(const Instruction* instruction) { Put(instruction->id); }
  void Put(const Computation* computation) { Put(computation->id); }
  void Put(const Donation& donation) { All(donation.parameter_leaf, donation.result_leaf); }

  void Put(const Shape& shape) {
    All(static_cast<int64_t>(shape.type), shape.dims, shape.dynamic_dims, shape.layout,
        shape.layout_properties, shape.elements);
  }

  void Put(const Attributes::Entry& entry) {
    All(static_cast<int64_t>(entry.first), entry.second.index());
    std::visit([this](const auto& value) { this->Put(value); }, entry.second);
  }

  void Put(const Literal& literal) {
    constexpr size_t kLargestInline = 256;
    Put(literal.shape());
    for (const Literal* leaf : Leaves(literal)) {
      const std::string_view bytes = leaf->bytes();
      Put(bytes.size() <= kLargestInline ? bytes : Digest::Of(bytes).view());
    }
  }

  std::string& out_;
};

}  // namespace

void Encode(const Instruction& instruction, std::string& out) {
  Encoder encoder(out);
  encoder.All(static_cast<int64_t>(instruction.opcode), instruction.shape, instruction.operands,
              instruction.called, instruction.attributes.entries(), instruction.literal != nullptr);
  if (instruction.literal) encoder.All(*instruction.literal);
}

void Encode(const Computation& computation, std::string& out) {
  Encoder(out).All(std::ssize(computation.instructions), computation.root);
  for (const auto& instruction : computation.instructions) Encode(*instruction, out);
}

void EncodeSignature(const Module& module, std::string& out) {
  Encoder(out).All(module.entry, module.parameter_shapes, module.result_shape, module.donations,
                   module.replica_count, module.num_partitions, module.has_program_shape);
}

}  // namespace hlod
