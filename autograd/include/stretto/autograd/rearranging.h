#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

// Copies of a tensor with its elements repeated, moved or left out.
namespace stretto {

/// The whole of `x`, `counts` times along each dimension. Further counts add dimensions in front.
Tensor repeat(const Tensor& x, const Shape& counts);
/// The same, but with fewer counts than dimensions the first are left alone.
Tensor tile(const Tensor& x, const Shape& counts);

// Without a dimension, the next three treat `x` as flat.

/// Each element `count` times in a row.
Tensor repeat_interleave(const Tensor& x, int64_t count, std::optional<int> dim = {});
/// With a count for each index along `dim`. It waits for the device.
Tensor repeat_interleave(const Tensor& x, const Tensor& counts, std::optional<int> dim = {});
/// Moves elements on by `shift`. Those that fall off the end come back at the start.
Tensor roll(const Tensor& x, int64_t shift, std::optional<int> dim = {});
Tensor roll(const Tensor& x, const Shape& shifts, const Shape& dims);

/// The windows of `size` that start every `step` along `dim`, each in a new last dimension.
Tensor unfold(const Tensor& x, int dim, int64_t size, int64_t step);

// Diagonal 0 is the main one, and those above it are positive.

/// The matrices in the last two dimensions, with zeros above that diagonal.
Tensor tril(const Tensor& x, int64_t diagonal = 0);
/// With zeros below it.
Tensor triu(const Tensor& x, int64_t diagonal = 0);
/// It replaces the two dimensions with a last one.
Tensor diagonal(const Tensor& x, int64_t offset = 0, int dim1 = 0, int dim2 = 1);
/// A matrix's diagonal, or the matrix that has a vector there.
Tensor diag(const Tensor& x, int64_t offset = 0);

struct PadSequenceOptions {
  bool batch_first = false;
  double padding_value = 0;
};

/// [longest, count, ...] from sequences [length, ...].
Tensor pad_sequence(const std::vector<Tensor>& sequences, const PadSequenceOptions& options = {});

/// [..., C r², H, W] to [..., C, H r, W r], and back.
Tensor pixel_shuffle(const Tensor& x, int64_t r);
Tensor pixel_unshuffle(const Tensor& x, int64_t r);

struct PatchOptions {
  Size2d kernel_size = 0;
  Size2d dilation = 1;
  Size2d padding = 0;
  Size2d stride = 1;
};

/// The patches of images [N, C, H, W], as [N, C × the kernel's size, patches].
Tensor unfold(const Tensor& x, const PatchOptions& options);
/// Images from such patches, which add up where they overlap.
Tensor fold(const Tensor& x, Size2d output_size, const PatchOptions& options);

}  // namespace stretto

#pragma GCC visibility pop
