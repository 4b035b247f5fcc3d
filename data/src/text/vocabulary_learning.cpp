#include <algorithm>
#include <map>
#include <unordered_map>

#include "core/check.h"
#include "data/text/decoding.h"
#include "text/merge_learner.h"
#include "text/records.h"
#include "text/words.h"

namespace stretto::data {
namespace {

using WordCounts = std::map<std::string, int64_t, std::less<>>;

WordCounts count_words(const Dataset& texts, const BertNormalizer& normalizer) {
  WordCounts counts;
  size_t bytes = 0;
  for (int64_t index = 0; index < texts.size() && bytes < most_learning_bytes; ++index) {
    const Text sample = text_at(texts, index);
    for (const std::string* text : {&sample.text, &sample.pair}) {
      require(!first_invalid_byte(*text), "{} is not valid UTF-8", texts.name_of(index));
      bytes += text->size();
      for_each_word(normalizer.normalized(*text), [&](std::string_view word) {
        if (std::ranges::count_if(word, starts_a_letter) <= longest_word)
          ++counts[std::string(word)];
      });
    }
  }
  return counts;
}

/// Its letters, all but the first as continuations.
std::vector<std::string> spelled_out(const std::string& word) {
  std::vector<std::string> letters;
  for (const char byte : word) {
    if (starts_a_letter(byte)) letters.emplace_back(letters.empty() ? "" : continuation_prefix);
    letters.back().push_back(byte);
  }
  return letters;
}

/// Grows a vocabulary from single letters, by joining the pair of tokens that occurs most often.
class VocabularyLearner {
 public:
  VocabularyLearner(const WordCounts& counts, int64_t size) : size_(size) {
    for (const char* token : {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"}) add_token(token);
    add_alphabet(counts);
    for (const auto& [text, count] : counts) {
      const std::vector<std::string> letters = spelled_out(text);
      if (!std::ranges::all_of(letters, [&](const auto& one) { return ids_.contains(one); }))
        continue;
      std::vector<int32_t> word;
      word.reserve(letters.size());
      for (const std::string& letter : letters) word.push_back(ids_.at(letter));
      merges_.add_word(std::move(word), count);
    }
  }

  std::vector<std::string> learn() {
    const auto joined = [&](MergeLearner::Pair pair) {
      return add_token(tokens_[pair.first] +
                       tokens_[pair.second].substr(continuation_prefix.size()));
    };
    while (std::ssize(tokens_) < size_ && merges_.merge_next(joined)) {
    }
    return tokens_;
  }

 private:
  int32_t add_token(const std::string& token) {
    const auto [entry, is_new] = ids_.emplace(token, tokens_.size());
    if (is_new) tokens_.push_back(token);
    return entry->second;
  }

  /// The commonest letters, which leave at least a quarter of the room for longer tokens.
  void add_alphabet(const WordCounts& counts) {
    WordCounts letters;
    for (const auto& [text, count] : counts) {
      for (const std::string& letter : spelled_out(text)) letters[letter] += count;
    }
    std::vector<std::pair<std::string, int64_t>> ranked(letters.begin(), letters.end());
    std::ranges::stable_sort(ranked, std::greater<>(), [](const auto& one) { return one.second; });
    for (const auto& [letter, count] : ranked) {
      if (std::ssize(tokens_) < size_ * 3 / 4) add_token(letter);
    }
  }

  int64_t size_;
  std::vector<std::string> tokens_;
  std::unordered_map<std::string, int32_t> ids_;
  MergeLearner merges_;
};

}  // namespace

WordPiece WordPiece::learn(const Dataset& texts, int64_t size, const WordPieceOptions& options) {
  require<UsageError>(size >= 16, "a vocabulary needs at least 16 tokens, not {}", size);
  const BertNormalizer normalizer(options, true);
  const WordCounts counts = count_words(texts, normalizer);
  require<UsageError>(!counts.empty(), "there are no words to learn a vocabulary from");
  return WordPiece(VocabularyLearner(counts, size).learn(),
                   {normalizer.lowers, normalizer.strips_accents, normalizer.separates_chinese});
}

}  // namespace stretto::data
