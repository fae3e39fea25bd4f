// The table of targets.
#include "config/target.h"

#include "support/diagnostic.h"

namespace hlod {

std::span<const Target> KnownTargets() {
  static constexpr Target kTargets[] = {
      {75, 40, 1024, 1024, 64 << 10},     // T4
      {80, 108, 2048, 1024, 163 << 10},   // A100
      {86, 82, 1536, 1024, 99 << 10},     // RTX 3090
      {87, 16, 1536, 1024, 163 << 10},    // Jetson Orin
      {89, 128, 1536, 1024, 99 << 10},    // RTX 4090
      {90, 132, 2048, 1024, 227 << 10},   // H100
      {100, 148, 2048, 1024, 227 << 10},  // B200
      {103, 148, 2048, 1024, 227 << 10},  // B300
      {120, 170, 1536, 1024, 99 << 10},   // RTX 5090
  };
  return kTargets;
}

StatusOr<Target> ParseTarget(std::string_view name) {
  for (const Target& target : KnownTargets()) {
    if (target.name() == name) return target;
  }
  return WithHint(InvalidArgument("unknown target `{}`", name),
                  "use one of " + Join(KnownTargets(), " ", &Target::name));
}

}  // namespace hlod
