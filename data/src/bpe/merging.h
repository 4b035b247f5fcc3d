#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "text/tokenizer_files.h"

namespace stretto::data {

/// The model of a tokenizer.json: its vocabulary and its merges.
class BpeModel {
 public:
  explicit BpeModel(const TokenizerFiles& files);

  /// Appends the ids of a word. Of all neighbours, those whose merge comes first are joined first.
  void encode(const std::string& word, std::vector<int64_t>& ids) const;
  std::optional<int64_t> id_of(const std::string& token) const;
  /// By id.
  const std::vector<std::string>& tokens() const { return tokens_; }
  std::optional<int64_t> unknown() const { return unknown_; }

 private:
  struct Merge {
    int64_t rank;
    int64_t id;
  };

  int64_t pair_of(int64_t left, int64_t right) const { return left * std::ssize(tokens_) + right; }
  std::vector<int64_t> ids_of_letters(const std::string& word) const;

  std::vector<std::string> tokens_;
  std::unordered_map<std::string, int64_t> ids_;
  std::unordered_map<int64_t, Merge> merges_;
  std::optional<int64_t> unknown_;
  bool fuses_unknowns_;
  bool has_byte_fallback_;
  bool ignores_merges_;
};

}  // namespace stretto::data
