// Describes a plan's arrays to C, and checks the caller's buffers against them.
#include "gpu/api/signature.h"

#include <algorithm>
#include <string_view>

#include "compiler/launch/calls.h"
#include "compiler/launch/signature.h"
#include "gpu/api/shared_device.h"
#include "support/diagnostic.h"

namespace hlod::api {
namespace {

// Memory that a run uses. It is named only when something is wrong with it.
struct Region {
  DeviceSpan given;
  uint64_t needed = 0;
  bool written = false;
  std::string_view role;
  size_t index = 0;
  const hlod_array* array = nullptr;  // Null for the scratch memory.

  uint64_t end() const { return given.address + needed; }
  std::string Name() const {
    return array ? fmt::format("{} {} ({})", role, index, array->shape) : std::string(role);
  }
};

DeviceSpan DataOf(const hlod_array& array, const hlod_buffer& buffer) {
  return array.bytes == 0 ? DeviceSpan() : SpanAt(buffer.data, array.bytes);
}

DeviceSpan SizesOf(const hlod_array& array, const hlod_buffer& buffer) {
  return SpanAt(buffer.sizes, array.is_dynamic ? array.rank * sizeof(int32_t) : 0);
}

Status CheckRegion(const Region& region) {
  const uint64_t alignment = region.array ? kSlotAlignment : kAllocationAlignment;
  if (region.given.address == 0) return InvalidArgument("{} is null", region.Name());
  if (region.given.bytes < region.needed) {
    return InvalidArgument("{} has {} bytes where it needs {}", region.Name(), region.given.bytes,
                           region.needed);
  }
  if (region.given.address % alignment != 0) {
    return InvalidArgument("{} is not aligned to {} bytes", region.Name(), alignment);
  }
  return OkStatus();
}

Status CheckOverlaps(std::vector<Region> regions) {
  std::ranges::sort(regions, {}, [](const Region& region) {
    return std::tuple(region.given.address, region.role, region.index);
  });
  // Of the regions so far, and of the written ones among them, those that reach furthest.
  const Region* furthest = nullptr;
  const Region* furthest_written = nullptr;
  for (const Region& region : regions) {
    const Region* rival = region.written ? furthest : furthest_written;
    if (rival != nullptr && rival->end() > region.given.address) {
      return WithHint(InvalidArgument("{} overlaps {}", rival->Name(), region.Name()),
                      "a result may share memory only with its donor, and then all of it");
    }
    if (furthest == nullptr || region.end() > furthest->end()) furthest = &region;
    if (region.written) furthest_written = &region;
  }
  return OkStatus();
}

}  // namespace

Signature::Signature(const launch::Plan& plan)
    : plan_(plan),
      parameter_slots_(SlotBytes(plan.parameters()).size()),
      result_slots_(SlotBytes(plan.results()).size()) {
  std::vector<int64_t> parameter_in_slot(parameter_slots_, -1);
  for (const launch::Leaf& leaf : plan.parameters()) {
    parameter_in_slot[leaf.slot()] = std::ssize(parameters_);
    parameters_.push_back(Describe(ShapeOf(leaf)));
  }
  for (const launch::Leaf& leaf : plan.results()) {
    results_.push_back(Describe(ShapeOf(leaf)));
    if (leaf.has_donor_slot()) results_.back().donor = parameter_in_slot[leaf.donor_slot()];
  }
  for (const launch::Call* call : CallsOf(plan)) AddCall(*call);
}

void Signature::AddCall(const launch::Call& call) {
  const auto describe = [&](const auto& values) -> const std::vector<hlod_array*>& {
    std::vector<hlod_array*>& arrays = call_lists_.emplace_back();
    for (const launch::Array& value : values) {
      arrays.push_back(
          &call_arrays_.emplace_back(Describe(IsToken(value) ? Shape::Token() : ShapeOf(value))));
    }
    return arrays;
  };
  const std::vector<hlod_array*>& operands = describe(call.operands());
  const std::vector<hlod_array*>& results = describe(call.results());
  for (const launch::Call::Alias& alias : call.aliases())
    results[alias.result()]->donor = alias.operand();
  numbers_[&call] = calls_.size();
  calls_.push_back({.target = call.target().c_str(),
                    .config = call.config().c_str(),
                    .config_bytes = call.config().size(),
                    .operand_count = operands.size(),
                    .operands = operands.data(),
                    .result_count = results.size(),
                    .results = results.data()});
}

hlod_array Signature::Describe(const Shape& shape) {
  return {.type = strings_.emplace_back(Name(shape.type)).c_str(),
          .shape = strings_.emplace_back(ToString(shape)).c_str(),
          .rank = shape.dims.size(),
          .dims = lists_.emplace_back(shape.dims).data(),
          .minor_to_major = lists_.emplace_back(shape.minor_to_major()).data(),
          .bytes = BufferBytes(shape),
          .element_bits = IsPacked(shape) ? BitWidth(shape.type) : 8 * ByteWidth(shape.type),
          .is_dynamic = shape.is_dynamic(),
          .donor = -1};
}

Status Signature::Check(std::span<const hlod_buffer> arguments,
                        std::span<const hlod_buffer> results, DeviceSpan scratch) const {
  if (arguments.size() != parameters_.size()) {
    return InvalidArgument("the program takes {} arrays, not {}", parameters_.size(),
                           arguments.size());
  }
  if (results.size() != results_.size()) {
    return InvalidArgument("the program gives {} arrays, not {}", results_.size(), results.size());
  }

  std::vector<Region> regions = {{scratch, plan_.temp_bytes(), true, "the scratch memory"}};
  const auto add = [&](const hlod_array& array, const hlod_buffer& buffer, size_t i, bool written) {
    const DeviceSpan sizes = SizesOf(array, buffer);
    regions.push_back({SpanAt(buffer.data, buffer.bytes), array.bytes, written,
                       written ? "result" : "argument", i, &array});
    regions.push_back({sizes, sizes.bytes, written,
                       written ? "`sizes` of result" : "`sizes` of argument", i, &array});
  };
  for (size_t i = 0; i < arguments.size(); ++i) add(parameters_[i], arguments[i], i, false);
  for (size_t i = 0; i < results.size(); ++i) {
    add(results_[i], results[i], i, true);
    // An argument that its result replaces is that result's region.
    const int64_t donor = results_[i].donor;
    if (donor >= 0 && arguments[donor].data == results[i].data) regions[1 + 2 * donor].needed = 0;
  }
  std::erase_if(regions, [](const Region& region) { return region.needed == 0; });
  for (const Region& region : regions) RETURN_IF_ERROR(CheckRegion(region));
  return CheckOverlaps(std::move(regions));
}

// Spans get exactly the sizes that are needed, so that runs with equal addresses look alike.
StatusOr<Binding> Signature::Bind(std::span<const hlod_buffer> arguments,
                                  std::span<const hlod_buffer> results, DeviceSpan scratch) const {
  RETURN_IF_ERROR(Check(arguments, results, scratch));
  Binding binding;
  RunBuffers& slots = binding.buffers;
  slots.parameters.resize(parameter_slots_);
  slots.results.resize(result_slots_);
  if (plan_.temp_bytes() != 0) slots.scratch = scratch.Slice(0, plan_.temp_bytes());

  for (int i = 0; i < plan_.parameters_size(); ++i) {
    const uint32_t slot = plan_.parameters(i).slot();
    slots.parameters[slot] = DataOf(parameters_[i], arguments[i]);
    if (parameters_[i].is_dynamic) {
      slots.parameters[slot + 1] = SizesOf(parameters_[i], arguments[i]);
    }
  }
  for (int i = 0; i < plan_.results_size(); ++i) {
    const launch::Leaf& leaf = plan_.results(i);
    const DeviceSpan data = DataOf(results_[i], results[i]);
    if (results_[i].is_dynamic) slots.results[leaf.slot() + 1] = SizesOf(results_[i], results[i]);
    if (!leaf.has_donor_slot()) {
      slots.results[leaf.slot()] = data;
    } else if (DeviceSpan& donor = slots.parameters[leaf.donor_slot()]; donor != data) {
      binding.copies.push_back({.to = data, .from = donor.Slice(0, data.bytes)});
      donor = data;
    }
  }
  return binding;
}

}  // namespace hlod::api
