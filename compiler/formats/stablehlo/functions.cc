// Finds functions by name, and keeps the list of those still to be translated.
#include "compiler/formats/stablehlo/functions.h"

#include "compiler/formats/common/scanner.h"

namespace hlod::formats::stablehlo {

Status Functions::Declare(const Function& function) {
  const auto [other, is_new] = functions_.try_emplace(function.name, Entry{&function});
  if (is_new) return OkStatus();
  return At(function.place.location,
            InvalidArgument("{} is already defined, on line {}", Excerpt(function.name),
                            other->second.function->place.location.line));
}

StatusOr<const Function*> Functions::Find(std::string_view name) const {
  const auto found = functions_.find(name);
  if (found == functions_.end()) return InvalidArgument("no function is named {}", Excerpt(name));
  const Function* function = found->second.function;
  if (!function->has_body) return InvalidArgument("the function {} has no body", Excerpt(name));
  return function;
}

StatusOr<Computation*> Functions::ComputationOf(std::string_view name) {
  ASSIGN_OR_RETURN(const Function* const function, Find(name));
  Entry& entry = functions_[function->name];
  if (entry.computation == nullptr) {
    entry.computation = module_.AddComputation(function->name);
    pending_.push_back(entry);
  }
  return entry.computation;
}

std::optional<Functions::Entry> Functions::TakePending() {
  if (pending_.empty()) return std::nullopt;
  const Entry entry = pending_.front();
  pending_.pop_front();
  return entry;
}

Status CallsItself(std::string_view function) {
  return WithHint(InvalidArgument("{} calls itself", Excerpt(function)),
                  "HLO has no recursion; write it as a loop");
}

Status RefuseRecursion(const Module& module) {
  enum class State : uint8_t { kUnseen, kOnPath, kDone };
  std::vector<State> states(module.computations.size(), State::kUnseen);
  // A computation stays on the stack, under its callees, until they are done.
  std::vector<const Computation*> stack = {module.entry};
  while (!stack.empty()) {
    const Computation& caller = *stack.back();
    if (states[caller.id] != State::kUnseen) {
      states[caller.id] = State::kDone;
      stack.pop_back();
      continue;
    }
    states[caller.id] = State::kOnPath;
    for (const auto& instruction : caller.instructions) {
      for (const Computation* callee : instruction->called) {
        if (states[callee->id] == State::kUnseen) stack.push_back(callee);
        if (states[callee->id] != State::kOnPath) continue;
        return ErrorAt(*instruction, CallsItself(callee->name));
      }
    }
  }
  return OkStatus();
}

}  // namespace hlod::formats::stablehlo
