#pragma once

#include <cstdint>
#include <vector>

#include "stretto/optim/optimizer.h"

namespace stretto::optim {

/// Elements of a flat buffer.
struct FlatSpan {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  FlatSpan within(const FlatSpan& other) const;
  /// These elements of `buffer`, whose first is element `origin`.
  Tensor of(const Tensor& buffer, int64_t origin = 0) const;
};

/// Where each parameter lies in the flat buffers, and which rank keeps the state of which part.
class FlatLayout {
 public:
  struct Place {
    Tensor parameter;
    Shape strides;
    FlatSpan span;
    size_t group;
  };

  /// The buffers are cut into `shards` that are as even as whole rows of parameters allow. No
  /// parameter is cut in a group that is `kept_whole`.
  FlatLayout(const std::vector<ParameterGroup>& groups, int shards,
             const std::vector<bool>& kept_whole);

  const std::vector<Place>& places() const { return places_; }
  const Place& operator[](size_t parameter) const { return places_[parameter]; }
  int64_t size() const { return cuts_.back(); }
  bool is_sharded() const { return cuts_.size() > 2; }
  /// All, unless it is sharded.
  FlatSpan shard_of(int rank) const;

  Tensor view(const Tensor& buffer, size_t parameter) const;
  /// The rows of a parameter that lie in `shard`, which is what `buffer` holds.
  Tensor rows(const Tensor& buffer, size_t parameter, const FlatSpan& shard) const;
  int64_t first_row(size_t parameter, const FlatSpan& shard) const;

  /// Fills `whole`, of which each rank has its own shard, with those of the others.
  void complete(const Tensor& whole, Communicator& ranks) const;

 private:
  int64_t cut_near(int64_t wanted, const std::vector<bool>& kept_whole) const;

  std::vector<Place> places_;
  int64_t alignment_ = 1;
  std::vector<int64_t> cuts_;  // From 0 to the size.
};

}  // namespace stretto::optim
