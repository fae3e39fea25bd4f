// Prints the buffers that steps use, the steps, and then their kernels.
#include "compiler/plan/draft/printer.h"

#include <map>
#include <set>

#include <absl/strings/ascii.h>
#include <fmt/ranges.h>

#include "compiler/kernel/printer.h"
#include "compiler/launch/library_support.h"

namespace hlod::plan {
namespace {

std::string PrintMatrix(const launch::Matrix& x) {
  return fmt::format("{}+({},{},{})", x.offset(), x.batch_stride(), x.row_stride(),
                     x.column_stride());
}

std::string PrintAction(const RuntimeStep& step) {
  if (step.library().has_matmul()) {
    const launch::Matmul& x = step.library().matmul();
    return fmt::format("{} batch={} m={} n={} k={} lhs={} rhs={} result={}{}{}{}",
                       LibraryCallName(step.library()), x.batch(), x.m(), x.n(), x.k(),
                       PrintMatrix(x.lhs()), PrintMatrix(x.rhs()), PrintMatrix(x.result()),
                       x.allow_tf32() ? " tf32" : "", x.has_bias() ? " bias" : "",
                       x.activation() == launch::Matmul::GELU ? " gelu" : "");
  }
  if (step.has_library()) return LibraryCallName(step.library());
  if (step.has_call()) return "call " + step.call().target();
  if (step.has_collective())
    return absl::AsciiStrToLower(launch::Collective::Kind_Name(step.collective().kind()));
  return step.has_infeed() ? "infeed" : step.has_outfeed() ? "outfeed" : "replica-id";
}

class DraftPrinter {
 public:
  DraftPrinter(const Draft& draft, Loops loops, const BufferIds& homes)
      : draft_(draft), loops_(loops), homes_(homes) {}

  std::string Print(const DraftSequence& steps) && {
    AddSteps(steps, "  ");
    std::string text = "buffers\n";
    for (const BufferId id : used_)
      text += fmt::format("  {} {}\n", NamesOf(draft_, {id}), Describe(draft_.buffers[id]));
    return fmt::format("{}steps\n{}{}", text, steps_, kernels_);
  }

 private:
  std::string Describe(const DraftBuffer& buffer) const {
    std::string text =
        buffer.shape ? ToString(*buffer.shape) : fmt::format("{} bytes", buffer.bytes);
    if (buffer.same_as != kNoBuffer) return text + " in " + NamesOf(draft_, {buffer.same_as});
    using launch::Buffer;
    const bool is_scratch = buffer.space == Buffer::TEMP;
    text += is_scratch ? " scratch" : ' ' + absl::AsciiStrToLower(Buffer::Space_Name(buffer.space));
    if (buffer.space == Buffer::PARAMETER || buffer.space == Buffer::RESULT)
      text += fmt::format(" {}", buffer.slot);
    if (buffer.offset > 0 || (is_scratch && !homes_.empty()))
      text += fmt::format(" +{}", buffer.offset);
    return buffer.is_uninitialized ? text + ", uninitialized" : text;
  }

  std::string Use(BufferIds buffers) {
    for (BufferId& id : buffers) {
      if (!homes_.empty()) id = homes_[id];
      used_.insert(id);
    }
    return NamesOf(draft_, buffers);
  }

  void AddSteps(const DraftSequence& steps, const std::string& indent) {
    for (const DraftStep& step : steps)
      std::visit([&](const auto& action) { Add(action, step, indent); }, step.action);
  }

  void AddLine(std::string_view action, const DraftStep& step, std::string_view indent,
               std::string_view rest = "") {
    steps_ += fmt::format("{}{}{}{} ({}){}\n", indent, Use(step.outputs),
                          step.outputs.empty() ? "" : " = ", action, Use(step.inputs), rest);
  }

  void AddBlock(std::string_view title, const DraftSequence& steps, const std::string& indent) {
    steps_ += fmt::format("{}  {}:\n", indent, title);
    AddSteps(steps, indent + "    ");
  }

  void Add(const CopyStep&, const DraftStep& step, const std::string& indent) {
    if (Use(step.inputs) != Use(step.outputs)) AddLine("copy", step, indent);
  }

  void Add(const RuntimeStep& action, const DraftStep& step, const std::string& indent) {
    AddLine(PrintAction(action), step, indent);
  }

  void Add(const KernelStep& launch, const DraftStep& step, const std::string& indent) {
    if (launch.as_launches && loops_ == Loops::kAsLaunches)
      return AddSteps(*launch.as_launches, indent);
    const auto [known, is_new] =
        kernel_numbers_.try_emplace(launch.description, kernel_numbers_.size());
    if (is_new)
      kernels_ += fmt::format("kernel @k{} {}", known->second, PrintKernel(*launch.kernel));
    AddLine(fmt::format("launch @k{}", known->second), step, indent);
  }

  void Add(const LoopStep& loop, const DraftStep& step, const std::string& indent) {
    const std::string why =
        loops_ == Loops::kAsChosen ? "  // stays launches: " + loop.why_not_resident : "";
    AddLine(loop.trip_count ? fmt::format("repeat {}", *loop.trip_count) : "while", step, indent,
            fmt::format(" from {}{}", Use(loop.state), why));
    if (!loop.trip_count) AddBlock("condition", loop.condition, indent);
    AddBlock("body", loop.body, indent);
  }

  void Add(const BranchStep& branch, const DraftStep& step, const std::string& indent) {
    AddLine("branch", step, indent, branch.state.empty() ? "" : " from " + Use(branch.state));
    for (size_t i = 0; i < branch.branches.size(); ++i)
      AddBlock(fmt::format("case {}", i), branch.branches[i], indent);
  }

  const Draft& draft_;
  const Loops loops_;
  const BufferIds& homes_;
  std::set<BufferId> used_;
  std::map<std::string_view, size_t> kernel_numbers_;
  std::string steps_;
  std::string kernels_;
};

}  // namespace

std::string PrintDraft(const Draft& draft, const DraftSequence& steps, Loops loops,
                       const BufferIds& homes) {
  return DraftPrinter(draft, loops, homes).Print(steps);
}

std::string NamesOf(const Draft& draft, const BufferIds& buffers) {
  std::vector<std::string> names;
  for (const BufferId id : buffers) {
    const std::string_view name = draft.buffers[id].name;
    names.push_back(fmt::format("%{}{}{}", name, name.empty() ? "" : ".", id));
  }
  return fmt::to_string(fmt::join(names, ", "));
}

}  // namespace hlod::plan
