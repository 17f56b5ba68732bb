#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "emulator/limits.h"
#include "emulator/syntax/lexer.h"
#include "emulator/syntax/module.h"

namespace smalt::emulator::syntax {
namespace {

using Kind = Token::Kind;

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::find(choices.begin(), choices.end(), text) != choices.end();
}

bool is_space(std::string_view text) {
  return is_one_of(text, {".reg", ".param", ".shared", ".local", ".global", ".const"});
}

struct BinaryOperator {
  std::string_view text;
  int precedence;
  uint64_t (*apply)(uint64_t, uint64_t);
};

constexpr std::array<BinaryOperator, 8> kOperators{{
    {"*", 6, [](uint64_t a, uint64_t b) { return a * b; }},
    {"+", 5, [](uint64_t a, uint64_t b) { return a + b; }},
    {"-", 5, [](uint64_t a, uint64_t b) { return a - b; }},
    {"<<", 4, [](uint64_t a, uint64_t b) { return b < 64 ? a << b : 0; }},
    {">>", 4, [](uint64_t a, uint64_t b) -> uint64_t { return int64_t(a) >> std::min<uint64_t>(b, 63); }},
    {"&", 3, [](uint64_t a, uint64_t b) { return a & b; }},
    {"^", 2, [](uint64_t a, uint64_t b) { return a ^ b; }},
    {"|", 1, [](uint64_t a, uint64_t b) { return a | b; }},
}};

class Parser {
 public:
  Parser(std::string_view text, std::string_view source_name) : lexer_(text, source_name) {}

  Module parse_module() {
    while (lexer_.peek().kind != Kind::end) parse_top_level();
    if (module_.target.empty()) lexer_.fail("the module has no .target");
    return std::move(module_);
  }

 private:
  void check_nesting(int depth) const {
    if (depth > limits::kNesting) {
      lexer_.fail(fmt::format("the nesting is deeper than {}", limits::kNesting), ErrorCode::limit_exceeded);
    }
  }

  void skip_rest_of(int line) {
    while (lexer_.peek().kind != Kind::end && lexer_.peek().line == line) lexer_.take();
  }

  void skip_past(std::string_view text) {
    while (lexer_.take().text != text) continue;
  }

  Operand parse_literal() {
    if (lexer_.peek().kind != Kind::number) lexer_.fail_expecting("an operand");
    std::string_view digits = lexer_.peek().text;
    const char prefix = digits.size() > 2 && digits[0] == '0' ? digits[1] | 0x20 : '\0';
    Operand literal;
    std::from_chars_result parsed{};
    const bool has_prefix = prefix == 'x' || prefix == 'b' || prefix == 'f' || prefix == 'd';
    if (!has_prefix && digits.find_first_of(".eE") != std::string_view::npos) {
      double real = 0;
      parsed = std::from_chars(digits.begin(), digits.end(), real);
      literal = {.kind = Operand::Kind::f64, .value = std::bit_cast<uint64_t>(real)};
    } else {
      if (prefix == 'f' || prefix == 'd')
        literal.kind = prefix == 'f' ? Operand::Kind::f32 : Operand::Kind::f64;
      const int base = has_prefix ? (prefix == 'b' ? 2 : 16) : (digits[0] == '0' ? 8 : 10);
      digits.remove_prefix(has_prefix ? 2 : 0);
      digits.remove_suffix(digits.ends_with('U') ? 1 : 0);
      parsed = std::from_chars(digits.begin(), digits.end(), literal.value, base);
    }
    if (parsed.ec != std::errc() || parsed.ptr != digits.end()) lexer_.fail_expecting("a number of 64 bits");
    lexer_.take();
    return literal;
  }

  Operand parse_unary(int depth) {
    check_nesting(depth);
    if (lexer_.accept("+")) return parse_unary(depth + 1);
    if (lexer_.accept("~")) return {.value = ~parse_unary(depth + 1).value};
    if (lexer_.accept("-")) {
      Operand number = parse_unary(depth + 1);
      const int sign_bit = number.kind == Operand::Kind::f32 ? 31 : 63;
      number.value =
          number.kind == Operand::Kind::integer ? -number.value : number.value ^ uint64_t{1} << sign_bit;
      return number;
    }
    if (!lexer_.accept("(")) return parse_literal();
    Operand inner = parse_constant(depth + 1);
    lexer_.expect(")");
    return inner;
  }

  Operand parse_constant(int depth, int weakest = 0) {
    Operand left = parse_unary(depth);
    while (left.kind == Operand::Kind::integer) {
      const auto* found = std::find_if(kOperators.begin(), kOperators.end(),
                                       [&](const auto& known) { return known.text == lexer_.peek().text; });
      if (found == kOperators.end() || found->precedence <= weakest) break;
      lexer_.take();
      left.value = found->apply(left.value, parse_constant(depth + 1, found->precedence).value);
    }
    return left;
  }

