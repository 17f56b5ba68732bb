#pragma once

#include <cstdint>
#include <vector>

namespace smalt {

/// Extents or strides in elements, outermost axis first.
using Shape = std::vector<int64_t>;

}  // namespace smalt
