// Walks a plan for its calls.
#include "compiler/launch/calls.h"

#include "compiler/hlo/type.h"

namespace hlod {
namespace {

void AppendCalls(const launch::Sequence& sequence, std::vector<const launch::Call*>& calls) {
  for (const launch::Step& step : sequence.steps()) {
    if (step.has_call()) calls.push_back(&step.call());
    AppendCalls(step.loop().condition(), calls);
    AppendCalls(step.loop().body(), calls);
    for (const launch::Sequence& branch : step.branch().branches()) AppendCalls(branch, calls);
  }
}

}  // namespace

std::vector<const launch::Call*> CallsOf(const launch::Plan& plan) {
  std::vector<const launch::Call*> calls;
  AppendCalls(plan.steps(), calls);
  return calls;
}

bool IsToken(const launch::Array& value) {
  return value.type() == static_cast<uint32_t>(Type::kToken);
}

std::optional<int> AliasedResult(const launch::Call& call, int operand) {
  for (const launch::Call::Alias& alias : call.aliases()) {
    if (alias.operand() == static_cast<uint32_t>(operand)) return alias.result();
  }
  return std::nullopt;
}

}  // namespace hlod
