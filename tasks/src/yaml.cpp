#include "tasks/yaml.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <set>
#include <utility>

#include "core/check.h"
#include "core/text.h"

namespace stretto::yaml {
namespace {

constexpr int deepest_nesting = 32;
constexpr int64_t most_nodes = 20'000;
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

class Converter {
 public:
  Converter(std::string_view text, const std::string& origin, bool cite_lines)
      : text_(text), origin_(origin), cite_lines_(cite_lines) {}

  std::string origin_of(const YAML::Mark& mark) const {
    return cite_lines_ ? fmt::format("{}:{}", origin_, std::max(mark.line, 0) + 1) : origin_;
  }

  Node convert(const YAML::Node& source, int depth) {
    Node node{.origin = origin_of(source.Mark()), .is_override = !cite_lines_};
    if (depth > deepest_nesting) {
      node.reject(fmt::format("values are nested more than {} deep", deepest_nesting));
    }
    if (++nodes_ > most_nodes) {
      node.reject(fmt::format("there are more than {} values, with aliases expanded", most_nodes));
    }
    if (source.IsScalar()) {
      node.kind = Node::Kind::scalar;
      node.text = counted(source.Scalar(), node);
    } else if (source.IsSequence()) {
      node.kind = Node::Kind::list;
      for (const YAML::Node& item : source) node.children.push_back(convert(item, depth + 1));
    } else if (source.IsMap()) {
      node.kind = Node::Kind::map;
      convert_entries(source, depth, node);
    } else if (const auto at = static_cast<size_t>(source.Mark().pos);
               at < text_.size() && text_[at] == '~') {
      node.text.push_back('~');
    }
    return node;
  }

 private:
  std::string counted(std::string text, const Node& node) {
    bytes_ += std::ssize(text);
    if (bytes_ > largest_document) {
      node.reject(
          fmt::format("there are more than {} bytes, with aliases expanded", largest_document));
    }
    return text;
  }

  void convert_entries(const YAML::Node& source, int depth, Node& map) {
    std::set<std::string> keys;
    std::vector<Node> inherited;
    for (const auto& entry : source) {
      Node child = convert(entry.second, depth + 1);
      child.origin = origin_of(entry.first.Mark());
      if (!entry.first.IsScalar()) child.reject("a key must be a name");
      child.key = counted(entry.first.Scalar(), child);
      if (child.key != "<<") {
        if (!keys.insert(child.key).second) {
          child.reject(fmt::format("the key {} is given twice", in_quotes(child.key)));
        }
        map.children.push_back(std::move(child));
        continue;
      }
      for (const Node& parent :
           child.kind == Node::Kind::list ? child.children : std::vector{child}) {
        if (parent.kind != Node::Kind::map) child.reject("only mappings can be merged with <<");
        inherited.insert(inherited.end(), parent.children.begin(), parent.children.end());
      }
    }
    for (Node& child : inherited) {
      if (keys.insert(child.key).second) map.children.push_back(std::move(child));
    }
  }

  std::string_view text_;
  const std::string& origin_;
  bool cite_lines_;
  int64_t nodes_ = 0;
  int64_t bytes_ = 0;
};

/// Anything after a second "---" would otherwise be dropped without a word.
void reject_further_documents(const std::string& text, const Converter& converter) {
  bool has_content = false;
  YAML::Mark separator = YAML::Mark::null_mark();
  int number = 0;
  for (const std::string& line : split(text, '\n')) {
    const std::string_view content = trimmed(line);
    if (line.starts_with("---") || line.starts_with("...")) {
      if (has_content) separator.line = number;
    } else if (!content.empty() && !content.starts_with('#') && !line.starts_with('%')) {
      require<UsageError>(separator.line < 0,
                          "{}: a second document starts here, and a recipe is only one",
                          converter.origin_of(separator));
      has_content = true;
    }
    ++number;
  }
}

void emit(YAML::Emitter& out, const Node& node) {
  if (node.kind == Node::Kind::null) {
    out << YAML::Null;
  } else if (node.kind == Node::Kind::scalar) {
    out << node.text;
  } else {
    const bool is_map = node.kind == Node::Kind::map;
    const auto is_scalar = [](const Node& child) { return child.kind == Node::Kind::scalar; };
    if (node.children.empty() || (!is_map && std::ranges::all_of(node.children, is_scalar))) {
      out << YAML::Flow;
    }
    out << (is_map ? YAML::BeginMap : YAML::BeginSeq);
    for (const Node& child : node.children) {
      if (is_map) out << YAML::Key << child.key << YAML::Value;
      emit(out, child);
    }
    out << (is_map ? YAML::EndMap : YAML::EndSeq);
  }
}

}  // namespace

const Node* Node::find(std::string_view name) const {
  const auto found = std::ranges::find(children, name, &Node::key);
  return found != children.end() ? &*found : nullptr;
}

Node* Node::find(std::string_view name) {
  return const_cast<Node*>(std::as_const(*this).find(name));
}

void Node::reject(std::string_view reason) const { fail<UsageError>("{}: {}", origin, reason); }

std::vector<Node> entries_of(const Node* section) {
  if (section == nullptr) return {};
  if (section->kind == Node::Kind::scalar)
    return {{.key = section->text, .origin = section->origin}};
  if (section->kind != Node::Kind::list) return section->children;
  std::vector<Node> entries;
  for (const Node& item : section->children) {
    if (item.kind == Node::Kind::list) item.reject("expected a component, not a list");
    for (Node& entry : entries_of(&item)) entries.push_back(std::move(entry));
  }
  return entries;
}

Node parse_document(std::string_view yaml, const std::string& origin, bool cite_lines) {
  require<UsageError>(std::ssize(yaml) <= largest_document,
                      "{} is longer than the limit of {} bytes", origin, largest_document);
  if (yaml.starts_with(byte_order_mark)) yaml.remove_prefix(byte_order_mark.size());
  std::string text(yaml);
  // Old Mac line ends, which YAML allows and the parser does not. UTF-16 has zero bytes, and is
  // left to it.
  if (text.find_first_of(std::string_view("\n\0", 2)) == std::string::npos) {
    std::ranges::replace(text, '\r', '\n');
  }

  Converter converter(text, origin, cite_lines);
  try {
    reject_further_documents(text, converter);
    return converter.convert(YAML::Load(text), 0);
  } catch (const YAML::Exception& error) {
    const bool has_tabs = text.find("\n\t") != std::string::npos;
    fail<UsageError>("{}: this is not valid YAML: {}{}", converter.origin_of(error.mark), error.msg,
                     has_tabs ? " (indent with spaces, not tabs)"
                              : " (check this line and the one before: the indentation, the "
                                "brackets, and a plain ': ' after each key)");
  }
}

std::string to_yaml(const Node& node) {
  YAML::Emitter out;
  emit(out, node);
  return std::string(out.c_str()) + "\n";
}

}  // namespace stretto::yaml
