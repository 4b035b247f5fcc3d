#pragma once

#include <cstdint>
#include <vector>

#include "images/windows.h"

namespace stretto::data {

/// Along one axis: `outputs` pixels that cover [start, start + length) of an image, and are made
/// from its pixels in [low, high) alone.
struct Span {
  double start = 0;
  double length = 0;
  int64_t low = 0;
  int64_t high = 0;
  int64_t outputs = 0;
  bool is_reversed = false;

  /// The same on the mirror image of `size` pixels,
  Span mirrored(int64_t size) const;
  /// and on one that is smaller by `factor`.
  Span reduced(int64_t factor) const;
};

/// A new image, described by where it lies in an old one.
struct View {
  Span rows;
  Span columns;
};

/// The window, cut out and then resized.
View crop_then_resize(const Window& window, Size2d size);
/// A window of the resized image, which is made no further than that.
View resize_then_crop(Size2d image, Size2d resized, const Window& window);

/// For each output of a span, from its start, the weights of `count` inputs from its `first`.
struct Taps {
  Taps(const Span& span, ResizeFilter filter);

  int64_t outputs() const { return std::ssize(first); }
  int64_t begin() const { return first.front(); }
  int64_t end() const { return first.back() + count; }
  /// Where output `i` goes.
  int64_t place_of(int64_t i) const { return is_reversed ? outputs() - 1 - i : i; }

  int64_t count = 0;
  std::vector<int64_t> first;
  std::vector<float> weights;
  bool is_reversed;
};

/// Bytes, pixel by pixel and without gaps, for one window of an image.
struct PixelBlock {
  const uint8_t* bytes = nullptr;
  int64_t channels = 0;
  Window window{};
};

/// A uint8 image [C, H, W]. The block must hold every pixel that the taps read. Unless it
/// `is_exact` it is faster, and a few pixels may be one level off.
Tensor resample(const PixelBlock& block, const Taps& rows, const Taps& columns, bool is_exact);

inline bool is_of_transformers(ResizeFilter filter) {
  return filter == ResizeFilter::transformers_bilinear ||
         filter == ResizeFilter::transformers_bicubic;
}

}  // namespace stretto::data
