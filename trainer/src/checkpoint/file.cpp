#include "trainer/checkpoint/file.h"

#include <fnmatch.h>

#include "core/text.h"

namespace stretto {

bool matches_key(const std::string& pattern, const std::string& path) {
  constexpr std::string_view state_prefix = "state/";
  constexpr std::string_view model_prefix = "model/";
  const std::string own =
      pattern.starts_with(state_prefix) ? pattern.substr(state_prefix.size()) : pattern;
  const auto matches = [&](const std::string& text) {
    return fnmatch(own.c_str(), percent_decoded(text).c_str(), FNM_LEADING_DIR | FNM_PATHNAME) == 0;
  };
  return matches(path) ||
         (path.starts_with(model_prefix) && matches(path.substr(model_prefix.size())));
}

std::vector<std::string> drop_keys(Checkpoint& checkpoint,
                                   const std::vector<std::string>& patterns) {
  std::vector<std::string> idle;
  for (const std::string& pattern : patterns) {
    const auto is_dropped = [&](const auto& entry) {
      return !entry.first.starts_with("file/") && matches_key(pattern, entry.first);
    };
    if (std::erase_if(checkpoint.tensors, is_dropped) +
            std::erase_if(checkpoint.metadata, is_dropped) ==
        0)
      idle.push_back(pattern);
  }
  return idle;
}

}  // namespace stretto
