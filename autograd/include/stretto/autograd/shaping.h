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
/// The same, but an error where that would copy.
Tensor view(const Tensor& x, const Shape& shape);
/// Merges dimensions `first` to `last`.
Tensor flatten(const Tensor& x, int first = 0, int last = -1);
/// Splits one dimension into several, of which one may be -1.
Tensor unflatten(const Tensor& x, int dim, const Shape& sizes);
/// Drops every dimension of size 1.
Tensor squeeze(const Tensor& x);
Tensor squeeze(const Tensor& x, int dim);
Tensor unsqueeze(const Tensor& x, int dim);
Tensor permute(const Tensor& x, const Shape& order);
Tensor transpose(const Tensor& x, int a = -2, int b = -1);
Tensor movedim(const Tensor& x, int source, int destination);
/// Broadcasts. A size of -1 keeps the one that is there.
Tensor expand(const Tensor& x, const Shape& shape);
/// Python's x[start:stop:step] along `dim`, with a positive step.
Tensor slice(const Tensor& x, int dim, int64_t start, int64_t stop = INT64_MAX, int64_t step = 1);
Tensor narrow(const Tensor& x, int dim, int64_t start, int64_t length);
/// One index along `dim`, which is dropped.
Tensor select(const Tensor& x, int dim, int64_t index);
/// Pieces of `size` along `dim`; the last holds the remainder.
std::vector<Tensor> split(const Tensor& x, int64_t size, int dim = 0);
std::vector<Tensor> split_with_sizes(const Tensor& x, const std::vector<int64_t>& sizes,
                                     int dim = 0);
/// At most `chunks` pieces, of equal size but for the last.
std::vector<Tensor> chunk(const Tensor& x, int64_t chunks, int dim = 0);
/// Exactly `sections` pieces, whose sizes differ by at most 1.
std::vector<Tensor> tensor_split(const Tensor& x, int64_t sections, int dim = 0);
/// The pieces before, between and after `indices`.
std::vector<Tensor> tensor_split(const Tensor& x, std::initializer_list<int64_t> indices,
                                 int dim = 0);
std::vector<Tensor> tensor_split(const Tensor& x, const std::vector<int64_t>& indices, int dim = 0);
/// Each index along `dim`, which is dropped.
std::vector<Tensor> unbind(const Tensor& x, int dim = 0);
/// Each of the vectors, expanded along the others' dimensions, as with `indexing="ij"`.
std::vector<Tensor> meshgrid(const std::vector<Tensor>& vectors);

// These copy.

Tensor concatenate(const std::vector<Tensor>& parts, int dim = 0);
inline Tensor cat(const std::vector<Tensor>& parts, int dim = 0) { return concatenate(parts, dim); }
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
