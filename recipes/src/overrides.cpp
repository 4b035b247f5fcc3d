#include <algorithm>
#include <charconv>
#include <utility>

#include "core/check.h"
#include "core/text.h"
#include "document.h"
#include "io/uri.h"

namespace stretto::recipes {
namespace {

constexpr size_t longest_path = 32;

std::string present_name(const std::string& key) {
  return key == "optimizer" || key == "scheduler" ? key + "s" : key;
}

bool holds_several(const std::string& section) {
  return section == "algorithms" || section == "schedulers" || section == "callbacks" ||
         section == "loggers" || section == "metrics";
}

void remove(Node& parent, const Node* descendant) {
  for (auto child = parent.children.begin(); child != parent.children.end(); ++child) {
    if (&*child == descendant) {
      parent.children.erase(child);
      return;
    }
    remove(*child, descendant);
  }
}

/// Finds `key` below `parent`, or adds it there, written where `blank` was.
Node& descend(Node& parent, const std::string& key, const Node& blank) {
  if (parent.kind == Node::Kind::scalar) {
    // A component that was only named may now get options, or company.
    parent.children = {{.key = std::exchange(parent.text, ""), .origin = parent.origin}};
  }
  if (parent.kind != Node::Kind::list) {
    parent.kind = Node::Kind::map;
    if (Node* child = parent.find(key)) return *child;
    parent.children.push_back(blank);
    parent.children.back().key = key;
    return parent.children.back();
  }

  size_t index = 0;
  if (std::from_chars(key.data(), key.data() + key.size(), index).ptr == key.data() + key.size()) {
    if (index >= parent.children.size()) {
      blank.reject(fmt::format("there is no item {} in a list of {}, counting from 0", key,
                               parent.children.size()));
    }
    return parent.children[index];
  }
  const auto names_it = [&](const Node& item) {
    return item.text == key || item.find(key) != nullptr;
  };
  const auto item = std::ranges::find_if(parent.children, names_it);
  return descend(item != parent.children.end() ? *item : parent.children.emplace_back(blank), key,
                 blank);
}

std::vector<std::string> path_of(const std::string& dotted_key, const Node& place) {
  std::vector<std::string> path = split(trimmed(dotted_key), '.');
  if (std::ranges::count(path, "") > 0 || path.size() > longest_path)
    place.reject("expected a dotted KEY=VALUE, as in optimizers.sgd.lr=0.1");
  path[0] = present_name(path[0]);
  return path;
}

}  // namespace

void rename_old_sections(Node& map) {
  for (Node& entry : map.children) {
    const std::string name = present_name(entry.key);
    if (name != entry.key && map.find(name) != nullptr) {
      entry.reject(fmt::format("'{}' and '{}' are two names for one section", entry.key, name));
    }
    entry.key = name;
  }
}

void assign(Node& root, const std::string& dotted_key, Node value) {
  const Node blank{.origin = value.origin, .is_override = true};
  const std::vector<std::string> path = path_of(dotted_key, blank);
  Node* target = &root;
  for (const std::string& key : path) target = &descend(*target, key, blank);
  if (value.kind == Node::Kind::null && path.size() == 2 && holds_several(path[0])) {
    remove(descend(root, path[0], blank), target);
    return;
  }
  value.key = target->key;
  *target = std::move(value);
}

Node value_at(Node root, const std::string& dotted_key) {
  const Node blank{.origin = "reading " + in_quotes(dotted_key), .is_override = true};
  Node* target = &root;
  for (const std::string& key : path_of(dotted_key, blank)) {
    target = &descend(*target, key, blank);
    if (target->is_override)
      blank.reject(fmt::format("the recipe has no {} there", in_quotes(key)));
  }
  return *target;
}

std::string origin_of_override(const std::string& assignment) {
  // A URI in the value may hold a secret.
  const size_t shown = data::is_uri(assignment)
                           ? std::min(assignment.find('='), assignment.find("://"))
                           : std::string::npos;
  return "argument " + in_quotes(assignment.substr(0, shown));
}

void apply_override(Node& root, const std::string& assignment) {
  const size_t equals = assignment.find('=');
  const Node blank{.origin = origin_of_override(assignment)};
  if (equals == std::string::npos) blank.reject("expected KEY=VALUE, as in max_duration=1ep");
  assign(root, assignment.substr(0, equals),
         parse_document(assignment.substr(equals + 1), blank.origin, false));
}

}  // namespace stretto::recipes
