#include "stretto/autograd/searching.h"

#include <cmath>

#include "core/check.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"

namespace stretto {

Tensor searchsorted(const Tensor& sorted, const Tensor& values, bool right) {
  check_same_device("searchsorted", sorted, {values});
  bool fits = sorted.dim() == 1 || (sorted.dim() > 1 && sorted.dim() == values.dim());
  for (int dim = 0; fits && dim + 1 < sorted.dim(); ++dim)
    fits = sorted.size(dim) == values.size(dim);
  require(fits, "searchsorted: values of shape {} cannot be looked up in shape {}", values.shape(),
          sorted.shape());
  const NoGrad no_grad;
  const Tensor wanted = sorted.dim() == 1 ? flatten(values) : values;
  const int64_t size = sorted.size(-1);
  Tensor low = zeros(wanted.shape(), {DType::int64, values.device()});
  Tensor high = low + size;
  for (auto left = static_cast<uint64_t>(size); left > 0; left /= 2) {
    const Tensor middle = floor_divide(low + high, 2);
    const Tensor found = gather(sorted, -1, minimum(middle, size - 1));
    const Tensor is_later = ~(right ? found > wanted : found >= wanted) & (low < high);
    low = where(is_later, middle + 1, low);
    high = where(is_later, high, middle);
  }
  return reshape(low, values.shape());
}

Tensor isin(const Tensor& elements, const Tensor& tests) {
  check_same_device("isin", elements, {tests});
  if (tests.numel() == 0) return zeros(elements.shape(), {DType::boolean, elements.device()});
  const NoGrad no_grad;
  const Tensor sorted = sort(flatten(tests)).values;
  // A NaN, which sorts last, would mislead the search.
  const Tensor places =
      searchsorted(nan_to_num(sorted, INFINITY, INFINITY, -INFINITY), flatten(elements));
  return reshape(gather(sorted, 0, minimum(places, tests.numel() - 1)), elements.shape()) ==
         elements;
}

Tensor histc(const Tensor& x, int64_t bins, double low, double high) {
  require(bins > 0, "histc: the number of bins must be positive, not {}", bins);
  require(low <= high && std::isfinite(high - low), "histc: [{}, {}] is no finite range", low,
          high);
  if (x.numel() == 0) return zeros({bins}, options_of(x));
  const NoGrad no_grad;
  // In the type of the elements, whose rounding decides for one that lies on an edge.
  const Tensor values =
      flatten(is_floating(x.dtype()) ? at_least_float32(x) : to(x, DType::float64));
  Tensor first = full({}, low, options_of(values));
  Tensor last = full({}, high, options_of(values));
  if (low == high) {
    first =
        provided_that(min(values), isfinite(values), "histc: the elements have no finite range");
    last = max(values);
    const Tensor margin = to(first == last, values.dtype());
    first = first - margin;
    last = last + margin;
  }
  const Tensor is_inside = (values >= first) & (values <= last);
  const Tensor places = minimum(floor((values - first) * bins / (last - first)), bins - 1);
  return to(scatter_sum(to(is_inside, DType::int64), 0,
                        to(where(is_inside, places, 0), DType::int64), {bins}),
            x.dtype());
}

Unique unique_consecutive(const Tensor& x) {
  const Tensor flat = flatten(x.detach());
  const Tensor starts = (flat != roll(flat, 1)) | (positions(flat.numel(), x) == 0);
  const Tensor values = as_part_of("unique", [&] { return masked_select(flat, starts); });
  const Tensor inverse = cumsum(starts, 0) - 1;
  return {values, reshape(inverse, x.shape()),
          scatter_sum(ones_like(inverse), 0, inverse, values.shape())};
}

Unique unique(const Tensor& x) {
  const auto [sorted, order] = sort(flatten(x.detach()));
  Unique found = unique_consecutive(sorted);
  found.inverse = reshape(scatter(order, 0, order, found.inverse), x.shape());
  return found;
}

}  // namespace stretto
