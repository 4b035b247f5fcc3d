#include "inference/winograd.h"

#include <cmath>

#include "inference/packing.h"
#include "inference/panels.h"
#include "inference/tasks.h"
#include "range.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "inference/winograd.cpp"
#include <hwy/foreach_target.h>

#include "convolution/winograd_transforms-inl.h"

// A block of tiles is transformed straight from the images. Each panel of the weights then gives
// its channels' products at every point, which are transformed back while they are in the cache.
HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::inference::HWY_NAMESPACE {
namespace {

using namespace convolution::HWY_NAMESPACE;
using convolution::points;

template <int64_t Size>
class TiledConvolution {
 public:
  explicit TiledConvolution(const PackedConv2d& k)
      : k_(k),
        panels_(k.parameters, k.eps, Size),
        input_(k.input.data<float>()),
        residual_(k.residual.defined() ? k.residual.data<float>() : nullptr),
        output_(k.output.mutable_data<float>()),
        inputs_(k.input.size(1)),
        outputs_(k.output.size(1)),
        source_(k.input.size(2), k.input.size(3)),
        result_(k.output.size(2), k.output.size(3)),
        grid_(ceil_div(result_.height, Size), ceil_div(result_.width, Size)),
        zeros_(inputs_) {}

  void run() {
    const int64_t tiles = k_.output.size(0) * grid_.height * grid_.width;
    const int parts = parts_for(tiles * panels_.count(), used_points * inputs_ * 2);
    // More tiles spread the cost of fetching the weights, and fewer stay in a nearer cache.
    const int64_t wanted = panels_.bytes() > (8 << 20) ? 96 : panels_.bytes() > (1 << 20) ? 36 : 18;
    const bool shares_block = tiles < parts * wanted * 2 / 3 && panels_.count() >= parts;
    const int64_t blocks = shares_block ? ceil_div(tiles, 4 * wanted)
                                        : std::min(round_up(ceil_div(tiles, wanted), parts), tiles);
    most_tiles_ = ceil_div(tiles, blocks);
    for (int64_t row = 0; row < most_tiles_; ++row) rows_.push_back({row * inputs_});
    const int64_t sources = used_points * step_of(inputs_);
    const int64_t products = used_points * step_of(panels_.width());
    const simd::Scratch room((shares_block ? 1 : parts) * sources + parts * products);
    const auto products_of = [&](int part) { return room.data() + part * products; };
    const auto sources_of = [&](int part) { return products_of(parts) + part * sources; };
    const auto block_at = [&](int64_t index) { return Range{0, tiles}.share(index, blocks); };

    for (int64_t index = 0; shares_block && index < blocks; ++index) {
      const Range block = block_at(index);
      parallel_parts(block.size(), parts, [&](int /*part*/, int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row)
          lower(block.begin + row, sources_of(0) + row * inputs_);
      });
      share_tasks(panels_.count(), parts, [&](int part, int64_t panel) {
        Lookahead none;
        finish(block, panel, sources_of(0), products_of(part), none);
      });
    }
    if (shares_block) return;
    share_tasks(blocks, parts, [&](int part, int64_t index) {
      const Range block = block_at(index);
      for (int64_t row = 0; row < block.size(); ++row)
        lower(block.begin + row, sources_of(part) + row * inputs_);
      Lookahead lookahead = lookahead_for(block);
      for (int64_t panel = 0; panel < panels_.count(); ++panel)
        finish(block, panel, sources_of(part), products_of(part), lookahead);
    });
  }

 private:
  static constexpr int64_t side = Size + 2;
  static constexpr int64_t used_points = side * side;

  /// Among those that are used.
  static constexpr int64_t place_of(int64_t row, int64_t column) {
    return std::min(row, side - 1) * side + std::min(column, side - 1);
  }

  /// From one point's matrix to the next. An odd number of cache lines spreads them over the sets.
  int64_t step_of(int64_t columns) const {
    return (simd::panels_for(most_tiles_ * columns) | 1) * simd::panel_width;
  }

  struct Corner {
    int64_t image;
    int64_t top;
    int64_t left;
  };

  Corner corner_of(int64_t tile) const {
    const int64_t strip = tile / grid_.width;
    return {strip / grid_.height, strip % grid_.height * Size, tile % grid_.width * Size};
  }

  /// The rows of results that a block reaches, and the rows of the source that the next one adds.
  Lookahead lookahead_for(Range block) const {
    const auto pixels_before = [&](int64_t tile, Size2d size, int64_t rows_down) {
      const auto [image, top, left] = corner_of(tile);
      return (image * size.height + std::min(top + rows_down, size.height)) * size.width;
    };
    const Range results{pixels_before(block.begin, result_, 0) * outputs_,
                        pixels_before(block.end - 1, result_, Size) * outputs_};
    Lookahead lookahead;
    lookahead.add(residual_, results.begin, results.end);
    lookahead.add(output_, results.begin, results.end);
    lookahead.add(input_, pixels_before(block.end - 1, source_, Size + 1) * inputs_,
                  pixels_before(block.end + block.size() - 1, source_, Size + 1) * inputs_);
    lookahead.spread_over(block.size(), panels_.count() * used_points * inputs_);
    return lookahead;
  }

  HWY_NOINLINE HWY_FLATTEN void lower(int64_t tile, float* row) const {
    const auto [image, top, left] = corner_of(tile);
    std::array<const float*, side * side> pixels;  // NOLINT(*-member-init)
    for (int64_t i = 0; i < side; ++i) {
      for (int64_t j = 0; j < side; ++j) {
        const int64_t y = top + i - k_.geometry.padding.height;
        const int64_t x = left + j - k_.geometry.padding.width;
        const bool is_inside = y >= 0 && y < source_.height && x >= 0 && x < source_.width;
        pixels[i * side + j] =
            is_inside ? input_ + ((image * source_.height + y) * source_.width + x) * inputs_
                      : zeros_.data();
      }
    }
    const int64_t step = step_of(inputs_);
    for (int64_t c = 0; c < inputs_; c += lanes) {
      transform_square<SourceTransform<Size>, SourceTransform<Size>>(
          [&](int64_t i, int64_t j) HWY_ATTR { return load(pixels[i * side + j] + c); },
          [&](int64_t i, int64_t j, Vec value)
              HWY_ATTR { store(value, row + place_of(i, j) * step + c); });
    }
  }

  HWY_NOINLINE HWY_FLATTEN void raise(int64_t tile, int64_t panel, const float* row) const {
    const auto [image, top, left] = corner_of(tile);
    const int64_t height = result_.height - top;
    const int64_t width = result_.width - left;
    const int64_t first = ((image * result_.height + top) * result_.width + left) * outputs_ +
                          panel * panels_.width();
    const int64_t step = step_of(panels_.width());
    const int64_t across = outputs_;
    const int64_t down = result_.width * outputs_;
    const float* residual = residual_;
    float* output = output_;
    const Vec least = splat(k_.activation == PackedActivation::relu ? 0 : -INFINITY);
    const int64_t columns = std::min(panels_.width(), outputs_ - panel * panels_.width());
    for (int64_t c = 0; c < columns; c += lanes) {
      const Vec bias = load(panels_.bias(panel) + c);
      transform_square<ResultTransform<Size>, ResultTransform<Size>>(
          [&](int64_t i, int64_t j) HWY_ATTR { return load(row + place_of(i, j) * step + c); },
          [&](int64_t y, int64_t x, Vec value) HWY_ATTR {
            if (y >= height || x >= width) return;
            const int64_t at = first + y * down + x * across + c;
            value = hn::Add(value, bias);
            if (residual != nullptr) value = hn::Add(value, load(residual + at));
            store(hn::IfThenElse(hn::Lt(value, least), least, value), output + at);
          });
    }
  }

  void finish(Range block, int64_t panel, const float* sources, float* products,
              Lookahead& lookahead) const {
    constexpr std::array<int64_t, 1> one_run{};
    const int64_t width = panels_.width();
    for (int64_t point = 0; point < used_points; ++point) {
      multiply_panel({sources + point * step_of(inputs_), std::span(rows_).first(block.size()),
                      one_run, inputs_, nullptr, panels_.panel(panel) + point * inputs_ * width,
                      nullptr, std::min(width, outputs_ - panel * width), nullptr,
                      PackedActivation::none, products + point * step_of(width), width, false},
                     lookahead);
    }
    for (int64_t row = 0; row < block.size(); ++row)
      raise(block.begin + row, panel, products + row * width);
  }

  const PackedConv2d& k_;
  Panels panels_;
  const float* input_;
  const float* residual_;
  float* output_;
  int64_t inputs_;
  int64_t outputs_;
  Size2d source_;
  Size2d result_;
  Size2d grid_;
  std::vector<float> zeros_;
  int64_t most_tiles_ = 0;
  std::vector<LeftRow> rows_;
};

void convolve_tiles(const PackedConv2d& k, int64_t tile_size) {
  tile_size == 2 ? TiledConvolution<2>(k).run() : TiledConvolution<4>(k).run();
}

}  // namespace
}  // namespace stretto::cpu::inference::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::inference {

HWY_EXPORT(convolve_tiles);

void convolve_in_tiles(const PackedConv2d& k, int64_t tile_size) {
  HWY_DYNAMIC_DISPATCH(convolve_tiles)(k, tile_size);
}

}  // namespace stretto::cpu::inference
#endif
