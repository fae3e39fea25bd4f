// Walks a plan's signature, buffers and steps.
#include "gpu/artifact/validate.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "compiler/hlo/shape.h"
#include "compiler/launch/calls.h"
#include "compiler/launch/library_support.h"
#include "compiler/launch/signature.h"

namespace hlod {
namespace {

using launch::Buffer;
using launch::Collective;
using launch::Step;
using BufferList = google::protobuf::RepeatedField<uint32_t>;

constexpr uint64_t kMaxBytes = uint64_t{1} << 62;
constexpr uint32_t kMaxReplicas = 1 << 16;

Status CheckArray(const launch::Array& array) {
  const std::optional<Type> type = TypeFromNumber(array.type());
  if (!type || BitWidth(*type) == 0) return DataLoss("{} is not an element type", array.type());
  uint64_t bytes = ByteWidth(*type);
  for (const int64_t dim : array.dims()) {
    if (dim < 0 || static_cast<uint64_t>(dim) > kMaxBytes / bytes) {
      return DataLoss("an array has a dimension of {}", dim);
    }
    bytes *= std::max<int64_t>(dim, 1);
  }
  const Dims layout(array.minor_to_major().begin(), array.minor_to_major().end());
  if (!layout.empty() && !IsPermutation(layout, array.dims_size())) {
    return DataLoss("{{{}}} is not a layout of rank {}", Join(layout), array.dims_size());
  }
  return OkStatus();
}

Status CheckLeaves(const PlanLeaves& leaves) {
  for (const launch::Leaf& leaf : leaves) {
    RETURN_IF_ERROR(CheckArray(leaf.array()));
    if (leaf.slot() >= 2 * leaves.size()) return DataLoss("there is no slot {}", leaf.slot());
    for (const int64_t dim : leaf.dynamic_dims()) {
      if (dim < 0 || dim >= leaf.array().dims_size()) {
        return DataLoss("dynamic dimension {} is out of range", dim);
      }
    }
  }
  return OkStatus();
}

Status CheckTokens(const google::protobuf::RepeatedField<uint32_t>& positions, int arrays) {
  const bool ascends =
      std::ranges::adjacent_find(positions, std::greater_equal()) == positions.end();
  if (positions.empty() || (ascends && *positions.rbegin() < arrays + positions.size()))
    return OkStatus();
  return DataLoss("a token is out of place");
}

class Validator {
 public:
  explicit Validator(const launch::Plan& plan) : plan_(plan) {}

  Status Check() {
    RETURN_IF_ERROR(CheckSignature());
    if (plan_.config().replicas() > kMaxReplicas) {
      return DataLoss("it has {} replicas", plan_.config().replicas());
    }
    for (int i = 0; i < plan_.buffers_size(); ++i) {
      const Buffer& buffer = plan_.buffers(i);
      const uint64_t size = SpaceBytes(buffer);
      if (buffer.bytes() != 0 &&
          (size > kMaxBytes || buffer.offset() > size || buffer.bytes() > size - buffer.offset())) {
        return DataLoss("buffer {} lies outside its {} space", i,
                        Buffer::Space_Name(buffer.space()));
      }
    }
    for (const launch::Kernel& kernel : plan_.kernels()) {
      RETURN_IF_ERROR(CheckShape(kernel));
      if (!kernel.has_portable()) continue;
      RETURN_IF_ERROR(CheckShape(kernel.portable()));
      if (kernel.portable().tensor_maps_size() != 0)
        return DataLoss("a portable kernel has tensor maps");
    }
    return CheckSequence(plan_.steps());
  }

 private:
  static Status CheckShape(const launch::Kernel& kernel) {
    if (kernel.blocks() != 0 && kernel.threads() != 0 && kernel.threads() <= 1024)
      return OkStatus();
    return DataLoss("a kernel has {} blocks of {} threads", kernel.blocks(), kernel.threads());
  }

  // The driver judges the rest.
  Status CheckTensorMaps(const Step& step) const {
    for (const launch::TensorMap& map : plan_.kernels(step.kernel()).tensor_maps()) {
      if (map.input() >= step.inputs_size() || map.offset() >= Bytes(step.inputs(map.input())) ||
          map.box_size() != map.extents_size() || map.strides_size() + 1 != map.extents_size() ||
          (map.element_bytes() != 2 && map.element_bytes() != 4)) {
        return DataLoss("a tensor map of kernel {} does not fit its input", step.kernel());
      }
    }
    return OkStatus();
  }

