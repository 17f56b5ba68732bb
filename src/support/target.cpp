#include <smalt/target.h>

#include <array>
#include <vector>

#include "support/diagnostics.h"
#include "support/target_limits.h"

namespace smalt {
namespace {

struct TargetInfo {
  std::string_view name;
  TargetLimits limits;
};

// In the order of the enumerators.
constexpr std::array<TargetInfo, 6> kTargets{{
    {"sm_80", {163 * 1024, 64 * 1024, 1024, 1, 80, 70}},
    {"sm_86", {99 * 1024, 64 * 1024, 1024, 1, 86, 71}},
    {"sm_89", {99 * 1024, 64 * 1024, 1024, 1, 89, 78}},
    {"sm_90a", {227 * 1024, 64 * 1024, 1024, 8, 90, 80}},
    {"sm_100a", {227 * 1024, 64 * 1024, 1024, 8, 100, 86}},
    {"sm_120a", {99 * 1024, 64 * 1024, 1024, 8, 120, 87}},
}};

}  // namespace

std::string_view name_of(Target target) { return kTargets.at(static_cast<size_t>(target)).name; }
const TargetLimits& limits_of(Target target) { return kTargets.at(static_cast<size_t>(target)).limits; }

std::optional<Target> target_for(int capability) {
  for (size_t index = 0; index < kTargets.size(); ++index) {
    if (kTargets[index].limits.capability == capability) return static_cast<Target>(index);
  }
  return std::nullopt;
}

std::string targets_with(bool (TargetLimits::*has_feature)() const) {
  std::vector<std::string_view> names;
  for (const TargetInfo& target : kTargets) {
    if ((target.limits.*has_feature)()) names.push_back(target.name);
  }
  return fmt::format("{}{}{}", fmt::join(names.begin(), names.end() - 1, ", "),
                     names.size() > 1 ? " and " : "", names.back());
}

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
