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

/// Where each parameter lies in the flat buffers.
class FlatLayout {
 public:
  struct Place {
    Tensor parameter;
    Shape strides;
    FlatSpan span;
    size_t group;

    /// The elements in a row, if each row lies in one piece; else all.
    int64_t row_size() const;
  };

  explicit FlatLayout(const std::vector<ParameterGroup>& groups);

  const std::vector<Place>& places() const { return places_; }
  const Place& operator[](size_t parameter) const { return places_[parameter]; }
  int64_t size() const { return size_; }
  /// Each parameter starts at a multiple of this.
  int64_t alignment() const { return alignment_; }

  Tensor view(const Tensor& buffer, size_t parameter) const;
  /// The rows of a parameter that lie in `shard`, which is what `buffer` holds.
  Tensor rows(const Tensor& buffer, size_t parameter, const FlatSpan& shard) const;
  int64_t first_row(size_t parameter, const FlatSpan& shard) const;

 private:
  std::vector<Place> places_;
  int64_t alignment_ = 1;
  int64_t size_ = 0;
};

}  // namespace stretto::optim
