#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace stretto::data {

/// A string that a tokenizer keeps whole, as in Hugging Face's `tokenizers`.
struct AddedToken {
  std::string content{};
  bool is_special = true;
  bool is_normalized = false;   ///< It is looked for after the text has been cleaned, not before.
  bool is_single_word = false;  ///< It is not found within a word.
};

/// Finds the leftmost of some strings in a text, and of those the longest.
class TokenFinder {
 public:
  void add(const std::string& pattern, int64_t id, bool is_single_word);

  /// Appends the ids of those found, and calls `between` for the text around them.
  void split(std::string_view text, std::vector<int64_t>& ids,
             const std::function<void(std::string_view)>& between) const;

 private:
  struct Pattern {
    int64_t id;
    bool is_single_word;
  };

  std::map<std::string, Pattern, std::less<>> patterns_;
  std::array<std::set<size_t, std::greater<>>, 256> lengths_;  // By the first byte.
};

}  // namespace stretto::data
