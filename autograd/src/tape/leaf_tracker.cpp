#include "tape/leaf_tracker.h"

#include <algorithm>
#include <vector>

#include "tape/leaf.h"

namespace stretto {
namespace {

/// For each vertex that `start` depends on, the sequence number of the oldest node that uses it.
std::map<TapeVertex*, uint64_t> oldest_users(const Edge& start) {
  std::map<TapeVertex*, uint64_t> oldest{{start.target.get(), UINT64_MAX}};
  for (std::vector<TapeVertex*> open{start.target.get()}; !open.empty();) {
    TapeVertex& vertex = *open.back();
    open.pop_back();
    if (vertex.is_leaf()) continue;
    const TapeNode& node = as_node(vertex);
    for (const Edge& edge : node.edges()) {
      if (!edge.target) continue;
      const auto [entry, is_new] = oldest.emplace(edge.target.get(), node.sequence());
      entry->second = std::min(entry->second, node.sequence());
      if (is_new) open.push_back(edge.target.get());
    }
  }
  return oldest;
}

}  // namespace

LeafTracker::LeafTracker(const GradientWatch& watch, const Edge& start) : watch_(watch) {
  const std::map<TapeVertex*, uint64_t> oldest = oldest_users(start);
  for (size_t i = 0; i < watch.leaves.size(); ++i) {
    const auto found = oldest.find(TapeLink::of(watch.leaves[i]).vertex.get());
    if (found == oldest.end()) continue;
    // A leaf's hooks run when the pass ends.
    coming_.emplace(as_leaf(*found->first).hooks.empty() ? found->second : 0, i);
  }
  std::vector<size_t> order;
  order.reserve(coming_.size());
  for (const auto& [sequence, leaf] : coming_) order.push_back(leaf);
  watch.begin(order);
  is_active = true;
}

void LeafTracker::done_from(uint64_t sequence) {
  while (!coming_.empty() && coming_.begin()->first >= sequence)
    watch_.is_whole(coming_.extract(coming_.begin()).mapped());
}

}  // namespace stretto
