#pragma once

#include <smalt/error.h>

#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "emulator/decode/code.h"
#include "emulator/numeric/types.h"
#include "emulator/syntax/module.h"

namespace smalt::emulator {

class Builder;

using Words = std::initializer_list<std::string_view>;

/// How an access takes part in release and acquire patterns.
struct Ordering {
  Scope scope = Scope::none;
  bool acquires = false;
  bool releases = false;
};

std::vector<std::string_view> split(std::string_view text, char separator);

/// The bits of a number in the text as a value of `type`; nothing when `operand` is not a number.
std::optional<uint64_t> literal_bits(const syntax::Operand& operand, const Type& type);

/// Turns one statement into instructions. Its modifiers are taken by name and its operands in order. Any that
/// is left over makes the statement unsupported, so no variant runs with a modifier ignored by accident.
class Decoder {
 public:
  Decoder(Builder& builder, const syntax::Statement& statement);

  Builder& builder() { return builder_; }
  std::string_view opcode() const { return statement_.text; }
  /// The instruction being built.
  Instruction& instruction() { return instruction_; }

  /// The words of the opcode that are not taken yet. At first that includes the instruction's name.
  const std::vector<std::string_view>& modifiers() const { return modifiers_; }
  bool take(std::string_view modifier);
  void require(Words modifiers);
  /// The position in `modifiers` of the one that is there, or -1.
  int take_one_of(Words modifiers);
  int require_one_of(Words modifiers);
  /// The first modifier that starts with `prefix`, or an empty string.
  std::string_view take_starting(std::string_view prefix);
  /// The first type that is left. It must be among the space-separated `allowed`, if any are given.
  const Type& take_type(std::string_view allowed = {});
  Space take_space();
  /// `.relaxed`, `.acquire`, `.gpu` and their like, over what the instruction does without them.
  Ordering take_ordering(Ordering fallback);
  /// The N of `.vN`, or 1.
  int take_vector_size();
  /// Drops the modifiers that only advise the caches, and the operand that goes with `.L2::cache_hint`.
  void skip_cache_hints();
  /// Where other modifiers would change the operands, this gives the better message.
  void require_no_modifiers() const;
  void require_architecture(int number) const;

  size_t operands_left() const { return end_ - next_; }
  const syntax::Operand& peek_operand() const;
  const syntax::Operand& next_operand();
  bool is_predicate(const syntax::Operand& operand);

  /// Registers for the next operand. These add it to the instruction's results, sources or demands.
  Register result(const Type& type) { return result(next_operand(), type); }
  Register source(const Type& type) { return source(next_operand(), type); }
  Register demand(const Type& type) { return demand(next_operand(), type); }
  Register result(const syntax::Operand& operand, const Type& type);
  Register source(const syntax::Operand& operand, const Type& type);
  Register demand(const syntax::Operand& operand, const Type& type);
  /// Without noting it anywhere.
  Register resolve(const syntax::Operand& operand, const Type& type);
  /// The `count` elements of the next operand, which is a vector or, for one, may be bare.
  std::vector<syntax::Operand> elements(size_t count);
  std::vector<Register> results(const Type& type, size_t count);
  std::vector<Register> sources(const Type& type, size_t count);
  /// The two halves of a `.b128` register, the low one first, without noting them anywhere.
  std::array<Register, 2> halves(const syntax::Operand& operand);
  /// `d` or `d|p`. The second is the sink when absent.
  std::pair<Register, Register> result_pair(const Type& first);
  Address address(Space space);
  /// An address that the instruction writes to.
  Address destination(Space space);
  uint64_t immediate(uint64_t limit = UINT64_MAX);
  /// Takes the member mask of a `.sync` instruction, which then waits for those lanes.
  Register members();
  Register constant(uint64_t value, int bits);

  /// Makes the instruction compute its one result. A vector kernel for `opcode` is used if there is one.
  void compute(LaneFunction function) { compute(std::move(function), statement_.text); }
  void compute(LaneFunction function, std::string_view opcode);
  /// Makes it copy `from` to `to`, which it adds to its operands.
  void move(Register to, Register from);
  void perform(std::function<void(Warp&, LaneMask)> effect) { instruction_.effect = std::move(effect); }
  /// Emits the instruction and starts another for the same statement.
  void next_step();
  /// Emits the last instruction, once all modifiers and operands are taken.
  void finish();

  [[noreturn]] void fail(const std::string& message) const;
  [[noreturn]] void unsupported(const std::string& detail = {}) const;

 private:
  Instruction blank_instruction() const;
  Register resolve_name(const syntax::Operand& operand, const Type& type);
  Register resolve_special(std::string_view name, const Type& type);
  Register emit_helper(int bits, std::function<void(Warp&, LaneMask, Register)> effect,
                       std::vector<Register> sources);

  Builder& builder_;
  const syntax::Statement& statement_;
  std::vector<std::string_view> modifiers_;
  size_t next_ = 0;
  size_t end_;
  /// Whether a register is wider than the instruction's type, which no vector kernel expects.
  bool has_wider_register_ = false;
  int steps_ = 0;
  uint32_t guard_ = kTrueSlot;
  Instruction instruction_;
};

}  // namespace smalt::emulator