  Status CheckSignature() {
    RETURN_IF_ERROR(CheckLeaves(plan_.parameters()));
    RETURN_IF_ERROR(CheckLeaves(plan_.results()));
    RETURN_IF_ERROR(CheckTokens(plan_.parameter_tokens(), plan_.parameters_size()));
    RETURN_IF_ERROR(CheckTokens(plan_.result_tokens(), plan_.results_size()));
    if (std::ranges::any_of(plan_.parameters(), &launch::Leaf::has_donor_slot)) {
      return DataLoss("a parameter has a donor");
    }
    parameter_bytes_ = SlotBytes(plan_.parameters());
    result_bytes_ = SlotBytes(plan_.results());
    for (const launch::Leaf& leaf : plan_.results()) {
      if (leaf.has_donor_slot() &&
          (leaf.donor_slot() >= parameter_bytes_.size() ||
           parameter_bytes_[leaf.donor_slot()] < BufferBytes(ShapeOf(leaf)))) {
        return DataLoss("parameter slot {} cannot hold a result", leaf.donor_slot());
      }
    }
    return OkStatus();
  }

  uint64_t SpaceBytes(const Buffer& buffer) const {
    const auto slot = [&](const std::vector<uint64_t>& bytes) {
      return buffer.slot() < bytes.size() ? bytes[buffer.slot()] : 0;
    };
    switch (buffer.space()) {
      case Buffer::TEMP:
        return plan_.temp_bytes();
      case Buffer::PARAMETER:
        return slot(parameter_bytes_);
      case Buffer::RESULT:
        return slot(result_bytes_);
      case Buffer::CONSTANT:
        return plan_.constant_bytes();
      case Buffer::STATE:
        return plan_.state_bytes();
      default:
        return 0;
    }
  }

  // ParseMessage limits how deeply a plan can nest.
  Status CheckSequence(const launch::Sequence& sequence) const {
    for (const Step& step : sequence.steps()) {
      for (const BufferList* list : {&step.inputs(), &step.outputs()}) {
        for (const uint32_t buffer : *list) {
          if (buffer >= plan_.buffers_size()) return DataLoss("there is no buffer {}", buffer);
        }
      }
      RETURN_IF_ERROR(CheckAction(step));
    }
    return OkStatus();
  }

  Status CheckAction(const Step& step) const {
    switch (step.action_case()) {
      case Step::kKernel:
        if (step.kernel() < plan_.kernels_size()) return CheckTensorMaps(step);
        return DataLoss("there is no kernel {}", step.kernel());
      case Step::kCopy:
        if (IsUnary(step) && Bytes(step.inputs(0)) == Bytes(step.outputs(0))) return OkStatus();
        return DataLoss("a copy needs one input and one output of the same size");
      case Step::kLibrary:
        return CheckLibraryCall(step);
      case Step::kLoop:
        if (!step.loop().has_trip_count()) {
          RETURN_IF_ERROR(CheckSizes(step.inputs(), {1}, "a loop's predicate"));
        }
        RETURN_IF_ERROR(CheckSequence(step.loop().condition()));
        return CheckSequence(step.loop().body());
      case Step::kBranch:
        return CheckBranch(step);
      case Step::kCollective:
        return CheckCollective(step);
      case Step::kInfeed:
        return CheckFeed(step.infeed(), step.outputs());
      case Step::kOutfeed:
        return CheckFeed(step.outfeed(), step.inputs());
      case Step::kReplicaId:
        return CheckSizes(step.outputs(), {4}, "replica-id");
      case Step::kCall:
        return CheckCall(step);
      case Step::ACTION_NOT_SET:
        break;
    }
    return DataLoss("a step has no action that this version knows");
  }

  Status CheckLibraryCall(const Step& step) const {
    const std::string name = LibraryCallName(step.library());
    if (!LibrarySupports(step.library(), static_cast<int>(plan_.sm()))) {
      return DataLoss("a step of {} is outside the table of supported calls", name);
    }
    const LibraryBufferSizes sizes = BufferSizes(step.library());
    RETURN_IF_ERROR(CheckSizes(step.inputs(), sizes.inputs, name));
    RETURN_IF_ERROR(CheckSizes(step.outputs(), sizes.outputs, name));
    const auto aligned = [&](uint32_t buffer) {
      return plan_.buffers(buffer).offset() % kLibraryAlignment == 0;
    };
    if (std::ranges::all_of(step.inputs(), aligned) &&
        std::ranges::all_of(step.outputs(), aligned)) {
      return OkStatus();
    }
    return DataLoss("a buffer of {} is not aligned to {} bytes", name, kLibraryAlignment);
  }

