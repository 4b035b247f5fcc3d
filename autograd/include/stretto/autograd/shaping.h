#pragma once

#include <cstdint>
#include <vector>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto {

// These return views of the same memory; `reshape` and `flatten` copy when the strides rule that
// out.

/// One size may be -1, for whatever is left.
Tensor reshape(const Tensor& x, const Shape& shape);
/// Merges dimensions `first` to `last`.
Tensor flatten(const Tensor& x, int first = 0, int last = -1);
Tensor squeeze(const Tensor& x, int dim);
Tensor unsqueeze(const Tensor& x, int dim);
Tensor permute(const Tensor& x, const Shape& order);
Tensor transpose(const Tensor& x, int a = -2, int b = -1);
/// Broadcasts. A size of -1 keeps the one that is there.
Tensor expand(const Tensor& x, const Shape& shape);
/// Python's x[start:stop:step] along `dim`, with a positive step.
Tensor slice(const Tensor& x, int dim, int64_t start, int64_t stop, int64_t step = 1);
/// One index along `dim`, which is dropped.
Tensor select(const Tensor& x, int dim, int64_t index);
/// Pieces of `size` along `dim`; the last holds the remainder.
std::vector<Tensor> split(const Tensor& x, int64_t size, int dim = 0);

// These copy.

Tensor concatenate(const std::vector<Tensor>& parts, int dim = 0);
Tensor stack(const std::vector<Tensor>& parts, int dim = 0);

enum class PadMode : uint8_t { constant, reflect, replicate };

struct PadOptions {
  PadMode mode = PadMode::constant;
  double value = 0;
};

/// `amounts` are (before, after) for the last dimension, then for the one before it, and so on.
/// Negative amounts crop.
Tensor pad(const Tensor& x, const std::vector<int64_t>& amounts, const PadOptions& options = {});

}  // namespace stretto

#pragma GCC visibility pop
