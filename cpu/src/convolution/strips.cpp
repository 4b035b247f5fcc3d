#include "convolution/strips.h"

#include <algorithm>

// The buffer holds a ring of the source's rows, a row of zeros, and the rows of a strip's results.
// Rows of the source have room for the padding, which is never written, so tiles meet no edge.
namespace stretto::cpu::convolution {

StripLowering::StripLowering(const Job& job, TileAxis down, TileAxis across)
    : job(job),
      down(down),
      across(across),
      strips_per_image(ceil_div(job.result_extent.height, down.results)),
      tiles_per_strip(ceil_div(job.result_extent.width, across.results)),
      source_row_size_(std::max((tiles_per_strip - 1) * across.step + across.reach,
                                across.padding + job.source_extent.width) *
                       panel_width),
      result_row_size_(tiles_per_strip * across.results * panel_width) {}

Lowering::Sizes StripLowering::strip_sizes() const {
  return {.strips = job.images * strips_per_image,
          .tiles_per_strip = tiles_per_strip,
          .buffer = (down.reach + 1) * source_row_size_ + down.results * result_row_size_};
}

int64_t StripLowering::result_rows(int64_t strip) const {
  return std::min(down.results, job.result_extent.height - strip % strips_per_image * down.results);
}

Range StripLowering::source_rows(int64_t strip_in_image) const {
  const int64_t top = strip_in_image * down.step - down.padding;
  return {top, top + down.reach};
}

Range StripLowering::source_pixels(Range strips) const {
  const auto [height, width, channels] = job.source_extent;
  const auto pixel = [&](int64_t strip, int64_t Range::* side) {
    const int64_t row = std::clamp<int64_t>(source_rows(strip % strips_per_image).*side, 0, height);
    return (strip / strips_per_image * height + row) * width;
  };
  return {pixel(strips.begin, &Range::begin), pixel(strips.end - 1, &Range::end)};
}

Range StripLowering::result_pixels(Range strips) const {
  const auto [height, width, channels] = job.result_extent;
  const auto pixel = [&](int64_t strip) {
    return (strip / strips_per_image * height + strip % strips_per_image * down.results) * width;
  };
  return {pixel(strips.begin), pixel(strips.end)};
}

BufferRows StripLowering::result_buffers(float* buffer) const {
  BufferRows rows{};
  for (int64_t i = 0; i < down.results; ++i) {
    rows[i] = buffer + (down.reach + 1) * source_row_size_ + i * result_row_size_;
  }
  return rows;
}

void StripLowering::read_source(const Piece& piece, void* copy) const {
  const auto [height, width, channels] = job.source_extent;
  float* zeros = piece.buffer + down.reach * source_row_size_;
  BufferRows ring{};
  for (int64_t i = 0; i < down.reach; ++i) ring[i] = piece.buffer + i * source_row_size_;

  int64_t image = piece.strips.begin / strips_per_image;
  int64_t strip_in_image = piece.strips.begin % strips_per_image;
  for (int64_t strip = piece.strips.begin; strip < piece.strips.end; ++strip) {
    const Range reached = source_rows(strip_in_image);
    const Range inside{std::max<int64_t>(reached.begin, 0), std::min(reached.end, height)};
    BufferRows rows{};
    BufferRows after_padding{};
    for (int64_t i = 0; i < down.reach; ++i) {
      const int64_t row = reached.begin + i;
      rows[i] = row >= inside.begin && row < inside.end ? ring[i] : zeros;
      after_padding[i] = ring[i] + across.padding * panel_width;
    }
    const auto read = [&](Range wanted, void* images) {
      if (wanted.empty()) return;
      job.source.read(
          {piece.panel, (image * height + wanted.begin) * width, width,
           std::span(after_padding).subspan(wanted.begin - reached.begin, wanted.size())},
          images);
    };
    // The rows that the strip above reaches too are still in the ring, unless this piece starts
    // here. They are that strip's to copy, so no two threads write the same pixel.
    const int64_t first_new =
        strip_in_image == 0 ? inside.begin : std::max(inside.begin, reached.end - down.step);
    if (strip == piece.strips.begin) read({inside.begin, std::min(first_new, inside.end)}, nullptr);
    read({first_new, inside.end}, copy);
    lower_source(rows, piece, strip);

    if (down.step < down.reach)
      std::rotate(ring.begin(), ring.begin() + down.step, ring.begin() + down.reach);
    if (++strip_in_image == strips_per_image) {
      strip_in_image = 0;
      ++image;
    }
  }
}

void StripLowering::read_partner(const simd::Reading& partner, const Piece& piece) const {
  const BufferRows rows = result_buffers(piece.buffer);
  const int64_t width = job.result_extent.width;
  int64_t pixel = result_pixels(piece.strips).begin;
  for (int64_t strip = piece.strips.begin; strip < piece.strips.end; ++strip) {
    const int64_t count = result_rows(strip);
    partner.read({piece.panel, pixel, width, std::span(rows).first(count)});
    lower_partner(rows, piece, strip);
    pixel += count * width;
  }
}

void StripLowering::write_result(const simd::Writing& result, const Piece& piece,
                                 std::span<simd::PanelTotals> totals) const {
  const BufferRows rows = result_buffers(piece.buffer);
  const int64_t width = job.result_extent.width;
  int64_t pixel = result_pixels(piece.strips).begin;
  for (int64_t strip = piece.strips.begin; strip < piece.strips.end; ++strip) {
    const int64_t count = result_rows(strip);
    raise_result(rows, piece, strip);
    result.write({piece.panel, pixel, width, std::span(rows).first(count)}, totals);
    pixel += count * width;
  }
}

}  // namespace stretto::cpu::convolution
