// Builds lgamma and digamma from the formulas of the special functions.
#include "compiler/eval/gamma_calls.h"

#include <string>
#include <string_view>

#include "compiler/hlo/special_functions.h"

namespace hlod::eval {
namespace {

constexpr std::string_view kLogGamma = "cu_lgamma_ffi";
constexpr std::string_view kDigamma = "cu_digamma_ffi";

}  // namespace

bool IsGammaCall(const Instruction& call) {
  const std::string& target = call.attributes.bytes(Attr::kCustomCallTarget);
  return target == kLogGamma || target == kDigamma;
}

StatusOr<Instruction*> BuildGammaCall(Builder& b, const Instruction& call) {
  const std::string& target = call.attributes.bytes(Attr::kCustomCallTarget);
  if (call.operands.size() != 1 || !IsFloat(call.operands[0]->type())) {
    return InvalidArgument("`{}` takes one array of floats", target);
  }
  const Formula x(b, call.operands[0]);
  const auto function = target == kLogGamma ? LogGamma : Digamma;
  return function(x.As(WorkingType(x.type()))).As(x.type()).value();
}

}  // namespace hlod::eval
