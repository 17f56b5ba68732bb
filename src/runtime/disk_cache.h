#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace smalt::runtime {

/// What `make` gives for `key`, from an earlier call by any process if that is still on disk and undamaged.
/// A cache that cannot be written only costs time.
std::string cached_on_disk(std::string_view key, const std::function<std::string()>& make);

}  // namespace smalt::runtime
