#include "ordering.h"

#include <algorithm>

namespace stretto::emulator {

bool Clock::covers(cudaStream_t stream, int64_t count) const {
  const auto found = finished_.find(stream);
  return count <= (found != finished_.end() ? found->second : 0);
}

void Clock::include(const Clock& other) {
  for (const auto& [stream, count] : other.finished_)
    finished_[stream] = std::max(finished_[stream], count);
}

std::optional<Uses::Use> Uses::add(const Block& block, const Use& use, const Clock& before) {
  if (block.bytes == 0) return std::nullopt;
  const std::byte* begin = block.begin;
  const std::byte* end = begin + block.bytes;
  std::optional<Use> unordered;
  auto next = spans_.lower_bound(begin);
  if (next != spans_.begin() && std::prev(next)->second.end > begin) --next;
  while (next != spans_.end() && next->first < end) {
    const auto [old_begin, old] = *next;
    next = spans_.erase(next);
    if (old.use.stream != use.stream && !before.covers(old.use.stream, old.use.number))
      unordered = old.use;
    if (old_begin < begin) spans_[old_begin] = {begin, old.use};
    if (old.end > end) spans_[end] = old;
  }
  spans_[begin] = {end, use};
  return unordered;
}

}  // namespace stretto::emulator
