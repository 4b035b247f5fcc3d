#include "jinja/render.h"

#include <algorithm>
#include <deque>
#include <span>

#include "core/check.h"
#include "core/text.h"
#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "jinja/printing.h"

namespace stretto::data::jinja {
namespace {

class Renderer {
 public:
  explicit Renderer(const Namespace& variables) : globals_{variables} {
    constexpr int64_t least_fuel = int64_t{1} << 28;
    constexpr int64_t fuel_per_byte = 256;
    fuel_ = least_fuel;
    for (const auto& entry : variables) fuel_ += fuel_per_byte * entry.second.weight();
  }

  std::string run(const Node& root) try {
    return captured(root, globals_);
  } catch (const Error& error) {
    fail("line {}: {}", line_, error.what());
  }

 private:
  using Kind = Node::Kind;
  enum class Flow : uint8_t { onward, leaves_turn, leaves_loop };

  struct Scope {
    Namespace variables{};
    const Scope* outer = nullptr;
  };

  /// Counts one visit of a node.
  class Visit {
   public:
    Visit(Renderer& renderer, const Node& node) : renderer_(renderer) {
      constexpr int deepest = 400;
      renderer.line_ = node.line;
      renderer.spend(sizeof(Value));
      require(renderer.depth_ < deepest, "macros call each other too deeply");
      ++renderer.depth_;
    }
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit() { --renderer_.depth_; }

   private:
    Renderer& renderer_;
  };

  /// Fuel is counted in bytes that are read or made.
  void spend(int64_t bytes) {
    fuel_ -= bytes;
    require(fuel_ >= 0, "it takes far more steps than a template should");
  }
  Value paid(Value value) {
    spend(value.weight());
    return value;
  }
  /// To index or to count a list is quick, but a string must be read.
  void spend_on_letters(const Value& value) { spend(value.text() != nullptr ? value.weight() : 0); }

  std::string captured(const Node& block, Scope& scope) {
    std::string text;
    require(execute(block, scope, text) == Flow::onward, "break or continue is outside a loop");
    return text;
  }

  Flow execute(const Node& node, Scope& scope, std::string& text) {
    const Visit visit(*this, node);
    const std::vector<Node>& parts = node.children;
    switch (node.kind) {
      case Kind::block:
        for (const Node& part : parts) {
          if (const Flow flow = execute(part, scope, text); flow != Flow::onward) return flow;
        }
        break;
      case Kind::conditional:
        return execute(parts[evaluate(parts[0], scope).is_true() ? 1 : 2], scope, text);
      case Kind::jump: return node.name == "break" ? Flow::leaves_loop : Flow::leaves_turn;
      case Kind::loop: return run_loop(parts, scope, text);
      case Kind::assignment: assign(parts[0], evaluate(parts[1], scope), scope); break;
      case Kind::macro: scope.variables[node.name] = &node; break;
      default:
        text += to_text(paid(evaluate(parts[0], scope)));
        check_weight(static_cast<double>(text.size()));
    }
    return Flow::onward;
  }

  Items elements_of(const Value& value) {
    Items items = value.elements();
    spend(std::ssize(items) * int64_t{sizeof(Value)});
    return items;
  }

  void assign(const Node& target, const Value& value, Scope& scope) {
    if (target.kind == Kind::variable) {
      scope.variables[target.name] = value;
    } else if (target.kind == Kind::tuple) {
      const Items items = elements_of(value);
      require(items.size() == target.children.size(), "{} values cannot be given to {} names",
              items.size(), target.children.size());
      for (size_t i = 0; i < items.size(); ++i) assign(target.children[i], items[i], scope);
    } else {
      const Value object = evaluate(target.children[0], scope);
      const auto* variables = object.get_if<Namespace*>();
      if (variables == nullptr) object.refuse("be changed, as only a namespace can");
      (**variables)[target.children[1].value.as_text()] = value;
    }
  }

  Flow run_loop(const std::vector<Node>& parts, Scope& scope, std::string& text) {
    Items items = elements_of(evaluate(parts[1], scope));
    std::erase_if(items, [&](const Value& item) {
      Scope inner{.outer = &scope};
      assign(parts[0], item, inner);
      return !evaluate(parts[2], inner).is_true();
    });
    if (items.empty()) return execute(parts[4], scope, text);
    Namespace& loop = new_namespace();
    const int64_t count = std::ssize(items);
    for (int64_t i = 0; i < count; ++i) {
      loop = {{"index0", i},           {"index", i + 1},
              {"first", i == 0},       {"last", i == count - 1},
              {"revindex", count - i}, {"revindex0", count - i - 1},
              {"length", count}};
      if (i > 0) loop["previtem"] = items[i - 1];
      if (i + 1 < count) loop["nextitem"] = items[i + 1];
      spend(std::ssize(loop) * int64_t{sizeof(Value)});
      Scope inner{{{"loop", &loop}}, &scope};
      assign(parts[0], items[i], inner);
      if (execute(parts[3], inner, text) == Flow::leaves_loop) break;
    }
    return Flow::onward;
  }

  Namespace& new_namespace() {
    spend(sizeof(Namespace));
    return namespaces_.emplace_back();
  }

