#include "sharding/bundles.h"

#include <algorithm>
#include <utility>

#include "core/memory/views.h"
#include "stretto/core/error.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/transfer.h"

namespace stretto::distributed {
namespace {

// Below this, a collective's latency costs more than a copy.
constexpr int64_t least_bytes_alone = 64 << 10;

/// [ranks, size], within a vector that has `stride` elements for each rank.
Tensor parts_in(const Tensor& vector, int ranks, int64_t stride, int64_t offset, int64_t size) {
  return views::restride(vector, {ranks, size}, {stride, 1}, offset);
}

std::vector<int64_t> sizes_for_one(const Tensors& vectors, int ranks) {
  std::vector<int64_t> sizes;
  for (const Tensor& vector : vectors) sizes.push_back(vector.numel() / ranks);
  return sizes;
}

}  // namespace

std::vector<Bundle> Bundle::of(const Tensors& vectors, const std::vector<int64_t>& sizes) {
  const auto is_small = [&](size_t i) {
    return sizes[i] * size_of(vectors[i].dtype()) < least_bytes_alone;
  };
  std::vector<Bundle> bundles;
  for (size_t i = 0; i < vectors.size(); ++i) {
    const auto alike = std::ranges::find_if(bundles, [&](const Bundle& bundle) {
      const size_t first = bundle.members_.front().index;
      return is_small(i) && is_small(first) && vectors[first].dtype() == vectors[i].dtype() &&
             vectors[first].device() == vectors[i].device();
    });
    Bundle& bundle = alike != bundles.end() ? *alike : bundles.emplace_back();
    bundle.members_.push_back({i, bundle.size_, sizes[i]});
    bundle.size_ += sizes[i];
  }
  return bundles;
}

// All ranks have started it, and a step that ran out of memory needs its memory back.
Bundle::~Bundle() {
  try {
    wait();
  } catch (const Error&) {  // NOLINT(*-empty-catch): the next collective throws it again.
  }
}

Tensor Bundle::pack(const Tensors& vectors, int ranks) const {
  const Tensor& first = vectors[members_.front().index];
  if (members_.size() == 1) return first;
  Tensor packed = empty({size_ * ranks}, options_of(first));
  for (const auto& [index, offset, size] : members_)
    transfer(parts_in(vectors[index], ranks, size, 0, size),
             parts_in(packed, ranks, size_, offset, size));
  return packed;
}

void Bundle::unpack(Tensors& vectors, int ranks) const {
  for (const auto& [index, offset, size] : members_) {
    if (members_.size() == 1 || ranks == 1) {
      vectors[index] = views::narrow(result, 0, offset, size * ranks);
      continue;
    }
    vectors[index] = empty({size * ranks}, options_of(result));
    transfer(parts_in(result, ranks, size_, offset, size),
             parts_in(vectors[index], ranks, size, 0, size));
  }
}

void Bundle::advance() const {
  if (pending) pending->advance();
}

void Bundle::wait() {
  if (const auto started = std::exchange(pending, nullptr)) started->wait();
}

GatherMany::GatherMany(const Tensors& shards, Communicator& ranks)
    : bundles_(Bundle::of(shards, sizes_for_one(shards, 1))),
      count_(shards.size()),
      ranks_(ranks.world_size()) {
  for (Bundle& bundle : bundles_) {
    const Tensor own = bundle.pack(shards, 1);
    bundle.result = empty({bundle.size() * ranks_}, options_of(own));
    bundle.pending = ranks.start({Collective::Kind::all_gather, own, bundle.result});
  }
}

void GatherMany::advance() const {
  if (!bundles_.empty()) bundles_.back().advance();
}

Tensors GatherMany::wait() {
  Tensors wholes(count_);
  for (Bundle& bundle : bundles_) {
    bundle.wait();
    bundle.unpack(wholes, ranks_);
  }
  return wholes;
}

ScatterMany::ScatterMany(const Tensors& wholes, Communicator& ranks)
    : bundles_(Bundle::of(wholes, sizes_for_one(wholes, ranks.world_size()))),
      count_(wholes.size()) {
  for (Bundle& bundle : bundles_) {
    const Tensor all = bundle.pack(wholes, ranks.world_size());
    bundle.result = empty({bundle.size()}, options_of(all));
    bundle.pending = ranks.start({Collective::Kind::reduce_scatter, all, bundle.result});
  }
}

void ScatterMany::advance() const {
  if (!bundles_.empty()) bundles_.back().advance();
}

void ScatterMany::sum_over(Communicator& replicas) {
  for (Bundle& bundle : bundles_) {
    bundle.wait();
    bundle.pending = replicas.start({Collective::Kind::all_reduce, bundle.result, bundle.result});
  }
}

Tensors ScatterMany::wait() {
  Tensors sums(count_);
  for (Bundle& bundle : bundles_) {
    bundle.wait();
    bundle.unpack(sums, 1);
  }
  return sums;
}

}  // namespace stretto::distributed
