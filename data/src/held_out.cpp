#include "held_out.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <set>
#include <utility>

#include "data/held_out_limits.h"
#include "io/digests.h"

namespace stretto::data {
namespace {

thread_local HeldOutLimits* current_limits = nullptr;

size_t count_to_hold(size_t total, double fraction) {
  return std::max<int64_t>(std::llround(fraction * static_cast<double>(total)), 1);
}

/// `usual`, unless the scope has a limit for this class.
uint64_t limit_for(const std::string& name, double fraction, uint64_t usual) {
  if (current_limits == nullptr) return usual;
  const std::string key = fmt::format("{} {}", fraction, hex_digest("xxh32", name));
  const auto given = current_limits->given.find(key);
  const uint64_t limit = given == current_limits->given.end()
                             ? usual
                             : std::strtoull(given->second.c_str(), nullptr, 16);
  current_limits->found[key] = fmt::format("{:x}", limit);
  return limit;
}

/// The digest after the first `count`, and after any copies of the last of those.
uint64_t first_beyond(const std::vector<uint64_t>& sorted, size_t count, uint64_t otherwise) {
  if (count >= sorted.size()) return otherwise;
  const auto next = std::ranges::upper_bound(sorted, sorted[count - 1]);
  return next != sorted.end() ? *next : otherwise;
}

}  // namespace

HeldOutScope::HeldOutScope(HeldOutLimits& limits)
    : previous_(std::exchange(current_limits, &limits)) {}

HeldOutScope::~HeldOutScope() { current_limits = previous_; }

std::vector<bool> held_out(const std::vector<uint64_t>& digests, double fraction) {
  std::vector<uint64_t> sorted = digests;
  std::ranges::sort(sorted);
  const uint64_t limit = limit_for(
      "", fraction, first_beyond(sorted, count_to_hold(digests.size(), fraction), UINT64_MAX));
  std::vector<bool> is_held(digests.size());
  for (size_t i = 0; i < digests.size(); ++i) is_held[i] = digests[i] < limit;
  return is_held;
}

std::vector<bool> held_out_by_class(const std::vector<uint64_t>& digests,
                                    const std::vector<int32_t>& classes,
                                    const std::vector<std::string>& names, double fraction) {
  std::map<int32_t, std::vector<uint64_t>> by_class;
  for (size_t i = 0; i < digests.size(); ++i) by_class[classes[i]].push_back(digests[i]);
  std::set<uint64_t> kept;
  for (auto& [label, own] : by_class) {
    std::ranges::sort(own);
    kept.insert(own.back());
  }
  std::vector<uint64_t> held;
  for (auto& [label, own] : by_class) {
    const size_t wanted = count_to_hold(own.size(), fraction);
    const uint64_t greatest = own.back();
    std::erase_if(own, [&](uint64_t digest) { return kept.contains(digest); });
    const uint64_t limit =
        limit_for(names.at(label), fraction, first_beyond(own, wanted, greatest));
    held.insert(held.end(), own.begin(), std::ranges::lower_bound(own, limit));
  }
  std::ranges::sort(held);
  std::vector<bool> is_held(digests.size());
  for (size_t i = 0; i < digests.size(); ++i)
    is_held[i] = std::ranges::binary_search(held, digests[i]);
  return is_held;
}

}  // namespace stretto::data
