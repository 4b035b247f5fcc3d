#if defined(STRETTO_WINOGRAD_STRIPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_WINOGRAD_STRIPS_INL_H
#undef STRETTO_WINOGRAD_STRIPS_INL_H
#else
#define STRETTO_WINOGRAD_STRIPS_INL_H
#endif

#include <algorithm>
#include <array>

#include "winograd/job.h"
#include "winograd/matrices-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::winograd::HWY_NAMESPACE {

/// The results are cut into strips: one row of tiles in one image.
struct Strips {
  explicit Strips(const Job& job)
      : per_image(ceil_div(job.result_extent.height, tile_size)),
        tiles(ceil_div(job.result_extent.width, tile_size)),
        count(job.images * per_image) {}

  int64_t image(int64_t strip) const { return strip / per_image; }
  int64_t top_row(int64_t strip) const { return strip % per_image * tile_size; }
  /// Where `rows_down` rows below the top of a strip lies, in images of the given extent.
  int64_t offset(int64_t strip, const Extent& extent, int64_t rows_down = 0) const {
    const int64_t row = std::clamp<int64_t>(top_row(strip) + rows_down, 0, extent.height);
    return (image(strip) * extent.height + row) * extent.width * extent.channels;
  }

  int64_t per_image;
  int64_t tiles;  ///< In each strip.
  int64_t count;
};

/// Takes strips of the source, in order, into the transformed domain.
///
/// The six rows under a strip are first copied to a ring that stays in the cache. The copy applies
/// the source's norm and supplies the padding, so that the transform meets no edge.
class SourceReader {
 public:
  SourceReader(const Job& job, const Strips& strips)
      : job_(job),
        strips_(strips),
        panel_stride_((strips.tiles * tile_size + 2) * lanes),
        row_stride_(ceil_div(job.source_extent.channels, lanes) * panel_stride_),
        ring_(simd::Scratch::zeros((patch_size + 1) * row_stride_)) {}

  HWY_NOINLINE void read(int64_t strip, const Matrices& transformed, int64_t first_tile) {
    const std::array<const float*, patch_size> rows = fetch_rows(strip);
    for (int64_t panel = 0; panel < transformed.panels(); ++panel) {
      for (int64_t tile = 0; tile < strips_.tiles; ++tile) {
        const int64_t left = panel * panel_stride_ + tile * tile_size * lanes;
        transform_square<6, 6, transform_source>(
            [&](int64_t row, int64_t column)
                HWY_ATTR { return load(rows[row] + left + column * lanes); },
            Square(transformed, panel, first_tile + tile));
      }
    }
  }

 private:
  std::array<const float*, patch_size> fetch_rows(int64_t strip) {
    const int64_t top = strips_.top_row(strip);
    const int64_t already_there = started_ && top > 0 ? patch_size - tile_size : 0;
    started_ = true;
    std::array<const float*, patch_size> rows{};
    for (int64_t i = 0; i < patch_size; ++i) {
      const int64_t row = top + i - job_.padding.height;
      const bool is_padding = row < 0 || row >= job_.source_extent.height;
      float* slot = ring_.data() + (is_padding ? patch_size : row % patch_size) * row_stride_;
      if (!is_padding && i >= already_there) {
        fetch_row(strips_.offset(strip, job_.source_extent, i - job_.padding.height), slot);
      }
      rows[i] = slot;
    }
    return rows;
  }

  void fetch_row(int64_t offset, float* slot) const {
    const int64_t channels = job_.source_extent.channels;
    const int64_t width = job_.source_extent.width;
    for (int64_t c = 0; c < channels; c += lanes) {
      const int64_t count = std::min(lanes, channels - c);
      const float* source = job_.source + offset + c;
      float* to = slot + c / lanes * panel_stride_ + job_.padding.width * lanes;
      const auto copy = [=](const auto& adjust) HWY_ATTR {
        for (int64_t x = 0; x < width; ++x) {
          store(adjust(load(source + x * channels, count), x * channels), to + x * lanes);
        }
      };
      if (!job_.source_norm.empty()) {
        const Normalizer normalize(job_.source_norm, c);
        copy([&](Vec x, int64_t) HWY_ATTR { return relu(normalize(x)); });
      } else if (!job_.source_gradient.empty()) {
        const NormDifferentiator differentiate(job_.source_gradient, c);
        const float* norm_input = job_.norm_input + offset + c;
        copy([&](Vec grad, int64_t i)
                 HWY_ATTR { return differentiate(grad, load(norm_input + i, count)); });
      } else {
        copy([](Vec x, int64_t) HWY_ATTR { return x; });
      }
    }
  }

  const Job& job_;
  const Strips& strips_;
  int64_t panel_stride_;
  int64_t row_stride_;
  simd::Scratch ring_;  // Six rows, and a seventh of zeros.
  bool started_ = false;
};

/// One vector of channels of one tile of results. A whole tile skips the tests for the edges.
template <bool Whole>
struct TilePlace {
  int64_t first;
  int64_t row_stride;
  int64_t pixel_stride;
  int64_t rows;
  int64_t columns;
  int64_t channel;
  int64_t channels;

