#include "emulator/syntax/lexer.h"

#include <fmt/core.h>

#include <algorithm>

#include "emulator/limits.h"

namespace smalt::emulator::syntax {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_name_part(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || is_digit(c) || c == '_' || c == '$';
}

}  // namespace

Lexer::Lexer(std::string_view text, std::string_view source_name) : text_(text), source_name_(source_name) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.size() > limits::kTextBytes) {
    fail(fmt::format("the PTX has {} bytes, but the limit is {}", text.size(), limits::kTextBytes),
         ErrorCode::limit_exceeded);
  }
  if (text.starts_with(kByteOrderMark)) position_ = kByteOrderMark.size();
  advance();
}

Token Lexer::take() {
  if (next_.kind == Token::Kind::end) fail("the text ends too early");
  const Token token = next_;
  advance();
  return token;
}

bool Lexer::accept(std::string_view text) {
  if (next_.text != text) return false;
  advance();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text)) fail_expecting(fmt::format("'{}'", text));
}

Token Lexer::expect(Token::Kind kind, std::string_view what) {
  if (next_.kind != kind) fail_expecting(what);
  return take();
}

void Lexer::fail(const std::string& message, ErrorCode code) const {
  throw Error(code, fmt::format("{}:{}", source_name_, next_.line), message);
}

void Lexer::fail_expecting(std::string_view what) const {
  if (next_.kind == Token::Kind::end) fail(fmt::format("expected {}, but the text ends", what));
  fail(fmt::format("expected {}, but found '{}'", what, next_.text.substr(0, 60)));
}

void Lexer::skip_blanks_and_comments() {
  while (position_ < text_.size()) {
    const char c = text_[position_];
    size_t end = position_ + 1;
    if (c == '/' && at(end) == '/') {
      end = std::min(text_.find('\n', end), text_.size());
    } else if (c == '/' && at(end) == '*') {
      end = text_.find("*/", end + 1);
      if (end == std::string_view::npos) fail("a comment never ends");
      end += 2;
    } else if (c != ' ' && (c < '\t' || c > '\r')) {
      return;
    }
    next_.line += std::count(text_.begin() + position_, text_.begin() + end, '\n');
    position_ = end;
  }
}

void Lexer::skip_name(bool spans_dots) {
  for (++position_;; ++position_) {
    const char c = at(position_);
    if (c == ':' && at(position_ + 1) == ':') {
      ++position_;
    } else if (!is_name_part(c) && !(spans_dots && c == '.')) {
      return;
    }
  }
}

void Lexer::skip_number() {
  const bool is_decimal =
      !is_name_part(at(position_ + 1)) || is_digit(at(position_ + 1)) || at(position_) != '0';
  for (++position_;; ++position_) {
    const char c = at(position_);
    const bool is_exponent_sign = is_decimal && (c == '-' || c == '+') && (at(position_ - 1) | 0x20) == 'e';
    if (!is_name_part(c) && c != '.' && !is_exponent_sign) return;
  }
}

void Lexer::skip_string() {
  for (++position_; at(position_) != '"'; position_ += at(position_) == '\\' ? 2 : 1) {
    if (position_ >= text_.size() || at(position_) == '\n') fail("a string never ends");
  }
  ++position_;
}

void Lexer::advance() {
  skip_blanks_and_comments();
  const size_t start = position_;
  const char c = at(start);
  if (start >= text_.size()) {
    next_.kind = Token::Kind::end;
  } else if (is_digit(c)) {
    next_.kind = Token::Kind::number;
    skip_number();
  } else if (c == '.' || c == '%' || is_name_part(c)) {
    next_.kind = c == '.' ? Token::Kind::directive : Token::Kind::word;
    skip_name(c != '.');
  } else if (c == '"') {
    next_.kind = Token::Kind::string;
    skip_string();
  } else if (c > ' ' && c <= '~') {
    next_.kind = Token::Kind::punctuation;
    position_ += (c == '<' || c == '>') && at(start + 1) == c ? 2 : 1;
  } else {
    fail(fmt::format("the byte {:#04x} has no place in PTX", static_cast<unsigned char>(c)));
  }
  next_.text = text_.substr(start, position_ - start);
}

}  // namespace smalt::emulator::syntax
