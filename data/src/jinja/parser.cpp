#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "core/check.h"
#include "core/text.h"
#include "jinja/lexer.h"
#include "jinja/syntax.h"

namespace stretto::data::jinja {
namespace {

using Words = std::initializer_list<std::string_view>;

class Parser {
 public:
  explicit Parser(std::string_view source) : tokens_(tokens_of(source)) {}

  Node whole() { return block({}); }

 private:
  using Kind = Node::Kind;
  using Nodes = std::vector<Node>;

  // Each keeps the parser, and whatever walks the tree, within the stack.
  static constexpr int deepest_nesting = 48;
  static constexpr int deepest_tree = 200;

  class Nesting {
   public:
    explicit Nesting(Parser& parser) : parser_(parser) {
      if (parser.nesting_ == deepest_nesting) parser.refuse("it is nested too deeply");
      ++parser.nesting_;
    }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --parser_.nesting_; }

   private:
    Parser& parser_;
  };

  const Token& peek(size_t ahead = 0) const {
    return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
  }
  bool sees(Words words, size_t ahead = 0) const {
    const Token& token = peek(ahead);
    return (token.kind == Token::Kind::name || token.kind == Token::Kind::mark) &&
           std::ranges::count(words, token.text) > 0;
  }
  std::string take() { return tokens_[std::min(at_++, tokens_.size() - 1)].text; }
  bool accept(std::string_view word) { return sees({word}) && !take().empty(); }

  [[noreturn]] void refuse(const std::string& cause) const {
    fail("line {}: {}", peek().line, cause);
  }
  [[noreturn]] void expected(std::string_view what) const {
    refuse(fmt::format("expected {}, not {}", what,
                       peek().kind == Token::Kind::end ? "the end" : in_quotes(peek().text)));
  }
  void expect(std::string_view word) {
    if (!accept(word)) expected(word);
  }
  std::string name() {
    if (peek().kind != Token::Kind::name) expected("a name");
    return take();
  }

  Node node_of(Kind kind, std::string name, Nodes children) const {
    Node made{kind, std::move(name), std::move(children), {}, peek().line};
    for (const Node& child : made.children) made.depth = std::max(made.depth, child.depth + 1);
    if (made.depth > deepest_tree) refuse("it is nested too deeply");
    return made;
  }
  template <class... Children>
  Node node(Kind kind, std::string name, Children... children) const {
    Nodes all;
    (all.push_back(std::move(children)), ...);
    return node_of(kind, std::move(name), std::move(all));
  }
  Node literal(Value value) const { return {Kind::literal, {}, {}, std::move(value), peek().line}; }

  /// Up to one of the tags in `ends`, whose name is left to be read; or with none, up to the end.
  Node block(Words ends) {
    const Nesting nesting(*this);
    Nodes parts;
    while (peek().kind != Token::Kind::end) {
      if (peek().kind == Token::Kind::text) {
        parts.push_back(node(Kind::output, "", literal(take())));
      } else if (accept("{{")) {
        parts.push_back(node(Kind::output, "", expressions()));
        expect("}}");
      } else {
        expect("{%");
        if (sees(ends)) return node_of(Kind::block, "", std::move(parts));
        parts.push_back(statement());
        expect("%}");
      }
    }
    if (ends.size() > 0) expected(*std::rbegin(ends));
    return node_of(Kind::block, "", std::move(parts));
  }

  Node body(Words ends) {
    expect("%}");
    return block(ends);
  }
  Node body_until(std::string_view end) {
    Node result = body({end});
    expect(end);
    return result;
  }
  Node else_branch(std::string_view end) {
    Node result = accept("else") ? body({end}) : node(Kind::block, "");
    expect(end);
    return result;
  }

  Node statement() {
    const std::string word = name();
    if (word == "if") return branches();
    if (word == "for") return loop();
    if (word == "set") return assignment();
    if (word == "macro") return macro();
    if (word == "break" || word == "continue") return node(Kind::jump, word);
    if (word == "generation") return body_until("endgeneration");
    refuse(
        fmt::format("the statement {} is {}", in_quotes(word),
                    word.starts_with("e") && word != "extends" ? "out of place" : "not supported"));
  }

