#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace smalt {

/// A line of the author's source. `file` must outlive the kernel, as a string literal does.
struct SourceLocation {
  const char* file = nullptr;
  int line = 0;

  /// As a default argument, this is the caller's line.
  static constexpr SourceLocation current(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
};

/// "file:line", or an empty string when the location is unknown.
std::string to_string(SourceLocation where);

enum class ErrorCode : uint8_t {
  shape_mismatch,
  dtype_mismatch,
  invalid_tile,
  invalid_layout,
  invalid_view,
  not_divisible,
  unmasked_padding,
  invalid_argument,
  misaligned_tensor,
  overlapping_tensors,
  shared_memory_exceeded,
  tensor_memory_exceeded,
  registers_exceeded,
  layout_conflict,
  escaped_value,
  host_control_flow,
  misplaced_operation,
  limit_exceeded,
  unsupported_target,
  invalid_launch,
  invalid_ptx,
  unsupported_ptx,
  device_failure,
  file_failure,
  assembler_failure,
  kernel_fault,
  internal,
};

/// The stable spelling of a code, such as "shape-mismatch".
std::string_view name_of(ErrorCode code);

/// Everything that Smalt throws. `what()` reads "PLACE: error[CODE]: MESSAGE", then the fix on its own line.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, std::string place, std::string message, std::string fix = {});

  ErrorCode code() const { return code_; }
  /// The author's "file:line", or the file and key or line of bad input. May be empty.
  const std::string& place() const { return place_; }
  const std::string& message() const { return message_; }
  /// What to change. May be empty.
  const std::string& fix() const { return fix_; }

 private:
  ErrorCode code_;
  std::string place_;
  std::string message_;
  std::string fix_;
};

enum class FaultKind : uint8_t {
  race,
  deadlock,
  out_of_bounds,
  misaligned,
  uninitialized,
  illegal,
  unordered
};

std::string_view name_of(FaultKind kind);

/// Something that a running kernel did wrong. Its message starts with the name of its kind.
class Fault : public Error {
 public:
  Fault(FaultKind kind, std::string place, const std::string& message, std::string fix = {});

  FaultKind kind() const { return kind_; }

 private:
  FaultKind kind_;
};

}  // namespace smalt
