#pragma once

#include <fmt/format.h>
#include <smalt/error.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace smalt::codegen {

/// An operand of a PTX instruction: a register or a number. Registers are untyped, so floats use `b32` too.
struct Term {
  enum class Kind : uint8_t { predicate, b16, b32, b64, integer, float_bits, double_bits };

  Kind kind = Kind::integer;
  int64_t value = 0;  ///< A register's number, or the number itself.

  static Term of(int64_t number) { return {Kind::integer, number}; }
  bool is_register() const { return kind < Kind::integer; }
  bool operator==(const Term&) const = default;
};

/// The prefix of an instruction that runs when `predicate` holds. A number stands for "always".
struct Guard {
  Term predicate;
};

/// "{%r1, %r2}"
struct Braced {
  std::span<const Term> terms;
};

/// Collects the instructions of a kernel's body, and does index arithmetic with constants folded.
class Writer {
 public:
  Term fresh(Term::Kind kind) { return {kind, register_counts_.at(static_cast<int>(kind))++}; }
  int fresh_label() { return label_count_++; }

  template <typename... Arguments>
  void emit(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    write(format, fmt::make_format_args(arguments...));
  }
  /// Whole statements, in braces.
  void emit_scope(std::string_view statements);
  void place_label(int label);
  /// The source line of the instructions that follow.
  void locate(SourceLocation where) { where_ = where; }

  /// Emits "instruction result, operands..." into a fresh register.
  Term compute(Term::Kind kind, std::string_view instruction, std::initializer_list<Term> operands);
  Term compute32(std::string_view instruction, std::initializer_list<Term> operands) {
    return compute(Term::Kind::b32, instruction, operands);
  }
  /// The value of a special register, or the address of a shared variable.
  Term named(std::string_view name);
  void move(Term destination, Term source);
  /// For the places where PTX does not take a number.
  Term in_register(Term term, Term::Kind kind = Term::Kind::b32);

  /// Between a register and its two halves, low first.
  std::array<Term, 2> split(Term whole);
  Term join(Term low, Term high);

  // On 32-bit integers that are not negative.
  Term add(Term left, Term right);
  Term multiply_add(Term left, int64_t factor, Term addend);
  Term divide(Term left, int divisor);
  Term remainder(Term left, int divisor);
  /// On predicates, where a number stands for "always".
  Term both(Term left, Term right);

  /// Notes that an instruction needs this version of PTX, such as 74 for 7.4.
  void require_version(int version) { version_ = std::max(version_, version); }
  int version() const { return version_; }
  /// Adds a line before the kernel, unless it is there.
  void declare_outside(const std::string& line);
  const std::string& outside() const { return outside_; }

  std::string declarations() const;
  std::string file_directives() const;
  std::string_view body() const { return {text_.data(), text_.size()}; }

 private:
  void write_location();
  void write(fmt::string_view format, fmt::format_args arguments);

  fmt::memory_buffer text_;
  std::array<int, 4> register_counts_{};
  int label_count_ = 0;
  int version_ = 0;
  std::string outside_;
  SourceLocation where_;
  SourceLocation written_where_;
  std::vector<std::string_view> files_;
};

struct PlainFormatter {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
};

}  // namespace smalt::codegen

template <>
struct fmt::formatter<smalt::codegen::Term> : smalt::codegen::PlainFormatter {
  static format_context::iterator format(const smalt::codegen::Term& term, format_context& context);
};

template <>
struct fmt::formatter<smalt::codegen::Guard> : smalt::codegen::PlainFormatter {
  static format_context::iterator format(const smalt::codegen::Guard& guard, format_context& context);
};

template <>
struct fmt::formatter<smalt::codegen::Braced> : smalt::codegen::PlainFormatter {
  static format_context::iterator format(const smalt::codegen::Braced& list, format_context& context);
};
