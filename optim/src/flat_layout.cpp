#include "flat_layout.h"

#include <algorithm>
#include <numeric>

#include "core/check.h"
#include "core/memory/views.h"

namespace stretto::optim {
namespace {

constexpr int64_t alignment_bytes = 256;  // What GPU libraries assume of a matrix.

/// The elements in a row, if each row lies in one piece; else all.
int64_t row_size(const FlatLayout::Place& place) {
  const Tensor& parameter = place.parameter;
  const bool has_rows =
      parameter.dim() > 0 && place.strides[0] * parameter.size(0) == parameter.numel();
  return std::max<int64_t>(has_rows ? place.strides[0] : parameter.numel(), 1);
}

}  // namespace

FlatSpan FlatSpan::within(const FlatSpan& other) const {
  return {std::max(begin, other.begin), std::min(end, other.end)};
}

Tensor FlatSpan::of(const Tensor& buffer, int64_t origin) const {
  return views::narrow(buffer, 0, begin - origin, size());
}

FlatLayout::FlatLayout(const std::vector<ParameterGroup>& groups, int shards,
                       const std::vector<bool>& kept_whole)
    : cuts_{0} {
  int64_t total = 0;
  for (size_t group = 0; group < groups.size(); ++group) {
    for (const Tensor& parameter : groups[group].parameters) {
      const Tensor first = places_.empty() ? parameter : places_.front().parameter;
      require(parameter.dtype() == first.dtype() && parameter.device() == first.device(),
              "optimizer: one parameter is {} on {}, and another {} on {}", first.dtype(),
              first.device(), parameter.dtype(), parameter.device());
      alignment_ = alignment_bytes / size_of(parameter.dtype());
      places_.push_back(
          {parameter, views::dense_strides(parameter), {total, total + parameter.numel()}, group});
      total += round_up(parameter.numel(), alignment_);
    }
  }
  for (int shard = 1; shard < shards; ++shard)
    cuts_.push_back(cut_near(total * shard / shards, kept_whole));
  cuts_.push_back(total);
}

int64_t FlatLayout::cut_near(int64_t wanted, const std::vector<bool>& kept_whole) const {
  const Place& place = *std::prev(std::ranges::upper_bound(
      places_, wanted, {}, [](const Place& one) { return one.span.begin; }));
  const int64_t room = std::max(round_up(place.span.size(), alignment_), alignment_);
  const int64_t step =
      kept_whole[place.group] ? room : std::min(room, std::lcm(row_size(place), alignment_));
  const int64_t nearest = (wanted - place.span.begin + step / 2) / step * step;
  return place.span.begin + std::min(nearest, round_up(place.span.size(), alignment_));
}

FlatSpan FlatLayout::shard_of(int rank) const {
  return is_sharded() ? FlatSpan{cuts_[rank], cuts_[rank + 1]} : FlatSpan{0, size()};
}

Tensor FlatLayout::view(const Tensor& buffer, size_t parameter) const {
  const Place& place = places_[parameter];
  return views::restride(buffer, place.parameter.shape(), place.strides, place.span.begin);
}

Tensor FlatLayout::rows(const Tensor& buffer, size_t parameter, const FlatSpan& shard) const {
  const Place& place = places_[parameter];
  const FlatSpan part = place.span.within(shard);
  Shape shape = place.parameter.shape();
  if (part.size() < place.span.size()) shape[0] = part.size() / row_size(place);
  return views::restride(buffer, shape, place.strides, part.begin - shard.begin);
}

int64_t FlatLayout::first_row(size_t parameter, const FlatSpan& shard) const {
  const Place& place = places_[parameter];
  return (place.span.within(shard).begin - place.span.begin) / row_size(place);
}

// Shards differ in size, which all_gather does not allow.
void FlatLayout::complete(const Tensor& whole, Communicator& ranks) const {
  std::vector<std::unique_ptr<PendingCollective>> pending;
  for (int rank = 0; is_sharded() && rank < ranks.world_size(); ++rank) {
    if (shard_of(rank).empty()) continue;
    const Tensor shard = shard_of(rank).of(whole);
    pending.push_back(ranks.start(
        {.kind = Collective::Kind::broadcast, .input = shard, .output = shard, .root = rank}));
  }
  for (const auto& one : pending) one->wait();
}

}  // namespace stretto::optim
