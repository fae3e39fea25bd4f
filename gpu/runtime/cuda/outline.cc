// Gives each node the nodes that it must wait for.
#include "gpu/runtime/cuda/outline.h"

#include <limits>
#include <utility>

namespace hlod::cuda {
namespace {

constexpr uint32_t kLargest = std::numeric_limits<uint32_t>::max();

// A node that is said to write this comes between those before it and those after it.
constexpr DeviceSpan kAllMemory = {.address = 0, .bytes = std::numeric_limits<uint64_t>::max()};

// Library calls share their handles' memory and a workspace, so they keep their order. An address
// that no buffer has stands for these.
constexpr DeviceSpan kLibraryState = {.address = 0, .bytes = 1};

// The values of a selector, read as unsigned, that choose this branch.
std::pair<uint32_t, uint32_t> ValuesOf(int branch, int count, bool is_predicate) {
  if (is_predicate) return branch == 0 ? std::pair(1u, kLargest) : std::pair(0u, 0u);
  return {branch, branch == count - 1 ? kLargest : branch};
}

}  // namespace

void Outline::Add(Form form, std::span<const DeviceSpan> inputs,
                  std::span<const DeviceSpan> outputs) {
  std::vector<DeviceSpan> written(outputs.begin(), outputs.end());
  if (form.kind == Kind::kLibraryCall) written.push_back(kLibraryState);
  if (!parallel_branches_ || form.kind == Kind::kIf || form.kind == Kind::kWhile) {
    written = {kAllMemory};
  }
  form.parent = level_.parent;
  for (const int step : level_.precedence.Add(inputs, written)) {
    form.after.push_back(level_.nodes[step]);
  }
  if (!level_.nodes.empty() && (form.after.empty() || form.after[0] != level_.nodes.back())) {
    ++branches_;
  }
  level_.nodes.push_back(std::ssize(nodes_));
  nodes_.push_back(
      {std::move(form), {inputs.begin(), inputs.end()}, {outputs.begin(), outputs.end()}});
}

Status Outline::While(DeviceSpan predicate, Device::Work body) {
  const int condition = conditions_++;
  const auto test = [&] { AddTest(condition, predicate.Slice(0, 1), 1, kLargest); };
  test();
  return AddConditional(Kind::kWhile, condition, [&] {
    RETURN_IF_ERROR(body());
    test();
    return OkStatus();
  });
}

Status Outline::Switch(DeviceSpan selector, int count, absl::FunctionRef<Status(int)> branch) {
  const int first = std::exchange(conditions_, conditions_ + count);
  const auto test = [&](int i) {
    const auto [low, high] = ValuesOf(i, count, selector.bytes == 1);
    AddTest(first + i, selector, low, high);
  };
  // Every condition is set first, because a branch may reuse the selector's memory.
  for (int i = 0; i < count; ++i) test(i);
  for (int i = 0; i < count; ++i) {
    RETURN_IF_ERROR(AddConditional(Kind::kIf, first + i, [&] {
      RETURN_IF_ERROR(branch(i));
      // Drivers before 12.8 take no empty body, and testing again changes nothing.
      if (level_.nodes.empty()) test(i);
      return OkStatus();
    }));
  }
  return OkStatus();
}

void Outline::AddTest(int condition, DeviceSpan value, uint32_t low, uint32_t high) {
  Add({.kind = Kind::kTest, .condition = condition, .low = low, .high = high}, {&value, 1}, {});
}

Status Outline::AddConditional(Kind kind, int condition, Device::Work body) {
  Add({.kind = kind, .condition = condition}, {}, {});
  Level outer = std::exchange(level_, {.parent = level_.nodes.back()});
  Status status = body();
  level_ = std::move(outer);
  return status;
}

}  // namespace hlod::cuda
