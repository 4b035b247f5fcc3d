#include "held_out.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

namespace stretto::data {
namespace {

int64_t count_to_hold(size_t total, double fraction) {
  return std::max<int64_t>(std::llround(fraction * static_cast<double>(total)), 1);
}

}  // namespace

std::vector<bool> held_out(const std::vector<uint64_t>& digests, double fraction) {
  std::vector<uint64_t> sorted = digests;
  const auto last_held = sorted.begin() + count_to_hold(digests.size(), fraction) - 1;
  std::ranges::nth_element(sorted, last_held);
  std::vector<bool> is_held(digests.size());
  for (size_t i = 0; i < digests.size(); ++i) is_held[i] = digests[i] <= *last_held;
  return is_held;
}

std::vector<bool> held_out_by_class(const std::vector<uint64_t>& digests,
                                    const std::vector<int32_t>& classes, double fraction) {
  std::map<int32_t, std::vector<uint64_t>> by_class;
  for (size_t i = 0; i < digests.size(); ++i) by_class[classes[i]].push_back(digests[i]);
  std::set<uint64_t> kept;
  for (auto& [label, own] : by_class) {
    std::ranges::sort(own);
    kept.insert(own.back());
  }
  std::vector<uint64_t> held;
  for (const auto& [label, own] : by_class) {
    int64_t wanted = count_to_hold(own.size(), fraction);
    for (auto digest = own.begin(); wanted > 0 && digest != own.end(); ++digest) {
      if (kept.contains(*digest)) continue;
      held.push_back(*digest);
      --wanted;
    }
  }
  std::ranges::sort(held);
  std::vector<bool> is_held(digests.size());
  for (size_t i = 0; i < digests.size(); ++i)
    is_held[i] = std::ranges::binary_search(held, digests[i]);
  return is_held;
}

}  // namespace stretto::data