  Node branches() {
    const Nesting nesting(*this);
    Node condition = expressions();
    Node then = body({"elif", "else", "endif"});
    Node otherwise = accept("elif") ? branches() : else_branch("endif");
    return node(Kind::conditional, "", std::move(condition), std::move(then), std::move(otherwise));
  }

  Node target() {
    const bool has_brackets = accept("(");
    Nodes names;
    do names.push_back(node(Kind::variable, name()));
    while (accept(","));
    if (has_brackets) expect(")");
    if (names.size() > 1) return node_of(Kind::tuple, "", std::move(names));
    return accept(".") ? node(Kind::subscript, "", std::move(names[0]), literal(name()))
                       : std::move(names[0]);
  }

  Node loop() {
    Node names = target();
    expect("in");
    Node values = operation(0);
    Node condition = accept("if") ? expression() : literal(true);
    Node inside = body({"else", "endfor"});
    return node(Kind::loop, "", std::move(names), std::move(values), std::move(condition),
                std::move(inside), else_branch("endfor"));
  }

  Node assignment() {
    Node names = target();
    Node value = accept("=") ? expressions() : node(Kind::capture, "", body_until("endset"));
    return node(Kind::assignment, "", std::move(names), std::move(value));
  }

  Node macro() {
    const std::string own = name();
    expect("(");
    Nodes parts = listed(")", [&](Nodes& all) {
      const std::string parameter = name();
      all.push_back(node(Kind::keyword, parameter,
                         accept("=") ? expression() : literal(Undefined{parameter})));
    });
    parts.push_back(body_until("endmacro"));
    return node_of(Kind::macro, own, std::move(parts));
  }

  /// Parts with commas between them, and then `closing`.
  template <class Read>
  Nodes listed(std::string_view closing, const Read& read, Nodes all = {}) {
    while (!accept(closing)) {
      read(all);
      if (!sees({closing})) expect(",");
    }
    return all;
  }

  /// Several make a tuple.
  Node expressions() {
    Nodes all;
    all.push_back(expression());
    if (!sees({","})) return std::move(all[0]);
    while (accept(",") && !sees({")", "}}", "%}"})) all.push_back(expression());
    return node_of(Kind::tuple, "", std::move(all));
  }

  Node expression() {
    const Nesting nesting(*this);
    Node value = operation(0);
    while (accept("if")) {
      Node condition = operation(0);
      Node otherwise = accept("else") ? expression() : literal({});
      value =
          node(Kind::conditional, "", std::move(condition), std::move(value), std::move(otherwise));
    }
    return value;
  }

  static constexpr int comparing = 3;
  static constexpr int tightest = 7;

  /// How tightly the next token binds, if it is a binary operator; or else -1.
  int binding() const {
    if (sees({"==", "!=", "<", "<=", ">", ">=", "in"}) || (sees({"not"}) && sees({"in"}, 1)))
      return comparing;
    return sees({"or"})                  ? 0
           : sees({"and"})               ? 1
           : sees({"+", "-"})            ? 4
           : sees({"~"})                 ? 5
           : sees({"*", "/", "//", "%"}) ? 6
           : sees({"**"})                ? tightest
                                         : -1;
  }

  /// With the operators that bind at least as tightly as `least`.
  Node operation(int least) {
    Node left = least < comparing && accept("not") ? negation() : filtered(signed_value());
    for (int before = -1, level = 0; (level = binding()) >= least; before = level) {
      if (level == comparing && before == comparing)
        refuse("chained comparisons are not supported");
      const std::string name = accept("not") ? "not " + take() : take();
      left = node(Kind::operation, name, std::move(left), operation(level + 1));
    }
    return left;
  }

  Node negation() {
    const Nesting nesting(*this);
    return node(Kind::operation, "not", operation(comparing - 1));
  }

