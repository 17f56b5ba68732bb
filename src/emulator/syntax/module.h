#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

/// PTX as it was written. Every `string_view` points into the text.
namespace smalt::emulator::syntax {

struct Operand {
  enum class Kind : uint8_t {
    name,     ///< `%r1`, `!%p`, `%tid.x` or `table+8`
    integer,  ///< In `value`
    f32,      ///< `0f3F800000`, with its bits in `value`
    f64,      ///< `0d...` or `1.5`, with its bits in `value`
    vector,   ///< `{a, b}`
    address,  ///< `[a+4]` or `[map, {x, y}]`
    list,     ///< `(a, b)`
    pair,     ///< `d|p`
  };
  Kind kind = Kind::integer;
  std::string_view name;
  uint64_t value = 0;  ///< For a name, the offset added to it.
  bool is_negated = false;
  std::vector<Operand> parts;
};

struct Variable {
  std::string_view space;  ///< Without the dot, like `type`.
  std::string_view type;
  std::string_view name;
  uint64_t alignment = 0;  ///< 0 for the type's own.
  uint64_t elements = 1;   ///< 0 for `name[]`.
  uint64_t numbered = 0;   ///< The N of `%r<N>`.
  std::vector<Operand> initializer;
  int line = 0;
};

/// What a `.loc` says.
struct SourceLine {
  int file = 0;
  int line = 0;
};

struct Statement {
  enum class Kind : uint8_t { instruction, label, branch_targets, declaration, block };
  Kind kind = Kind::instruction;
  int line = 0;
  SourceLine source;
  std::string_view text;  ///< The opcode with its modifiers, or the label.
  std::vector<Operand> guard;
  std::vector<Operand> operands;
  std::vector<Variable> variables;
  std::vector<Statement> body;
};

struct Function {
  std::string_view name;
  bool is_entry = false;
  bool is_defined = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  std::map<std::string_view, std::vector<uint64_t>> directives;  ///< Such as "reqntid".
  std::vector<Statement> body;
  size_t text_bytes = 0;
};

struct Module {
  std::string_view target;
  std::map<int, std::string_view> files;
  std::vector<Variable> variables;
  std::vector<Function> functions;
};

/// Throws an `Error` at "`source_name`:LINE" when `text` is malformed.
Module parse(std::string_view text, std::string_view source_name);

}  // namespace smalt::emulator::syntax
