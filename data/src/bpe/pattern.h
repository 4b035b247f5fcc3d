#pragma once

#include <memory>
#include <string_view>
#include <vector>

struct re_pattern_buffer;

namespace stretto::data {

/// A regular expression of Oniguruma's, which is the engine that `tokenizers` uses. Any number of
/// threads may use one.
class Pattern {
 public:
  /// With `is_literal`, no letter has a meaning. A bad pattern is a UsageError.
  explicit Pattern(std::string_view source, bool is_literal = false);

  /// Those that are not empty, as parts of `text`, which is valid UTF-8.
  std::vector<std::string_view> matches_in(std::string_view text) const;

 private:
  std::shared_ptr<re_pattern_buffer> regex_;
};

}  // namespace stretto::data