  Node signed_value() {
    if (!sees({"-", "+"})) return with_postfixes(primary());
    const Nesting nesting(*this);
    const std::string sign = take();
    return node(Kind::operation, sign, literal(int64_t{0}), signed_value());
  }

  Node number() {
    const std::optional<double> value = parse_number(peek().text);
    const bool is_whole = peek().text.find_first_of(".eE") == std::string::npos;
    if (!value || (is_whole && *value >= 0x1p53)) expected("a number");
    take();
    return literal(is_whole ? Value(static_cast<int64_t>(*value)) : *value);
  }

  Node primary() {
    if (peek().kind == Token::Kind::number) return number();
    if (peek().kind == Token::Kind::string) {
      std::string text;
      while (peek().kind == Token::Kind::string) text += take();
      return literal(text);
    }
    if (accept("true") || accept("True")) return literal(true);
    if (accept("false") || accept("False")) return literal(false);
    if (accept("none") || accept("None")) return literal(nullptr);
    if (accept("["))
      return node_of(Kind::list, "", listed("]", [&](Nodes& all) { all.push_back(expression()); }));
    if (accept("{")) {
      return node_of(Kind::dictionary, "", listed("}", [&](Nodes& all) {
                       all.push_back(expression());
                       expect(":");
                       all.push_back(expression());
                     }));
    }
    if (accept("(")) {
      Node inner = sees({")"}) ? node(Kind::tuple, "") : expressions();
      expect(")");
      return inner;
    }
    if (peek().kind != Token::Kind::name) expected("a value");
    const std::string word = take();
    return sees({"("}) ? node_of(Kind::call, word, arguments({})) : node(Kind::variable, word);
  }

  /// Added to `all`, if any follow.
  Nodes arguments(Nodes all) {
    const auto read = [&](Nodes& list) {
      const std::string keyword = sees({"="}, 1) ? name() : "";
      list.push_back(accept("=") ? node(Kind::keyword, keyword, expression()) : expression());
    };
    return accept("(") ? listed(")", read, std::move(all)) : std::move(all);
  }

  Node call_on(Kind kind, const std::string& name, Node object) {
    Nodes all;
    all.push_back(std::move(object));
    return node_of(kind, name, arguments(std::move(all)));
  }

  Node subscript(Node object) {
    const auto part = [&] { return sees({":", "]"}) ? literal(nullptr) : expression(); };
    Node start = part();
    if (accept("]")) return node(Kind::subscript, "", std::move(object), std::move(start));
    expect(":");
    Node stop = part();
    Node step = accept(":") ? part() : literal(nullptr);
    expect("]");
    return node(Kind::slice, "", std::move(object), std::move(start), std::move(stop),
                std::move(step));
  }

  Node with_postfixes(Node object) {
    while (sees({".", "["})) {
      if (take() == "[") {
        object = subscript(std::move(object));
      } else if (sees({"("}, 1)) {
        object = call_on(Kind::method, name(), std::move(object));
      } else {
        Node key = peek().kind == Token::Kind::number ? number() : literal(name());
        object = node(Kind::subscript, "", std::move(object), std::move(key));
      }
    }
    return object;
  }

  /// Its one argument needs no brackets.
  Node test(Node object) {
    const bool is_negated = accept("not");
    const std::string word = name();
    const bool has_bare_argument = (peek().kind != Token::Kind::mark || sees({"[", "{"})) &&
                                   !sees({"else", "or", "and", "if", "is"});
    Node result = has_bare_argument
                      ? node(Kind::test, word, std::move(object), with_postfixes(primary()))
                      : call_on(Kind::test, word, std::move(object));
    return is_negated ? node(Kind::operation, "not", std::move(result)) : std::move(result);
  }

  Node filtered(Node object) {
    while (sees({"|", "is"})) {
      object = take() == "|" ? call_on(Kind::filter, name(), std::move(object))
                             : test(std::move(object));
    }
    return object;
  }

  std::vector<Token> tokens_;
  size_t at_ = 0;
  int nesting_ = 0;
};

}  // namespace

Node parse(std::string_view source) { return Parser(source).whole(); }

}  // namespace stretto::data::jinja