  uint64_t parse_count() {
    const Operand count = parse_literal();
    if (count.kind != Operand::Kind::integer || count.value > INT32_MAX) {
      lexer_.fail("expected a whole number below 2^31");
    }
    return count.value;
  }

  Operand parse_name() {
    Operand name{.kind = Operand::Kind::name, .is_negated = lexer_.accept("!")};
    name.name = lexer_.expect(Kind::word, "a name").text;
    return name;
  }

  Operand parse_group(Operand::Kind kind, std::string_view closer, int depth) {
    Operand group{.kind = kind};
    if (lexer_.accept(closer)) return group;
    do {
      group.parts.push_back(parse_operand(depth + 1));
    } while (lexer_.accept(","));
    lexer_.expect(closer);
    return group;
  }

  Operand parse_operand(int depth) {
    check_nesting(depth);
    if (lexer_.accept("{")) return parse_group(Operand::Kind::vector, "}", depth);
    if (lexer_.accept("[")) return parse_group(Operand::Kind::address, "]", depth);
    if (lexer_.peek().kind != Kind::word && lexer_.peek().text != "!") return parse_constant(depth);
    Operand name = parse_name();
    if (lexer_.accept("|")) return {.kind = Operand::Kind::pair, .parts = {name, parse_name()}};
    if (name.name == "generic" && lexer_.accept("(")) {
      name = parse_name();
      lexer_.expect(")");
    }
    if (lexer_.peek().text == "+" || lexer_.peek().text == "-") name.value = parse_constant(depth).value;
    return name;
  }

  static void flatten(const Operand& value, std::vector<Operand>& into) {
    if (value.kind != Operand::Kind::vector) into.push_back(value);
    for (const Operand& part : value.parts) flatten(part, into);
  }

  /// The state space, type and attributes that the names of one declaration share.
  Variable parse_variable_kind() {
    if (!is_space(lexer_.peek().text)) lexer_.fail_expecting("a state space");
    Variable variable{.line = lexer_.peek().line};
    variable.space = lexer_.take().text.substr(1);
    bool describes_pointee = false;
    while (lexer_.peek().kind == Kind::directive) {
      const std::string_view word = lexer_.take().text;
      if (word == ".align") {
        const uint64_t alignment = parse_count();
        if (!std::has_single_bit(alignment)) lexer_.fail("an alignment must be a power of two");
        if (!describes_pointee) variable.alignment = alignment;
      } else if (word == ".attribute") {
        skip_past(")");
      } else if (word == ".ptr" || is_space(word)) {
        describes_pointee = true;
      } else if (variable.type.empty()) {
        variable.type = word.substr(1);
      } else {
        lexer_.fail(fmt::format("the emulator lacks variables of type .{}{}", variable.type, word),
                    ErrorCode::unsupported_ptx);
      }
    }
    return variable;
  }

  Variable parse_declarator(Variable variable) {
    variable.name = lexer_.expect(Kind::word, "a name").text;
    if (lexer_.accept("<")) {
      variable.numbered = parse_count();
      lexer_.expect(">");
    }
    while (lexer_.accept("[")) {
      const uint64_t extent = lexer_.peek().text == "]" ? 0 : parse_count();
      variable.elements = std::min<uint64_t>(variable.elements * extent, UINT32_MAX);
      lexer_.expect("]");
    }
    if (lexer_.accept("=")) flatten(parse_operand(0), variable.initializer);
    if (variable.elements == 0) variable.elements = variable.initializer.size();
    return variable;
  }

  void parse_declaration(std::vector<Variable>& into) {
    const Variable kind = parse_variable_kind();
    do {
      into.push_back(parse_declarator(kind));
    } while (lexer_.accept(","));
    lexer_.expect(";");
  }

  std::vector<Variable> parse_parameters() {
    std::vector<Variable> parameters;
    if (!lexer_.accept("(") || lexer_.accept(")")) return parameters;
    do {
      parameters.push_back(parse_declarator(parse_variable_kind()));
    } while (lexer_.accept(","));
    lexer_.expect(")");
    return parameters;
  }

  std::array<uint64_t, 3> parse_position() { return {parse_count(), parse_count(), parse_count()}; }

  /// An inlined library function is reported at the line that called it, which is the author's.
  void parse_loc(int line) {
    const auto position = parse_position();
    source_ = {static_cast<int>(position[0]), static_cast<int>(position[1])};
    while (lexer_.peek().line == line && lexer_.peek().kind != Kind::end && lexer_.peek().text == ",") {
      lexer_.take();
      if (lexer_.take().text != "inlined_at") {
        parse_operand(0);
        continue;
      }
      const auto caller = parse_position();
      const auto known = callers_.find(caller);
      source_ = known != callers_.end()
                    ? known->second
                    : SourceLine{static_cast<int>(caller[0]), static_cast<int>(caller[1])};
    }
    callers_[position] = source_;
  }

