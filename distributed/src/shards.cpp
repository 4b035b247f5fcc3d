#include "shards.h"

#include <algorithm>
#include <memory>
#include <numeric>

#include "core/check.h"

namespace stretto::distributed {
namespace {

/// The nearest aligned boundary between rows. Muon needs whole matrices, so those are not cut.
int64_t cut_near(int64_t wanted, const optim::FlatLayout& layout,
                 const std::vector<optim::ParameterGroup>& groups) {
  using Place = optim::FlatLayout::Place;
  const Place& place = *std::prev(std::ranges::upper_bound(
      layout.places(), wanted, {}, [](const Place& one) { return one.span.begin; }));
  const int64_t alignment = layout.alignment();
  const int64_t padded_size = round_up(place.span.size(), alignment);
  const int64_t room = std::max(padded_size, alignment);
  const int64_t step = groups[place.group].rule.is_elementwise()
                           ? std::min(room, std::lcm(place.row_size(), alignment))
                           : room;
  const int64_t nearest = (wanted - place.span.begin + step / 2) / step * step;
  return place.span.begin + std::min(nearest, padded_size);
}

}  // namespace

Shards::Shards(const optim::FlatLayout& layout, const std::vector<optim::ParameterGroup>& groups,
               int count)
    : cuts_{0} {
  for (int shard = 1; shard < count; ++shard)
    cuts_.push_back(cut_near(layout.size() * shard / count, layout, groups));
  cuts_.push_back(layout.size());
}

optim::FlatSpan Shards::of(int rank) const {
  const int shard = is_sharded() ? rank : 0;
  return {cuts_[shard], cuts_[shard + 1]};
}

// By broadcasts, because shards differ in size, which the all_gather collective does not allow.
void Shards::all_gather(const Tensor& whole, Communicator& ranks) const {
  std::vector<std::unique_ptr<PendingCollective>> pending;
  for (int rank = 0; is_sharded() && rank < ranks.world_size(); ++rank) {
    if (of(rank).empty()) continue;
    const Tensor shard = of(rank).of(whole);
    pending.push_back(ranks.start(
        {.kind = Collective::Kind::broadcast, .input = shard, .output = shard, .root = rank}));
  }
  for (const auto& one : pending) one->wait();
}

}  // namespace stretto::distributed
