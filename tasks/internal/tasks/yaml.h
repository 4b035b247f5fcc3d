#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stretto::yaml {

inline constexpr int64_t largest_document = 1 << 20;

/// A YAML value that knows where it was written.
struct Node {
  enum class Kind : uint8_t { null, scalar, list, map };

  Kind kind = Kind::null;
  std::string key{};   ///< In its parent, if that is a map.
  std::string text{};  ///< Of a scalar; "~" for a null that was written so.
  std::vector<Node> children{};
  std::string origin{};  ///< "file:line", or the argument that set it.
  bool is_override = false;

  const Node* find(std::string_view name) const;
  Node* find(std::string_view name);

  /// Throws a UsageError that starts with the origin.
  [[noreturn]] void reject(std::string_view reason) const;
};

/// Expands aliases and merge keys, within limits on depth and size. With `cite_lines`, each node's
/// origin is `origin` and its line.
Node parse_document(std::string_view yaml, const std::string& origin, bool cite_lines = true);

/// Leaves a scalar's type to the option that reads it, so only its syntax decides whether it is
/// quoted.
std::string to_yaml(const Node& node);

/// The components in a section, each as a node whose key is its name. A section is a list or a
/// mapping, and a bare name stands for a component with its defaults.
std::vector<Node> entries_of(const Node* section);

}  // namespace stretto::yaml
