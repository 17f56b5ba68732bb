#pragma once

#include <cstdint>
#include <string_view>

namespace smalt {

/// A GPU architecture that Smalt compiles for.
enum class Target : uint8_t { sm_80, sm_86, sm_89, sm_90a, sm_100a, sm_120a };

std::string_view name_of(Target target);

/// Throws an `Error` that lists the known targets when `name` is not one.
Target parse_target(std::string_view name);

}  // namespace smalt