  void parse_file(int line) {
    const int index = parse_count();
    const std::string_view quoted = lexer_.expect(Kind::string, "a file name").text;
    module_.files[index] = quoted.substr(1, quoted.size() - 2);
    skip_rest_of(line);
  }

  /// Directives that may stand anywhere.
  bool accept_annotation() {
    const int line = lexer_.peek().line;
    if (lexer_.accept(".loc")) {
      parse_loc(line);
    } else if (lexer_.accept(".file")) {
      parse_file(line);
    } else if (lexer_.accept(".pragma")) {
      skip_past(";");
    } else {
      return false;
    }
    return true;
  }

  void parse_operands(Statement& statement) {
    if (lexer_.accept(";")) return;
    do {
      const bool is_list = statement.text.starts_with("call") && lexer_.accept("(");
      statement.operands.push_back(is_list ? parse_group(Operand::Kind::list, ")", 0) : parse_operand(0));
    } while (lexer_.accept(","));
    lexer_.expect(";");
  }

  Statement parse_statement(int depth) {
    Statement statement{.line = lexer_.peek().line, .source = source_};
    if (lexer_.accept("{")) {
      statement.kind = Statement::Kind::block;
      statement.body = parse_body(depth + 1);
    } else if (is_space(lexer_.peek().text)) {
      statement.kind = Statement::Kind::declaration;
      parse_declaration(statement.variables);
    } else {
      if (lexer_.accept("@")) statement.guard.push_back(parse_name());
      statement.text = lexer_.expect(Kind::word, "an instruction").text;
      if (statement.guard.empty() && lexer_.accept(":")) {
        statement.kind =
            lexer_.accept(".branchtargets") ? Statement::Kind::branch_targets : Statement::Kind::label;
        if (lexer_.accept(".callprototype") || lexer_.accept(".calltargets")) skip_past(";");
      }
      if (statement.kind == Statement::Kind::instruction && statement.text.size() > limits::kOpcodeBytes) {
        lexer_.fail(fmt::format("an opcode has {} characters, but the limit is {}", statement.text.size(),
                                limits::kOpcodeBytes),
                    ErrorCode::limit_exceeded);
      }
      if (statement.kind != Statement::Kind::label) parse_operands(statement);
    }
    return statement;
  }

  std::vector<Statement> parse_body(int depth) {
    check_nesting(depth);
    std::vector<Statement> body;
    while (!lexer_.accept("}")) {
      if (!accept_annotation() && !lexer_.accept(";")) body.push_back(parse_statement(depth));
    }
    return body;
  }

  void parse_function(bool is_entry) {
    Function function{.is_entry = is_entry};
    const char* start = lexer_.peek().text.data();
    if (!is_entry) function.results = parse_parameters();
    function.name = lexer_.expect(Kind::word, "a name").text;
    function.parameters = parse_parameters();
    while (lexer_.peek().kind == Kind::directive) {
      if (accept_annotation()) continue;
      auto& values = function.directives[lexer_.take().text.substr(1)];
      while (lexer_.peek().kind == Kind::number) {
        values.push_back(parse_count());
        lexer_.accept(",");
      }
    }
    source_ = {};
    function.is_defined = lexer_.accept("{");
    if (function.is_defined) {
      function.body = parse_body(1);
    } else {
      lexer_.expect(";");
    }
    function.text_bytes = lexer_.peek().text.data() - start;
    module_.functions.push_back(std::move(function));
  }

  void parse_top_level() {
    const Token token = lexer_.peek();
    if (accept_annotation()) return;
    if (is_space(token.text)) return parse_declaration(module_.variables);
    if (lexer_.accept(".entry") || lexer_.accept(".func")) return parse_function(token.text == ".entry");
    if (lexer_.accept(".section")) return skip_past("}");
    if (lexer_.accept(".target")) {
      module_.target = lexer_.expect(Kind::word, "a target").text;
      while (lexer_.accept(",")) lexer_.take();
    } else if (lexer_.accept(".version")) {
      lexer_.expect(Kind::number, "a version");
    } else if (lexer_.accept(".address_size")) {
      if (!lexer_.accept("64"))
        lexer_.fail("the emulator has only 64-bit addresses", ErrorCode::unsupported_ptx);
    } else if (is_one_of(token.text, {".visible", ".extern", ".weak", ".common"})) {
      lexer_.take();
    } else {
      lexer_.fail_expecting("a directive");
    }
  }

  Lexer lexer_;
  Module module_;
  SourceLine source_;
  std::map<std::array<uint64_t, 3>, SourceLine> callers_;
};

}  // namespace

Module parse(std::string_view text, std::string_view source_name) {
  return Parser(text, source_name).parse_module();
}

}  // namespace smalt::emulator::syntax
