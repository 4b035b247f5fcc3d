#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <queue>
#include <utility>
#include <vector>

namespace stretto::data {

/// A vocabulary is learned from so much of the texts.
inline constexpr size_t most_learning_bytes = 64'000'000;

/// Joins the pair of neighbouring tokens that occurs most often, again and again.
class MergeLearner {
 public:
  using Pair = std::pair<int32_t, int32_t>;

  void add_word(std::vector<int32_t> tokens, int64_t count);
  /// `id_of` names the joined token. It returns false once no pair occurs twice.
  bool merge_next(const std::function<int32_t(Pair)>& id_of);

 private:
  struct Word {
    std::vector<int32_t> tokens{};
    int64_t count = 0;
  };
  struct Uses {
    int64_t count = 0;
    std::vector<size_t> words;  ///< Some may no longer have the pair.
  };

  void tally(size_t index, int64_t sign);
  void join_everywhere(Pair pair, int32_t joined);

  std::vector<Word> words_;
  std::map<Pair, Uses> pairs_;
  std::priority_queue<std::pair<int64_t, Pair>> queue_;  // A count may since have fallen.
  bool has_begun_ = false;
};

}  // namespace stretto::data
