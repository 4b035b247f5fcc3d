#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "stretto/data/tokenizer.h"

namespace stretto::tasks {

/// Turns tokens into text as they come. A token's text may depend on the one before, and a letter
/// may take several, so the last few are decoded together.
class TextStream {
 public:
  /// `before` is the token that the text follows without a break, if there is one.
  TextStream(data::TokenizerPtr tokenizer, std::vector<int64_t> before)
      : tokenizer_(std::move(tokenizer)),
        window_(std::move(before)),
        given_(tokenizer_->decode(window_)) {}

  /// The text that is now certain.
  std::string add(int64_t token) {
    constexpr size_t longest_letter = 4;
    window_.push_back(token);
    waiting_.push_back(token);
    const std::string text = tokenizer_->decode(window_);
    const bool is_unfinished = text.ends_with("\uFFFD") && waiting_.size() < 2 * longest_letter;
    return is_unfinished ? "" : finish();
  }

  /// All the rest.
  std::string finish() {
    if (waiting_.empty()) return "";
    const std::string text = tokenizer_->decode(window_);
    std::string fresh = text.substr(std::min(given_.size(), text.size()));
    window_ = std::exchange(waiting_, {});
    given_ = tokenizer_->decode(window_);
    return fresh;
  }

 private:
  data::TokenizerPtr tokenizer_;
  std::vector<int64_t> window_;  // The tokens of the last piece, and those that are waiting.
  std::vector<int64_t> waiting_;
  std::string given_;  // The text of the former.
};

}  // namespace stretto::tasks