  HWY_INLINE bool contains(int64_t row, int64_t column) const {
    return Whole || (row < rows && column < columns);
  }
  HWY_INLINE Vec read(const float* images, int64_t row, int64_t column) const {
    return load(images + first + row * row_stride + column * pixel_stride,
                Whole ? lanes : channels);
  }
  HWY_INLINE void write(Vec value, float* images, int64_t row, int64_t column) const {
    store(value, images + first + row * row_stride + column * pixel_stride,
          Whole ? lanes : channels);
  }
};

/// Brings strips of products back from the transformed domain, and puts the partner's tiles there.
class ResultWriter {
 public:
  ResultWriter(const Job& job, const Strips& strips, simd::ChannelTotals& totals)
      : job_(job), strips_(strips), totals_(totals), needs_pivot_(totals.needs_pivot()) {}

  HWY_NOINLINE void write(int64_t strip, const Matrices& products, int64_t first_tile) {
    const auto [height, width, channels] = job_.result_extent;
    const int64_t rows = std::min<int64_t>(tile_size, height - strips_.top_row(strip));
    const int64_t offset = strips_.offset(strip, job_.result_extent);
    for (int64_t tile = 0; tile < strips_.tiles; ++tile) {
      const int64_t columns = std::min<int64_t>(tile_size, width - tile * tile_size);
      for (int64_t c = 0; c < channels; c += lanes) {
        const int64_t count = std::min(lanes, channels - c);
        const int64_t first = offset + tile * tile_size * channels + c;
        const Square square(products, c / lanes, first_tile + tile);
        if (rows == tile_size && columns == tile_size && count == lanes) {
          finish(TilePlace<true>{first, width * channels, channels, rows, columns, c, count},
                 square);
        } else {
          finish(TilePlace<false>{first, width * channels, channels, rows, columns, c, count},
                 square);
        }
      }
      needs_pivot_ = false;
    }
  }

 private:
  template <class Place>
  HWY_INLINE void finish(const Place& place, const Square& square) const {
    if (job_.wants_moments) {
      write_with_moments(place, square);
    } else if (!job_.partner_norm.empty()) {
      write_through_relu(place, square);
    } else if (job_.result != nullptr) {
      write_plain(place, square);
    }
    if (job_.grad_weight.data != nullptr) read_partner(place, square);
  }

  /// Calls `visit(row, column, value)` for each result that lies inside the image.
  template <class Place, class Visit>
  HWY_INLINE static void restore(const Place& place, const Square& square, const Visit& visit) {
    transform_square<6, 4, restore_result>(square,
                                           [&](int64_t row, int64_t column, Vec value) HWY_ATTR {
                                             if (place.contains(row, column)) {
                                               visit(row, column, value);
                                             }
                                           });
  }

  template <class Place>
  HWY_NOINLINE void write_plain(Place place, Square square) const {
    const Vec bias = job_.bias.empty() ? zero() : load(job_.bias[0] + place.channel);
    const float* addend = job_.addend;
    float* result = job_.result;
    restore(place, square, [&](int64_t row, int64_t column, Vec value) HWY_ATTR {
      place.write(hn::Add(value, addend != nullptr ? place.read(addend, row, column) : bias),
                  result, row, column);
    });
  }

  template <class Place>
  HWY_NOINLINE void write_with_moments(Place place, Square square) const {
    Vec pivot = load(totals_.pivot() + place.channel);
    float* result = job_.result;
    PairOfSums sums;
    restore(place, square, [&](int64_t row, int64_t column, Vec value) HWY_ATTR {
      if (row == 0 && column == 0 && needs_pivot_) {
        pivot = value;
        store(pivot, totals_.pivot() + place.channel);
      }
      place.write(value, result, row, column);
      const Vec deviation = hn::Sub(value, pivot);
      sums.add(deviation, deviation);
    });
    sums.add_into(totals_, place.channel);
  }

  template <class Place>
  HWY_NOINLINE void write_through_relu(Place place, Square square) const {
    const Normalizer normalize(job_.partner_norm, place.channel);
    const float* partner = job_.partner;
    float* result = job_.result;
    PairOfSums sums;
    restore(place, square, [&](int64_t row, int64_t column, Vec value) HWY_ATTR {
      const Vec x = place.read(partner, row, column);
      const Vec grad = relu_backward(value, normalize(x));
      place.write(grad, result, row, column);
      sums.add(grad, hn::Sub(x, normalize.mean));
    });
    sums.add_into(totals_, place.channel);
  }

  template <class Place>
  HWY_NOINLINE void read_partner(Place place, Square square) const {
    const float* partner = job_.partner;
    const auto transform = [&](const auto& adjust) HWY_ATTR {
      transform_square<4, 6, transform_partner>(
          [&](int64_t row, int64_t column) HWY_ATTR {
            return place.contains(row, column) ? adjust(place.read(partner, row, column)) : zero();
          },
          square);
    };
    if (job_.partner_norm.empty()) {
      transform([](Vec x) HWY_ATTR { return x; });
    } else {
      const Normalizer normalize(job_.partner_norm, place.channel);
      transform([&](Vec x) HWY_ATTR { return relu(normalize(x)); });
    }
  }

  const Job& job_;
  const Strips& strips_;
  simd::ChannelTotals& totals_;
  bool needs_pivot_;
};

}  // namespace stretto::cpu::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
