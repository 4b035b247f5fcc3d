#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include "stretto/data/text.h"

namespace stretto::data {

/// With its special tokens, and without padding.
struct TokenRow {
  std::vector<int32_t> ids{};
  size_t pair_start = SIZE_MAX;
  std::string label{};
  bool is_truncated = false;
};

/// A dataset of texts as rows of tokens. A text with a row of its own is tokenized when it is
/// read, as its ids would take more memory than it does.
class TokenRows : public Dataset {
 public:
  int64_t size() const override { return is_streamed_ ? texts_->size() : std::ssize(rows_); }
  int64_t epoch_size() const override { return is_streamed_ ? texts_->epoch_size() : size(); }
  std::unique_ptr<SampleOrder> order(const OrderOptions& options) const override {
    return is_streamed_ ? texts_->order(options) : nullptr;
  }
  std::string name_of(int64_t index) const override {
    return texts_->name_of(is_streamed_ ? index : rows_.at(index).text_index);
  }
  std::string input_of(int64_t index) const override {
    const Text text = text_at(*texts_, is_streamed_ ? index : rows_.at(index).text_index);
    return text.pair.empty() ? text.text : text.text + " [SEP] " + text.pair;
  }

 protected:
  /// `concatenate` fills each row with as many texts as it takes; by default with running ones.
  TokenRows(DatasetPtr texts, TokenizerPtr tokenizer, int64_t length,
            std::optional<bool> concatenate, bool is_quiet = false);

  bool is_streamed() const { return is_streamed_; }
  const Dataset& source() const { return *texts_; }
  const Tokenizer& tokenizer() const { return *tokenizer_; }
  const SpecialTokens& special() const { return special_; }
  int64_t length() const { return length_; }
  TokenRow row(int64_t index) const;
  /// Padded, and without a target.
  Sample sample_of(const TokenRow& row) const;

 private:
  struct RowPlace {
    uint32_t text_index;  ///< Of the text that it starts in.
    int32_t joined;       ///< Among the rows that texts were run into, or -1.
  };

  std::vector<int64_t> encode(const std::string& text, int64_t index) const;
  TokenRow row_of(const Text& text, int64_t index) const;
  void make_rows(std::optional<bool> concatenate, bool is_quiet);

  DatasetPtr texts_;
  TokenizerPtr tokenizer_;
  SpecialTokens special_;
  int64_t length_;
  bool is_streamed_;
  std::vector<RowPlace> rows_;
  std::vector<std::vector<int32_t>> joined_;
  mutable std::atomic<int64_t> streamed_ = 0;
  mutable std::atomic<int64_t> truncated_ = 0;
};

}  // namespace stretto::data