  Status CheckBranch(const Step& step) const {
    const uint64_t bytes = step.inputs_size() == 1 ? Bytes(step.inputs(0)) : 0;
    const int count = step.branch().branches_size();
    if (!(bytes == 1 && count == 2) && !(bytes == 4 && count >= 1)) {
      return DataLoss("{} bytes cannot select among {} branches", bytes, count);
    }
    for (const launch::Sequence& branch : step.branch().branches()) {
      RETURN_IF_ERROR(CheckSequence(branch));
    }
    return OkStatus();
  }

  Status CheckCollective(const Step& step) const {
    if (!IsUnary(step)) return DataLoss("a collective needs one input and one output");
    const Collective::Kind kind = step.collective().kind();
    const uint64_t in = Bytes(step.inputs(0));
    const uint64_t out = Bytes(step.outputs(0));
    for (const Collective::Group& group : step.collective().groups()) {
      const uint64_t size = group.replicas_size();
      const bool fits =
          size != 0 && ((kind == Collective::ALL_GATHER && out % size == 0 && out / size == in) ||
                        (kind == Collective::ALL_TO_ALL && in % size == 0 && out == in) ||
                        (kind == Collective::BROADCAST && out == in) ||
                        (kind == Collective::PERMUTE && size == 2 && out == in));
      if (!fits) return DataLoss("a collective's buffers do not fit its group of {}", size);
      for (const uint32_t replica : group.replicas()) {
        if (replica >= std::max(plan_.config().replicas(), 1u)) {
          return DataLoss("there is no replica {}", replica);
        }
      }
    }
    return OkStatus();
  }

  Status CheckFeed(const launch::Feed& feed, const BufferList& buffers) const {
    Dims sizes;
    for (const launch::Array& array : feed.arrays()) {
      RETURN_IF_ERROR(CheckArray(array));
      sizes.push_back(BufferBytes(ShapeOf(array)));
    }
    return CheckSizes(buffers, sizes, "a feed");
  }

  Status CheckCall(const Step& step) const {
    const launch::Call& call = step.call();
    Dims outputs;
    for (const launch::Array& result : call.results()) {
      if (IsToken(result)) continue;
      RETURN_IF_ERROR(CheckArray(result));
      outputs.push_back(BufferBytes(ShapeOf(result)));
    }
    Dims inputs;
    for (int i = 0; i < call.operands_size(); ++i) {
      if (IsToken(call.operands(i))) continue;
      RETURN_IF_ERROR(CheckArray(call.operands(i)));
      if (!AliasedResult(call, i)) inputs.push_back(BufferBytes(ShapeOf(call.operands(i))));
    }
    for (const launch::Call::Alias& alias : call.aliases()) {
      if (alias.operand() >= call.operands_size() || alias.result() >= call.results_size() ||
          IsToken(call.operands(alias.operand())) || IsToken(call.results(alias.result())) ||
          BufferBytes(ShapeOf(call.operands(alias.operand()))) !=
              BufferBytes(ShapeOf(call.results(alias.result())))) {
        return DataLoss("a call's result {} cannot be its operand {}", alias.result(),
                        alias.operand());
      }
    }
    RETURN_IF_ERROR(CheckSizes(step.inputs(), inputs, "a call"));
    return CheckSizes(step.outputs(), outputs, "a call");
  }

  Status CheckSizes(const BufferList& buffers, const Dims& needed, std::string_view what) const {
    if (buffers.size() != needed.size()) {
      return DataLoss("{} has {} buffers where it needs {}", what, buffers.size(), needed.size());
    }
    for (int i = 0; i < buffers.size(); ++i) {
      if (Bytes(buffers[i]) < static_cast<uint64_t>(needed[i])) {
        return DataLoss("buffer {} has {} bytes, but {} needs {}", buffers[i], Bytes(buffers[i]),
                        what, needed[i]);
      }
    }
    return OkStatus();
  }

  static bool IsUnary(const Step& step) {
    return step.inputs_size() == 1 && step.outputs_size() == 1;
  }
  uint64_t Bytes(uint32_t buffer) const { return plan_.buffers(buffer).bytes(); }

  const launch::Plan& plan_;
  std::vector<uint64_t> parameter_bytes_;
  std::vector<uint64_t> result_bytes_;
};

}  // namespace

Status ValidatePlan(const launch::Plan& plan) { return Validator(plan).Check(); }

}  // namespace hlod
