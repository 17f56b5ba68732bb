#pragma once

#include <smalt/error.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace smalt::emulator::syntax {

struct Token {
  enum class Kind : uint8_t {
    end,
    word,       ///< A name, or an opcode with all its modifiers
    directive,  ///< `.reg`
    number,
    string,  ///< With its quotes
    punctuation,
  };
  Kind kind = Kind::end;
  std::string_view text;
  int line = 1;
};

/// Cuts PTX into tokens, one ahead of the parser.
class Lexer {
 public:
  Lexer(std::string_view text, std::string_view source_name);

  const Token& peek() const { return next_; }
  Token take();
  /// Takes the next token if it reads `text`.
  bool accept(std::string_view text);
  void expect(std::string_view text);
  Token expect(Token::Kind kind, std::string_view what);

  /// Throws an `Error` at the next token's line.
  [[noreturn]] void fail(const std::string& message, ErrorCode code = ErrorCode::invalid_ptx) const;
  [[noreturn]] void fail_expecting(std::string_view what) const;

 private:
  char at(size_t position) const { return position < text_.size() ? text_[position] : '\0'; }
  void skip_blanks_and_comments();
  void skip_name(bool spans_dots);
  void skip_number();
  void skip_string();
  void advance();

  std::string_view text_;
  std::string_view source_name_;
  size_t position_ = 0;
  Token next_;
};

}  // namespace smalt::emulator::syntax
