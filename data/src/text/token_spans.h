#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "stretto/data/tokenizer.h"

namespace stretto::data {

/// How many of a text's `ids` lie wholly within its start, whose own ids are `start`. Their count
/// would not do, since tokens merge in other ways near the end of the start.
inline int64_t tokens_within(const std::vector<int64_t>& start, const std::vector<int64_t>& ids,
                             const Tokenizer& tokenizer) {
  const int64_t common = std::ranges::mismatch(start, ids).in1 - start.begin();
  const size_t bytes = tokenizer.decode({start.begin() + common, start.end()}).size();
  int64_t count = common;
  while (bytes > 0 && count < std::ssize(ids) &&
         tokenizer.decode({ids.begin() + common, ids.begin() + count + 1}).size() <= bytes)
    ++count;
  return count;
}

}  // namespace stretto::data
