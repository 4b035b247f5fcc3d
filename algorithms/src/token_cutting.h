#pragma once

#include <string_view>

#include "core/check.h"
#include "core/token_batch.h"
#include "stretto/autograd/ops.h"

namespace stretto::algorithms {

/// Passes each tensor that has a value for every token through `cut`. That is done on the host, so
/// that the model can still read the result there.
template <class Cut>
Batch with_tokens_cut(const Batch& batch, const Cut& cut) {
  return batch.map([&](const Tensor& x) {
    if (x.shape() != batch.inputs.shape()) return x;
    const Tensor host = contiguous(cut(read_on_host(x)));
    return with_mirror(to(host, x.device()), host);
  });
}

/// The same tokens in rows of `length`, less those that do not fill one.
inline Batch recut(std::string_view method, const Batch& batch, int64_t length) {
  batch.map([&](const Tensor& x) {
    require<UsageError>(
        x.shape() == batch.inputs.shape(),
        "{}: token ids of shape {} cannot be cut into other rows, as the batch also "
        "has a tensor of shape {}",
        method, batch.inputs.shape(), x.shape());
    return x;
  });
  return with_tokens_cut(batch, [&](const Tensor& x) {
    return reshape(slice(flatten(x), 0, 0, x.numel() / length * length), {-1, length});
  });
}

}  // namespace stretto::algorithms
