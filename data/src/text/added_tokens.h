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
  bool strips_left = false;     ///< It takes in the white space on that side.
  bool strips_right = false;
};

/// Finds the leftmost of some strings in a text, and of those the longest.
class TokenFinder {
 public:
  void add(const std::string& pattern, int64_t id, const AddedToken& token);
  bool has_one_at(std::string_view text) const { return longest_at(text) != nullptr; }

  /// Appends the ids of those found, and calls `between` for the text around them.
  void split(std::string_view text, std::vector<int64_t>& ids,
             const std::function<void(std::string_view)>& between) const;

 private:
  struct Entry {
    int64_t id;
    size_t length;
    AddedToken token;
  };

  /// At the start of a text that is not empty.
  const Entry* longest_at(std::string_view text) const;

  std::map<std::string, Entry, std::less<>> patterns_;
  std::array<std::set<size_t, std::greater<>>, 256> lengths_;  // By the first byte.
};

}  // namespace stretto::data
