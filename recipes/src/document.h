#pragma once

#include <string>
#include "tasks/yaml.h"

namespace stretto::recipes {

using yaml::entries_of;
using yaml::largest_document;
using yaml::Node;
using yaml::parse_document;
using yaml::to_yaml;

/// Gives the sections that Composer once spelled in the singular their present names.
void rename_old_sections(Node& map);

// In a dotted key, a step into a list is an index or the name of a component.

void assign(Node& root, const std::string& dotted_key, Node value);
/// A key that is not there is a UsageError.
Node value_at(Node root, const std::string& dotted_key);
/// For messages.
std::string origin_of_override(const std::string& assignment);
/// Applies "dotted.key=value".
void apply_override(Node& root, const std::string& assignment);

}  // namespace stretto::recipes
