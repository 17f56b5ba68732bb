#include <fmt/ranges.h>
#include <smalt/error.h>

#include <array>
#include <utility>

#include "support/diagnostics.h"

namespace smalt {
namespace {

// Both in the order of the enumerators.
constexpr std::array kCodeNames{
    "shape-mismatch",      "dtype-mismatch",         "invalid-tile",
    "invalid-layout",      "invalid-view",           "not-divisible",
    "unmasked-padding",    "invalid-argument",       "misaligned-tensor",
    "overlapping-tensors", "shared-memory-exceeded", "tensor-memory-exceeded",
    "registers-exceeded",  "layout-conflict",        "escaped-value",
    "host-control-flow",   "misplaced-operation",    "limit-exceeded",
    "unsupported-target",  "invalid-launch",         "invalid-ptx",
    "unsupported-ptx",     "device-failure",         "file-failure",
    "assembler-failure",   "kernel-fault",           "internal",
};
constexpr std::array kFaultNames{"race",          "deadlock", "out_of_bounds", "misaligned",
                                 "uninitialized", "illegal",  "unordered"};
static_assert(kCodeNames.size() == static_cast<size_t>(ErrorCode::internal) + 1);

std::string render(ErrorCode code, const std::string& place, const std::string& message,
                   const std::string& fix) {
  return fmt::format("{}{}error[{}]: {}{}{}", place, place.empty() ? "" : ": ", name_of(code), message,
                     fix.empty() ? "" : "\n  fix: ", fix);
}

}  // namespace

std::string to_string(SourceLocation where) {
  return where.file != nullptr ? fmt::format("{}:{}", where.file, where.line) : std::string();
}

std::string_view name_of(ErrorCode code) { return kCodeNames.at(static_cast<size_t>(code)); }
std::string_view name_of(FaultKind kind) { return kFaultNames.at(static_cast<size_t>(kind)); }

Error::Error(ErrorCode code, std::string place, std::string message, std::string fix)
    : std::runtime_error(render(code, place, message, fix)),
      code_(code),
      place_(std::move(place)),
      message_(std::move(message)),
      fix_(std::move(fix)) {}

Fault::Fault(FaultKind kind, std::string place, const std::string& message, std::string fix)
    : Error(ErrorCode::kernel_fault, std::move(place), fmt::format("{}: {}", name_of(kind), message),
            std::move(fix)),
      kind_(kind) {}

std::string shape_text(const Shape& shape) {
  return shape.empty() ? "scalar" : fmt::format("{}", fmt::join(shape, " x "));
}

void fail(ErrorCode code, SourceLocation where, std::string message, std::string fix) {
  throw Error(code, to_string(where), std::move(message), std::move(fix));
}

void internal_error(const std::string& message, SourceLocation where) {
  fail(ErrorCode::internal, where, message, "this is a fault in Smalt; please report it with the kernel");
}

}  // namespace smalt
