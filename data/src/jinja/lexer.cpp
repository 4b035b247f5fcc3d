#include "jinja/lexer.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/check.h"
#include "core/text.h"
#include "data/text/decoding.h"
#include "jinja/strings.h"

namespace stretto::data::jinja {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_name_letter(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : rest_(source) {
    if (rest_.ends_with('\n')) rest_.remove_suffix(1);
  }

  std::vector<Token> run() {
    for (bool starts_line = true; !rest_.empty();) {
      const char kind = read_text(starts_line);
      if (kind == '\0') break;
      const char modifier = kind == '#' ? skip_comment() : read_tag(kind);
      const std::string_view before = rest_;
      if (modifier == '-') take(span([](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }));
      if (modifier == '\0' && kind != '{') accept("\n");
      starts_line = before.substr(0, before.size() - rest_.size()).ends_with('\n');
    }
    add(Token::Kind::end, "");
    return std::move(tokens_);
  }

 private:
  void add(Token::Kind kind, std::string_view text) {
    tokens_.push_back({kind, std::string(text), line_});
  }
  char next(size_t ahead = 0) const { return ahead < rest_.size() ? rest_[ahead] : '\0'; }

  size_t span(bool (*belongs)(char), size_t from = 0) const {
    while (from < rest_.size() && belongs(rest_[from])) ++from;
    return from;
  }

  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    line_ += std::ranges::count(taken, '\n');
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool accept(std::string_view text) {
    return rest_.starts_with(text) && !take(text.size()).empty();
  }

  /// Up to and with the next tag's opening. Returns the second letter of that, or 0 at the end.
  char read_text(bool starts_line) {
    size_t at = 0;
    while (at < rest_.size() &&
           (rest_[at] != '{' || std::string_view("{%#").find(next(at + 1)) == std::string::npos))
      ++at;
    std::string_view text = take(at);
    const char kind = next(1);
    take(2);
    if (accept("-")) {
      text = stripped(text, false, true);
    } else if (!accept("+") && (kind == '%' || kind == '#')) {
      const size_t line = text.rfind('\n') + 1;
      if ((line > 0 || starts_line) && stripped(text.substr(line), true, true).empty())
        text = text.substr(0, line);
    }
    if (!text.empty()) add(Token::Kind::text, text);
    return kind;
  }

  // These two return the - or + before the tag's closing, or 0.

  char skip_comment() {
    const size_t end = rest_.find("#}");
    require(end != std::string_view::npos, "line {}: a comment has no end", line_);
    const std::string_view comment = take(end);
    take(2);
    return comment.ends_with('-') || comment.ends_with('+') ? comment.back() : '\0';
  }

  char read_tag(char kind) {
    const std::string closing = kind == '{' ? "}}" : "%}";
    add(Token::Kind::mark, std::string{'{', kind});
    for (int braces = 0;;) {
      take(span([](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }));
      require(!rest_.empty(), "line {}: {} is missing", line_, closing);
      const char modifier = next() == '-' || (next() == '+' && kind == '%') ? next() : '\0';
      if (braces == 0 && accept(modifier != '\0' ? modifier + closing : closing)) {
        add(Token::Kind::mark, closing);
        return modifier;
      }
      braces += next() == '{' ? 1 : next() == '}' ? -1 : 0;
      read_token();
    }
  }

  void read_token() {
    if (next() == '"' || next() == '\'') return add(Token::Kind::string, read_string());
    if (is_digit(next())) {
      size_t end = span(is_digit);
      const bool is_index = tokens_.back().kind == Token::Kind::mark && tokens_.back().text == ".";
      if (!is_index && next(end) == '.' && is_digit(next(end + 1))) end = span(is_digit, end + 1);
      return add(Token::Kind::number, take(span(is_name_letter, end)));
    }
    if (is_name_letter(next())) return add(Token::Kind::name, take(span(is_name_letter)));
    for (const std::string_view pair : {"==", "!=", "<=", ">=", "//", "**"}) {
      if (accept(pair)) return add(Token::Kind::mark, pair);
    }
    add(Token::Kind::mark, take(1));
  }

  std::string read_string() {
    const char quote = take(1)[0];
    std::string text;
    while (next() != quote) {
      require(!rest_.empty(), "line {}: a string has no end", line_);
      accept("\\") ? read_escape(text) : void(text += take(1));
    }
    take(1);
    return text;
  }

  /// As in Python, a backslash before anything else stays.
  void read_escape(std::string& text) {
    constexpr std::string_view letters = "\\'\"nrtabfv0";
    constexpr std::array meanings{'\\', '\'', '"', '\n', '\r', '\t', '\a', '\b', '\f', '\v', '\0'};
    const size_t digits = next() == 'x' ? 2 : next() == 'u' ? 4 : next() == 'U' ? 8 : 0;
    if (const size_t place = letters.find(next()); place != std::string_view::npos) {
      text += meanings.at(place);
      take(1);
    } else if (digits > 0) {
      const std::string_view hex = take(1 + digits).substr(1);
      uint32_t code = 0;
      const char* end = std::from_chars(hex.data(), hex.data() + hex.size(), code, 16).ptr;
      require(end == hex.data() + digits && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF),
              "line {}: {} is not the code of a letter", line_, in_quotes(hex));
      append_utf8(code, text);
    } else if (!accept("\n")) {
      text += '\\';
    }
  }

  std::string_view rest_;
  int64_t line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokens_of(std::string_view source) {
  std::string text;  // Jinja reads every kind of line break as \n.
  for (size_t i = 0; i < source.size(); ++i) {
    if (!source.substr(i).starts_with("\r\n")) text += source[i] == '\r' ? '\n' : source[i];
  }
  return Lexer(text).run();
}

}  // namespace stretto::data::jinja
