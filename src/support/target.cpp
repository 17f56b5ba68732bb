#include <smalt/target.h>

#include <array>

#include "support/diagnostics.h"
#include "support/target_limits.h"

namespace smalt {
namespace {

struct TargetInfo {
  std::string_view name;
  TargetLimits limits;
};

// In the order of the enumerators.
constexpr std::array<TargetInfo, 1> kTargets{{
    {"sm_90a", {.shared_bytes = 227 * 1024, .registers = 64 * 1024, .threads = 1024, .cluster_blocks = 8}},
}};

}  // namespace

std::string_view name_of(Target target) { return kTargets.at(static_cast<size_t>(target)).name; }
const TargetLimits& limits_of(Target target) { return kTargets.at(static_cast<size_t>(target)).limits; }

Target parse_target(std::string_view name) {
  std::string known;
  for (size_t index = 0; index < kTargets.size(); ++index) {
    if (kTargets[index].name == name) return static_cast<Target>(index);
    known += fmt::format("{}{}", known.empty() ? "" : ", ", kTargets[index].name);
  }
  fail(ErrorCode::unsupported_target, {}, fmt::format("Smalt does not compile for the target '{}'", name),
       "choose from: " + known);
}

}  // namespace smalt
