#include <algorithm>
#include <map>
#include <queue>
#include <unordered_map>

#include "core/check.h"
#include "data/text/decoding.h"
#include "text/records.h"
#include "text/words.h"

namespace stretto::data {
namespace {

constexpr size_t most_learning_bytes = 64'000'000;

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
      Word& word = words_.emplace_back(Word{.count = count});
      for (const std::string& letter : letters) word.tokens.push_back(ids_.at(letter));
      tally(words_.size() - 1, 1);
    }
    for (const auto& [pair, uses] : pairs_) queue_.emplace(uses.count, pair);
  }

  std::vector<std::string> learn() {
    while (std::ssize(tokens_) < size_ && !queue_.empty()) {
      const auto [count, pair] = queue_.top();
      queue_.pop();
      const int64_t now = pairs_.at(pair).count;
      if (now < 2) continue;
      now == count ? join_everywhere(pair) : queue_.emplace(now, pair);
    }
    return tokens_;
  }

 private:
  using Pair = std::pair<int32_t, int32_t>;
  struct Word {
    std::vector<int32_t> tokens{};
    int64_t count = 0;
  };
  struct Uses {
    int64_t count = 0;
    std::vector<size_t> words;  ///< Some may no longer have the pair.
  };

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

  void tally(size_t index, int64_t sign) {
    const Word& word = words_[index];
    for (size_t i = 1; i < word.tokens.size(); ++i) {
      Uses& uses = pairs_[{word.tokens[i - 1], word.tokens[i]}];
      uses.count += sign * word.count;
      if (sign > 0 && (uses.words.empty() || uses.words.back() != index))
        uses.words.push_back(index);
    }
  }

  void join_everywhere(Pair pair) {
    const int32_t joined =
        add_token(tokens_[pair.first] + tokens_[pair.second].substr(continuation_prefix.size()));
    std::vector<Pair> grown;
    for (const size_t index : std::exchange(pairs_.at(pair).words, {})) {
      std::vector<int32_t> after;
      for (const int32_t token : words_[index].tokens) {
        const bool joins = !after.empty() && Pair(after.back(), token) == pair;
        joins ? void(after.back() = joined) : after.push_back(token);
      }
      if (after.size() == words_[index].tokens.size()) continue;
      for (size_t i = 1; i < after.size(); ++i) {
        if (after[i - 1] == joined || after[i] == joined)
          grown.emplace_back(after[i - 1], after[i]);
      }
      tally(index, -1);
      words_[index].tokens = std::move(after);
      tally(index, 1);
    }
    std::ranges::sort(grown);
    grown.erase(std::ranges::unique(grown).begin(), grown.end());
    for (const Pair& one : grown) queue_.emplace(pairs_.at(one).count, one);
  }

  int64_t size_;
  std::vector<std::string> tokens_;
  std::unordered_map<std::string, int32_t> ids_;
  std::vector<Word> words_;
  std::map<Pair, Uses> pairs_;
  std::priority_queue<std::pair<int64_t, Pair>> queue_;  // A count may since have fallen.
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