  static Value look_up(const std::string& name, const Scope& innermost) {
    for (const Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->variables.find(name); found != scope->variables.end())
        return found->second;
    }
    return is_function(name) ? Value(true)
                             : Undefined{name};  // Templates ask whether there is one.
  }

  Arguments arguments_of(std::span<const Node> nodes, Scope& scope) {
    Arguments arguments;
    for (const Node& node : nodes) {
      if (node.kind == Kind::keyword) {
        arguments.named.emplace_back(node.name, evaluate(node.children[0], scope));
      } else {
        arguments.positional.push_back(evaluate(node, scope));
      }
    }
    return arguments;
  }

  Value call_macro(const Node& macro, const Arguments& arguments) {
    const size_t count = macro.children.size() - 1;
    require(arguments.positional.size() <= count, "the macro {} takes at most {} arguments",
            in_quotes(macro.name), count);
    spend(static_cast<int64_t>(count * (sizeof(Value) + arguments.named.size())));
    Scope inner{.outer = &globals_};
    for (size_t i = 0; i < count; ++i) {
      const Node& parameter = macro.children[i];
      const bool is_given = i < arguments.positional.size() ||
                            std::ranges::count(arguments.named, parameter.name,
                                               &std::pair<std::string, Value>::first) > 0;
      const Value value =
          is_given ? arguments.get(i, parameter.name) : evaluate(parameter.children[0], inner);
      inner.variables[parameter.name] = value;
    }
    return captured(macro.children.back(), inner);
  }

  Value call(const Node& node, Scope& scope) {
    const Arguments arguments = arguments_of(node.children, scope);
    const Value callee = look_up(node.name, scope);
    if (const auto* macro = callee.get_if<const Node*>()) return call_macro(**macro, arguments);
    if (node.name != "namespace") return paid(call_function(node.name, arguments));
    Namespace& variables = new_namespace();
    const Value given = call_function("dict", {arguments.positional});
    for (const auto& [key, value] : *given.entries()) variables[key.as_text()] = paid(value);
    for (const auto& [key, value] : arguments.named) variables[key] = value;
    return &variables;
  }

  /// A method, a filter or a test.
  Value call_on_object(const Node& node, Scope& scope) {
    const Value object = evaluate(node.children[0], scope);
    const Arguments arguments = arguments_of(std::span(node.children).subspan(1), scope);
    const bool is_quick = node.kind == Kind::test ? node.children.size() == 1
                                                  : node.name == "length" || node.name == "get" ||
                                                        node.name == "default";
    is_quick ? spend_on_letters(object) : spend(object.weight());
    spend(arguments.weight());
    if (node.kind == Kind::test) return apply_test(node.name, object, arguments);
    const Value result = node.kind == Kind::filter ? apply_filter(node.name, object, arguments)
                                                   : call_method(object, node.name, arguments);
    return is_quick ? result : paid(result);
  }

  Value operate(const Node& node, Scope& scope) {
    const Value left = evaluate(node.children[0], scope);
    if (node.name == "not") return !left.is_true();
    if (node.name == "and" || node.name == "or")
      return left.is_true() == (node.name == "or") ? left : evaluate(node.children[1], scope);
    return paid(apply_operator(node.name, paid(left), paid(evaluate(node.children[1], scope))));
  }

  Value evaluate(const Node& node, Scope& scope) {
    const Visit visit(*this, node);
    const std::vector<Node>& parts = node.children;
    switch (node.kind) {
      case Kind::literal: return node.value;
      case Kind::variable: return look_up(node.name, scope);
      case Kind::call: return call(node, scope);
      case Kind::method:
      case Kind::filter:
      case Kind::test: return call_on_object(node, scope);
      case Kind::operation: return operate(node, scope);
      case Kind::conditional:
        return evaluate(parts[evaluate(parts[0], scope).is_true() ? 1 : 2], scope);
      case Kind::capture: {
        Scope inner{.outer = &scope};
        return captured(parts[0], inner);
      }
      default: return combine(node.kind, arguments_of(parts, scope).positional);
    }
  }

  Value combine(Kind kind, const Items& values) {
    if (kind == Kind::subscript) {
      spend_on_letters(values[0]);
      return values[0].at(paid(values[1]));
    }
    if (kind == Kind::slice) {
      spend_on_letters(values[0]);
      Value part = slice_of(values[0], values[1], values[2], values[3]);
      spend(part.items() != nullptr ? part.length() * int64_t{sizeof(Value)} : 0);
      return part;
    }
    if (kind != Kind::dictionary) return {values, kind == Kind::tuple};
    Entries entries;
    for (size_t i = 0; i < values.size(); i += 2)
      entries.emplace_back(paid(values[i]), values[i + 1]);
    return entries;
  }

  Scope globals_;
  std::deque<Namespace> namespaces_;
  int64_t fuel_ = 0;
  int64_t line_ = 0;
  int depth_ = 0;
};

}  // namespace

std::string render(const Node& root, const Namespace& variables) {
  return Renderer(variables).run(root);
}

}  // namespace stretto::data::jinja
