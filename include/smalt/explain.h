#pragma once

#include <smalt/error.h>

#include <span>
#include <string>
#include <string_view>

namespace smalt {

/// The catalogue's entry for an error code. The examples are statements that follow `using namespace smalt;`.
struct Explanation {
  ErrorCode code;
  std::string_view summary;
  std::string_view explanation;
  std::string_view causes;
  std::string_view prevention;
  std::string_view failing;  ///< Empty only for `ErrorCode::internal`.
  std::string_view mended;
};

std::span<const Explanation> catalogue();

/// Throws an `Error` when `code`, such as "shape-mismatch", is not one.
const Explanation& explain(std::string_view code);

/// A section of Markdown, which also reads well on a terminal.
std::string to_string(const Explanation& entry);

}  // namespace smalt
