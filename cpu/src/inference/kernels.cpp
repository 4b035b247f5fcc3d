// Linear layers and convolutions on packed weights.

#include <algorithm>
#include <optional>

#include "families.h"
#include "inference/packing.h"
#include "inference/panels.h"
#include "inference/tasks.h"
#include "inference/winograd.h"
#include "range.h"
#include "simd/scratch.h"
#include "stretto/core/kernel_policy.h"

namespace stretto::cpu::inference {
namespace {

// With fewer, a tile of sums is mostly idle.
constexpr int64_t fewest_outputs = 24;
constexpr int64_t most_runs = 64;

/// A whole product. `describe_rows(range, rows)` says where some rows of the left factor are.
template <class DescribeRows>
void multiply_all(PanelProduct whole, int64_t rows, const Panels& panels,
                  const DescribeRows& describe_rows) {
  const int parts = parts_for(rows * panels.count(), panels.bytes() / panels.count() / 128 + 1);
  // Weights that stay in a cache let a few rows at a time go through all the panels, so that the
  // images are read and written in order. Others should be fetched as seldom as may be.
  whole.is_cached = panels.bytes() <= (320 << 10);
  const bool goes_in_order = whole.is_cached || (panels.bytes() <= (1 << 20) && rows >= 768);
  constexpr int64_t most_rows = 40 * tile_rows;
  const int64_t least_blocks = ceil_div(rows, goes_in_order ? 8 * tile_rows : most_rows);
  const int64_t blocks =
      std::min(std::max(least_blocks, ceil_div(int64_t{2} * parts, panels.count())),
               ceil_div(rows, tile_rows));
  const int64_t groups = blocks >= 4 * parts ? 1 : panels.count();
  const int64_t tiles = ceil_div(rows, tile_rows);
  share_tasks(blocks * groups, parts, [&](int /*part*/, int64_t task) {
    const Range own = Range{0, tiles}.share(task / groups, blocks);
    const Range block{own.begin * tile_rows, std::min(own.end * tile_rows, rows)};
    std::array<LeftRow, most_rows> left;
    describe_rows(block, left.data());
    const Range chosen = Range{0, panels.count()}.share(task % groups, groups);
    Lookahead lookahead;
    if (groups == 1 && goes_in_order) {
      // The next block is likely to lie as far on as this one is long.
      const int64_t end = left[block.size() - 1].start + whole.run_starts.back() + whole.run_length;
      lookahead.add(whole.left, end, end + left[block.size() - 1].start - left[0].start);
      const Range next{block.end * whole.result_step,
                       (block.end + block.size()) * whole.result_step};
      lookahead.add(whole.residual, next.begin, next.end);
      lookahead.add(whole.result, next.begin, next.end);
      lookahead.spread_over(block.size(), panels.bytes() / panels.width() / int64_t{sizeof(float)});
    }
    for (int64_t panel = chosen.begin; panel < chosen.end; ++panel) {
      PanelProduct product = whole;
      const int64_t at = block.begin * whole.result_step + panel * panels.width();
      product.rows = std::span(left).first(block.size());
      product.panel = panels.panel(panel);
      product.bias = panels.bias(panel);
      product.columns = std::min(panels.width(), whole.result_step - panel * panels.width());
      product.result += at;
      if (product.residual != nullptr) product.residual += at;
      multiply_panel(product, lookahead);
    }
  });
}

void multiply_rows(const Tensor& input, int64_t depth, const Panels& panels, PanelProduct product) {
  constexpr std::array<int64_t, 1> one_run{};
  product.left = input.data<float>();
  product.run_starts = one_run;
  product.run_length = depth;
  multiply_all(product, input.numel() / depth, panels, [depth](Range block, LeftRow* rows) {
    for (int64_t row = block.begin; row < block.end; ++row) *rows++ = {row * depth};
  });
}

void packed_linear(const PackedLinear& k, Stream /*stream*/) {
  PanelProduct product{};
  product.activation = k.activation;
  product.result = k.output.mutable_data<float>();
  product.result_step = k.weight.size(0);
  multiply_rows(k.input, k.weight.size(1), Panels({k.weight, k.bias}, 0), product);
}

/// With zeros left and right, so that a row of taps is one run.
simd::Scratch widened_images(const Tensor& images, int64_t padding) {
  const int64_t margin = padding * images.size(1);
  const int64_t length = images.size(3) * images.size(1);
  const int64_t rows = images.size(0) * images.size(2);
  simd::Scratch widened(rows * (length + 2 * margin));
  parallel_for(rows, length / 4, [&, from = images.data<float>()](int64_t row) {
    float* to = std::fill_n(widened.data() + row * (length + 2 * margin), margin, 0.0F);
    std::fill_n(std::copy_n(from + row * length, length, to), margin, 0.0F);
  });
  return widened;
}

/// Each result is a row, whose runs are the pixels under the kernel's taps.
void convolve_directly(const PackedConv2d& k, const Panels& panels, PanelProduct product) {
  const Tensor& weight = k.parameters[PackedConv2d::weight];
  const int64_t channels = k.input.size(1);
  const Size2d stride = k.geometry.stride;
  const Size2d dilation = k.geometry.dilation;
  const Size2d results(k.output.size(2), k.output.size(3));
  Size2d padding = k.geometry.padding;
  Size2d source(k.input.size(2), k.input.size(3));
  Size2d taps(weight.size(2), weight.size(3));
  product.left = k.input.data<float>();
  product.run_length = channels;
  simd::Scratch widened;
  if (channels < simd::panel_width && dilation.width == 1) {
    widened = widened_images(k.input, padding.width);
    product.left = widened.data();
    product.run_length *= std::exchange(taps.width, 1);
    source.width += 2 * std::exchange(padding.width, 0);
  }
  std::vector<int64_t> run_starts;
  for (int64_t y = 0; y < taps.height; ++y) {
    for (int64_t x = 0; x < taps.width; ++x)
      run_starts.push_back((y * dilation.height * source.width + x * dilation.width) * channels);
  }
  const std::vector<float> zeros(product.run_length);
  product.run_starts = run_starts;
  product.zeros = zeros.data();

  // The runs that are inside are those of a row of results, and of a column.
  const auto inside = [&](int64_t Size2d::* axis) {
    std::vector<uint64_t> masks(results.*axis);
    for (int64_t i = 0; i < results.*axis; ++i) {
      for (int64_t run = 0; run < std::ssize(run_starts); ++run) {
        const Size2d tap(run / taps.width, run % taps.width);
        const int64_t place = i * stride.*axis - padding.*axis + tap.*axis * dilation.*axis;
        if (place >= 0 && place < source.*axis) masks[i] |= uint64_t{1} << run;
      }
    }
    return masks;
  };
  const std::vector<uint64_t> down = inside(&Size2d::height);
  const std::vector<uint64_t> across = inside(&Size2d::width);
  multiply_all(product, k.output.numel() / k.output.size(1), panels,
               [&](Range block, LeftRow* rows) {
                 int64_t line = block.begin / results.width;
                 for (int64_t left = block.size(), x = block.begin % results.width; left > 0;
                      ++line, x = 0) {
                   const int64_t y = line % results.height;
                   const int64_t top =
                       line / results.height * source.height + y * stride.height - padding.height;
                   for (; x < results.width && left > 0; ++x, --left)
                     *rows++ = {(top * source.width + x * stride.width - padding.width) * channels,
                                down[y] & across[x]};
                 }
               });
}

/// 0 for the direct method. Larger tiles multiply less, but have more weights to fetch.
int64_t best_tile_size(const PackedConv2d& k) {
  const Tensor& weight = k.parameters[PackedConv2d::weight];
  if (weight.size(2) != 3 || weight.size(3) != 3 || k.geometry.stride != 1 ||
      k.geometry.dilation != 1 || weight.size(0) % simd::panel_width != 0 ||
      weight.size(1) % simd::panel_width != 0 || k.activation == PackedActivation::gelu ||
      kernel_policy().direct_convolution)
    return 0;
  const auto cost = [&](int64_t size) {
    constexpr int64_t rows_per_fetch = 16;  // A weight comes from memory as fast as so many use it.
    const int64_t step = std::max<int64_t>(size, 1);
    const int64_t rows =
        k.output.size(0) * ceil_div(k.output.size(2), step) * ceil_div(k.output.size(3), step);
    return (step + 2) * (step + 2) * std::max(rows, rows_per_fetch);
  };
  return std::ranges::min({int64_t{0}, int64_t{2}, int64_t{4}}, {}, cost);
}

void packed_conv2d(const PackedConv2d& k, Stream /*stream*/) {
  if (const int64_t size = best_tile_size(k); size > 0) return convolve_in_tiles(k, size);
  PanelProduct product{};
  product.residual = k.residual.defined() ? k.residual.data<float>() : nullptr;
  product.activation = k.activation;
  product.result = k.output.mutable_data<float>();
  product.result_step = k.output.size(1);
  convolve_directly(k, Panels(k.parameters, k.eps), product);
}

}  // namespace

void add_kernels(kernels::Table& table) {
  table.add<PackedLinear>({.name = "simd",
                           .claims =
                               [](const PackedLinear& k) {
                                 return k.input.dtype() == DType::float32 &&
                                        k.weight.size(0) >= fewest_outputs;
                               },
                           .run = packed_linear});
  table.add<PackedConv2d>({.name = "simd",
                           .claims =
                               [](const PackedConv2d& k) {
                                 const Tensor& weight = k.parameters[PackedConv2d::weight];
                                 return k.input.dtype() == DType::float32 &&
                                        k.geometry.groups == 1 &&
                                        weight.size(0) >= fewest_outputs &&
                                        weight.size(2) * weight.size(3) <= most_runs;
                               },
                           .run = packed_conv2d});
}

}  // namespace stretto::cpu::inference
