#pragma once

#include <fmt/format.h>
#include <smalt/dtype.h>
#include <smalt/error.h>
#include <smalt/shape.h>

#include <string>

namespace smalt {

/// "128 x 64", or "scalar".
std::string shape_text(const Shape& shape);

/// Reports a user's mistake at a line of their kernel.
[[noreturn]] void fail(ErrorCode code, SourceLocation where, std::string message, std::string fix = {});

/// Reports a mistake of Smalt's own.
[[noreturn]] void internal_error(const std::string& message,
                                 SourceLocation where = SourceLocation::current());

}  // namespace smalt

template <>
struct fmt::formatter<smalt::DType> : fmt::formatter<std::string_view> {
  auto format(smalt::DType dtype, format_context& context) const {
    return fmt::format_to(context.out(), "{}", smalt::name_of(dtype));
  }
};
