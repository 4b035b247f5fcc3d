#include "text/merge_learner.h"

#include <algorithm>

namespace stretto::data {

void MergeLearner::add_word(std::vector<int32_t> tokens, int64_t count) {
  words_.push_back({std::move(tokens), count});
  tally(words_.size() - 1, 1);
}

bool MergeLearner::merge_next(const std::function<int32_t(Pair)>& id_of) {
  if (!std::exchange(has_begun_, true)) {
    for (const auto& [pair, uses] : pairs_) queue_.emplace(uses.count, pair);
  }
  while (!queue_.empty()) {
    const auto [count, pair] = queue_.top();
    queue_.pop();
    const int64_t now = pairs_.at(pair).count;
    if (now < 2) continue;
    if (now == count) {
      join_everywhere(pair, id_of(pair));
      return true;
    }
    queue_.emplace(now, pair);
  }
  return false;
}

void MergeLearner::tally(size_t index, int64_t sign) {
  const Word& word = words_[index];
  for (size_t i = 1; i < word.tokens.size(); ++i) {
    Uses& uses = pairs_[{word.tokens[i - 1], word.tokens[i]}];
    uses.count += sign * word.count;
    if (sign > 0 && (uses.words.empty() || uses.words.back() != index)) uses.words.push_back(index);
  }
}

void MergeLearner::join_everywhere(Pair pair, int32_t joined) {
  std::vector<Pair> grown;
  for (const size_t index : std::exchange(pairs_.at(pair).words, {})) {
    std::vector<int32_t> after;
    for (const int32_t token : words_[index].tokens) {
      const bool joins = !after.empty() && Pair(after.back(), token) == pair;
      joins ? void(after.back() = joined) : after.push_back(token);
    }
    if (after.size() == words_[index].tokens.size()) continue;
    for (size_t i = 1; i < after.size(); ++i) {
      if (after[i - 1] == joined || after[i] == joined) grown.emplace_back(after[i - 1], after[i]);
    }
    tally(index, -1);
    words_[index].tokens = std::move(after);
    tally(index, 1);
  }
  std::ranges::sort(grown);
  grown.erase(std::ranges::unique(grown).begin(), grown.end());
  for (const Pair& one : grown) queue_.emplace(pairs_.at(one).count, one);
}

}  // namespace stretto::data
