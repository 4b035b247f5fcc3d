#pragma once

#include <map>
#include <string>
#include <string_view>

namespace stretto::recipes {

/// The YAML of each bundled recipe, by name. Its first line is a comment that sums it up.
const std::map<std::string, std::string_view>& bundled_texts();

}  // namespace stretto::recipes
