#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "convolution/strips.h"

// The direct method: a matrix of source pixels for each tap of the kernel, times that tap's
// weights.
namespace stretto::cpu::convolution {
namespace {

void copy_panel(const float* from, float* to) {
  std::memcpy(to, from, panel_width * sizeof(float));
}

void add_panel(const float* from, float* to) {
  for (int64_t c = 0; c < panel_width; ++c) to[c] += from[c];
}

/// A 1x1 kernel at stride 1. Each pixel is a strip, and goes straight to its row.
class Pointwise : public Lowering {
 public:
  explicit Pointwise(const Job& job) : job_(job) {}

  Sizes sizes() const override {
    return {.strips = job_.images * job_.result_extent.height * job_.result_extent.width};
  }
  Range rows(Range block, int64_t /*position*/) const override { return {0, block.size()}; }
  Range source_pixels(Range strips) const override { return strips; }
  Range result_pixels(Range strips) const override { return strips; }

  void read_source(const Piece& piece, void* copy) const override {
    job_.source.read(PieceRows(piece).get(), copy);
  }
  void read_partner(const simd::Reading& partner, const Piece& piece) const override {
    partner.read(PieceRows(piece).get());
  }
  void write_result(const simd::Writing& result, const Piece& piece,
                    std::span<simd::PanelTotals> totals) const override {
    result.write(PieceRows(piece).get(), totals);
  }

  void pack(const float* taps, float* positions, int64_t /*position_stride*/) const override {
    copy_panel(taps, positions);
  }
  void add_unpacked(const float* positions, int64_t /*position_stride*/,
                    float* taps) const override {
    add_panel(positions, taps);
  }

 private:
  struct PieceRows {
    explicit PieceRows(const Piece& piece)
        : piece(piece), buffers{piece.matrices.at(0, piece.panel)} {}
    simd::PixelRows get() const {
      return {piece.panel, piece.strips.begin, piece.strips.size(), buffers};
    }

    const Piece& piece;
    std::array<float*, 1> buffers;
  };

  const Job& job_;
};

/// The kernel along one axis. Forward, a tile is one result, and all taps go into it. Backward, a
/// tile is as long as the stride, and each tap goes into just one of its results, its phase.
struct KernelAxis {
  KernelAxis(const Job& job, int64_t Size2d::* axis)
      : is_backward(job.is_backward),
        size(job.kernel_size().*axis),
        stride(job.geometry.stride.*axis),
        padding(job.geometry.padding.*axis) {}

  int64_t phase(int64_t tap) const {
    return is_backward ? (tap + padding * (stride - 1)) % stride : 0;
  }
  /// From where the tile starts in the source to the pixel that a tap takes.
  int64_t offset(int64_t tap) const {
    return is_backward ? (phase(tap) + padding - tap) / stride : tap - padding;
  }

  TileAxis tiles() const {
    const auto [first, last] = std::minmax({offset(0), offset(size - 1)});
    return {.results = is_backward ? stride : 1,
            .reach = last - first + 1,
            .step = is_backward ? 1 : stride,
            .padding = -first};
  }

  bool is_backward;
  int64_t size;
  int64_t stride;
  int64_t padding;
};

class Direct : public StripLowering {
 public:
  Direct(const Job& job, const KernelAxis& vertical, const KernelAxis& horizontal)
      : StripLowering(job, vertical.tiles(), horizontal.tiles()) {
    for (int64_t row = 0; row < vertical.size; ++row) {
      for (int64_t column = 0; column < horizontal.size; ++column) {
        taps_.push_back({.index = row * horizontal.size + column,
                         .phase = vertical.phase(row) * across.results + horizontal.phase(column),
                         .row = vertical.offset(row) + down.padding,
                         .column = horizontal.offset(column) + across.padding});
      }
    }
    std::ranges::stable_sort(taps_, {}, &Tap::phase);
  }

  Sizes sizes() const override {
    Sizes sizes = strip_sizes();
    sizes.weight_positions = std::ssize(taps_);
    sizes.result_positions = down.results * across.results;
    return sizes;
  }
  Range terms(int64_t position) const override {
    const auto found = std::ranges::equal_range(taps_, position, {}, &Tap::phase);
    return {found.begin() - taps_.begin(), found.end() - taps_.begin()};
  }
  Range rows(Range block, int64_t /*position*/) const override {
    return {0, block.size() * tiles_per_strip};
  }

  void pack(const float* taps, float* positions, int64_t position_stride) const override {
    for (int64_t i = 0; i < std::ssize(taps_); ++i)
      copy_panel(taps + taps_[i].index * panel_width, positions + i * position_stride);
  }
  void add_unpacked(const float* positions, int64_t position_stride, float* taps) const override {
    for (int64_t i = 0; i < std::ssize(taps_); ++i)
      add_panel(positions + i * position_stride, taps + taps_[i].index * panel_width);
  }

 private:
  struct Tap {
    int64_t index;  ///< In the kernel.
    int64_t phase;
    int64_t row;  ///< Among the pixels that a tile reaches.
    int64_t column;
  };

  float* first_tile(const Piece& piece, int64_t strip, int64_t position) const {
    return piece.matrices.at(position, piece.panel, (strip - piece.strips.begin) * tiles_per_strip);
  }

  void lower_source(const BufferRows& rows, const Piece& piece, int64_t strip) const override {
    for (int64_t i = 0; i < std::ssize(taps_); ++i) {
      copy_panels(rows[taps_[i].row] + taps_[i].column * panel_width, across.step,
                  first_tile(piece, strip, i), 1, tiles_per_strip);
    }
  }

  /// Calls `visit(pixels, tiles, count)` for each phase of a strip, where `count` of the tiles have
  /// that result within the image.
  template <class Visit>
  void for_each_phase(const BufferRows& rows, const Piece& piece, int64_t strip,
                      const Visit& visit) const {
    const int64_t height = result_rows(strip);
    const int64_t last_tile = (tiles_per_strip - 1) * across.results;
    for (int64_t y = 0; y < down.results; ++y) {
      for (int64_t x = 0; x < across.results; ++x) {
        const int64_t count =
            last_tile + x < job.result_extent.width ? tiles_per_strip : tiles_per_strip - 1;
        visit(rows[y] + x * panel_width, first_tile(piece, strip, y * across.results + x),
              y < height ? count : 0);
      }
    }
  }

  void lower_partner(const BufferRows& rows, const Piece& piece, int64_t strip) const override {
    for_each_phase(rows, piece, strip, [&](const float* pixels, float* tiles, int64_t count) {
      copy_panels(pixels, across.results, tiles, 1, count);
      std::fill(tiles + count * panel_width, tiles + tiles_per_strip * panel_width, 0.0F);
    });
  }

  void raise_result(const BufferRows& rows, const Piece& piece, int64_t strip) const override {
    for_each_phase(rows, piece, strip, [&](float* pixels, const float* tiles, int64_t count) {
      copy_panels(tiles, 1, pixels, across.results, count);
    });
  }

  std::vector<Tap> taps_;  // By phase. These are the positions of the weights.
};

}  // namespace

std::unique_ptr<Lowering> direct(const Job& job) {
  if (job.kernel_size() == 1 && job.geometry.stride == 1) return std::make_unique<Pointwise>(job);
  return std::make_unique<Direct>(job, KernelAxis(job, &Size2d::height),
                                  KernelAxis(job, &Size2d::width));
}

}  // namespace stretto::cpu::convolution
