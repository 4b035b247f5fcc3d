#include "optim/flat_layout.h"

#include <algorithm>

#include "core/check.h"
#include "core/memory/views.h"

namespace stretto::optim {
namespace {

constexpr int64_t alignment_bytes = 256;  // What GPU libraries assume of a matrix.

}  // namespace

int64_t FlatLayout::Place::row_size() const {
  const bool has_rows = parameter.dim() > 0 && strides[0] * parameter.size(0) == parameter.numel();
  return std::max<int64_t>(has_rows ? strides[0] : parameter.numel(), 1);
}

FlatSpan FlatSpan::within(const FlatSpan& other) const {
  return {std::max(begin, other.begin), std::min(end, other.end)};
}

Tensor FlatSpan::of(const Tensor& buffer, int64_t origin) const {
  return views::narrow(buffer, 0, begin - origin, size());
}

FlatLayout::FlatLayout(const std::vector<ParameterGroup>& groups) {
  for (size_t group = 0; group < groups.size(); ++group) {
    for (const Tensor& parameter : groups[group].parameters) {
      const Tensor first = places_.empty() ? parameter : places_.front().parameter;
      require(parameter.dtype() == first.dtype() && parameter.device() == first.device(),
              "optimizer: one parameter is {} on {}, and another {} on {}", first.dtype(),
              first.device(), parameter.dtype(), parameter.device());
      alignment_ = alignment_bytes / size_of(parameter.dtype());
      places_.push_back(
          {parameter, views::dense_strides(parameter), {size_, size_ + parameter.numel()}, group});
      size_ += round_up(parameter.numel(), alignment_);
    }
  }
}

Tensor FlatLayout::view(const Tensor& buffer, size_t parameter) const {
  const Place& place = places_[parameter];
  return views::restride(buffer, place.parameter.shape(), place.strides, place.span.begin);
}

Tensor FlatLayout::rows(const Tensor& buffer, size_t parameter, const FlatSpan& shard) const {
  const Place& place = places_[parameter];
  const FlatSpan part = place.span.within(shard);
  Shape shape = place.parameter.shape();
  if (part.size() < place.span.size()) shape[0] = part.size() / place.row_size();
  return views::restride(buffer, shape, place.strides, part.begin - shard.begin);
}

int64_t FlatLayout::first_row(size_t parameter, const FlatSpan& shard) const {
  const Place& place = places_[parameter];
  return (place.span.within(shard).begin - place.span.begin) / place.row_size();
}

}  // namespace stretto::optim
