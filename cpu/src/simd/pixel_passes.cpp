#include <algorithm>
#include <array>
#include <limits>
#include <type_traits>
#include <utility>

#include "simd/pixels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/pixel_passes.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {
namespace {

using Panel = Vectors<vectors_per_panel>;
using Words = LanesOf<uint32_t>;

// A bfloat16 is the upper half of a float32.

HWY_INLINE Vec load_widened(const uint16_t* from, int64_t count) {
  return hn::BitCast(Floats(), hn::ShiftLeft<16>(hn::PromoteTo(Words(), load(from, count))));
}

HWY_INLINE Vec load_widened(const float* from, int64_t count) { return load(from, count); }

/// To nearest, with ties to even.
HWY_INLINE hn::Vec<Words> bfloat16_bits(Vec value) {
  const auto bits = hn::BitCast(Words(), value);
  const auto is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(Words(), 1));
  return hn::IfThenElse(
      hn::RebindMask(Words(), hn::IsNaN(value)), hn::Set(Words(), 0x7FC0),
      hn::ShiftRight<16>(hn::Add(hn::Add(bits, is_odd), hn::Set(Words(), 0x7FFF))));
}

template <class Element>
HWY_INLINE Vec as_stored(Vec value) {
  if constexpr (std::is_same_v<Element, float>) return value;
  return hn::BitCast(Floats(), hn::ShiftLeft<16>(bfloat16_bits(value)));
}

HWY_INLINE void store_rounded(Vec value, uint16_t* to, int64_t count) {
  store(hn::DemoteTo(LanesOf<uint16_t>(), hn::BitCast(LanesOf<int32_t>(), bfloat16_bits(value))),
        to, count);
}

HWY_INLINE void store_rounded(Vec value, float* to, int64_t count) { store(value, to, count); }

/// The walk over a panel of some rows. The channels that a short panel lacks read as zero.
template <class Element, bool Whole>
class Walk {
 public:
  Walk(const PixelRows& rows, int64_t channels)
      : rows_(rows),
        channels_(channels),
        first_(rows.panel * panel_width),
        present_(channels_in_panel(rows.panel, channels)) {}

  /// One vector of a pixel.
  struct Place {
    int64_t vector;  ///< Within the panel.
    int64_t offset;  ///< In the images.
    int64_t count;
    bool is_near_end;
    float* buffer;

    HWY_INLINE Vec read(const void* images) const {
      const Element* from = static_cast<const Element*>(images) + offset;
      if (count == 0) return zero();
      if (Whole || is_near_end) return load_widened(from, count);
      // To read on into the next pixel, and drop that, is quicker than a short load.
      return hn::IfThenElseZero(hn::FirstN(Floats(), count), load_widened(from, lanes));
    }
    /// For images that other threads may be writing beside this panel.
    HWY_INLINE Vec read_exactly(const void* images) const {
      return count > 0 ? load_widened(static_cast<const Element*>(images) + offset, count) : zero();
    }
    HWY_INLINE static Vec rounded(Vec value) { return as_stored<Element>(value); }
    /// Returns the value as it was stored.
    HWY_INLINE Vec write(Vec value, void* images) const {
      if (count > 0) store_rounded(value, static_cast<Element*>(images) + offset, count);
      return rounded(value);
    }
  };

  template <class Visit>
  HWY_INLINE void for_each(const Visit& visit) const {
    const int64_t channels = channels_;
    const int64_t width = rows_.width;
    int64_t offset = rows_.first_pixel * channels + first_;
    const int64_t end = (rows_.first_pixel + std::ssize(rows_.buffers) * width) * channels;
    for (float* buffer : rows_.buffers) {
      for (int64_t x = 0; x < width; ++x, offset += channels, buffer += panel_width) {
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors_per_panel; ++v) {
          visit(Place{v, offset + v * lanes, count(v), offset + panel_width > end,
                      buffer + v * lanes});
        }
      }
    }
  }

  /// This panel of one of some rows of channels.
  HWY_INLINE Panel constants(const float* values, int64_t row = 0) const {
    Panel panel{};
    for (int64_t v = 0; v < vectors_per_panel; ++v) {
      panel.at[v] =
          count(v) > 0 ? load(values + row * channels_ + first_ + v * lanes, count(v)) : zero();
    }
    return panel;
  }

 private:
  HWY_INLINE int64_t count(int64_t vector) const {
    return Whole ? lanes : std::clamp<int64_t>(present_ - vector * lanes, 0, lanes);
  }

  const PixelRows& rows_;
  int64_t channels_;
  int64_t first_;
  int64_t present_;
};

/// The sums of a and of a * b, in registers.
class PairOfSums {
 public:
  HWY_INLINE PairOfSums() {
    for (int turn = 0; turn < turns; ++turn) first_[turn] = second_[turn] = Panel::zeros();
  }

  /// Successive pixels take turns between two sets of sums, so that neither waits for the last.
  HWY_INLINE void add(int64_t vector, Vec a, Vec b) {
    const Vec first = hn::Add(first_[0].at[vector], a);
    const Vec second = hn::MulAdd(a, b, second_[0].at[vector]);
    for (int turn = 0; turn + 1 < turns; ++turn) {
      first_[turn].at[vector] = first_[turn + 1].at[vector];
      second_[turn].at[vector] = second_[turn + 1].at[vector];
    }
    first_.back().at[vector] = first;
    second_.back().at[vector] = second;
  }

  HWY_INLINE void add_into(PanelTotals& totals) const {
    for (int turn = 0; turn < turns; ++turn) {
      for (int64_t v = 0; v < vectors_per_panel; ++v) {
        add_to(first_[turn].at[v], totals.first.data() + v * lanes);
        add_to(second_[turn].at[v], totals.second.data() + v * lanes);
      }
    }
  }

 private:
  static constexpr int turns = vectors_per_panel == 1 ? 2 : 1;

  std::array<Panel, turns> first_{};
  std::array<Panel, turns> second_{};
};

// The passes copy what they need into local variables, because a store could otherwise have changed
// it for all that the compiler knows.

template <class AnyWalk>
HWY_NOINLINE void read_rows(const Reading& reading, const AnyWalk walk, void* copy) {
  using Place = AnyWalk::Place;
  const void* values = reading.values;
  const auto deliver = [copy, rounds = reading.rounds](Place place, Vec value) HWY_ATTR {
    if (copy != nullptr) place.write(value, copy);
    store(rounds ? Place::rounded(value) : value, place.buffer);
  };
  if (reading.norm != nullptr) {
    const Panel scale = walk.constants(reading.norm, kernels::norm_scale);
    const Panel shift = walk.constants(reading.norm, kernels::norm_shift);
    const Vec floor = splat(reading.relu ? 0 : -std::numeric_limits<float>::infinity());
    walk.for_each([&, residual = reading.residual](Place place) HWY_ATTR {
      Vec y = hn::MulAdd(place.read(values), scale.at[place.vector], shift.at[place.vector]);
      if (residual != nullptr) y = hn::Add(y, place.read(residual));
      // This keeps a NaN, as Max might not, so that a diverged run is noticed.
      deliver(place, hn::IfThenZeroElse(hn::Lt(y, floor), y));
    });
  } else if (reading.norm_input != nullptr) {
    const auto row = [&](int64_t index)
                         HWY_ATTR { return walk.constants(reading.coefficients.data(), index); };
    const Panel scale = row(0);
    const Panel mean = row(1);
    const Panel slope = row(2);
    const Panel offset = row(3);
    walk.for_each([&, input = reading.norm_input](Place place) HWY_ATTR {
      const int64_t v = place.vector;
      const Vec via_statistics =
          hn::MulAdd(hn::Sub(place.read(input), mean.at[v]), slope.at[v], offset.at[v]);
      deliver(place, hn::MulAdd(place.read(values), scale.at[v], via_statistics));
    });
  } else {
    walk.for_each([&](Place place) HWY_ATTR { deliver(place, place.read(values)); });
  }
}

template <class AnyWalk>
HWY_NOINLINE void write_plain(const Writing& writing, const AnyWalk walk) {
  const Panel bias = writing.bias.empty() ? Panel::zeros() : walk.constants(writing.bias.data());
  walk.for_each(
      [&, addend = writing.addend, result = writing.result](AnyWalk::Place place) HWY_ATTR {
        place.write(hn::Add(load(place.buffer),
                            addend != nullptr ? place.read_exactly(addend) : bias.at[place.vector]),
                    result);
      });
}

template <class AnyWalk>
HWY_NOINLINE void write_with_moments(const Writing& writing, const AnyWalk walk,
                                     PanelTotals& totals) {
  Panel pivot{};
  for (int64_t v = 0; v < vectors_per_panel; ++v)
    pivot.at[v] = load(totals.pivot.data() + v * lanes);
  PairOfSums sums;
  walk.for_each([&, result = writing.result](AnyWalk::Place place) HWY_ATTR {
    const Vec value = load(place.buffer);
    const Vec deviation =
        hn::Sub(result != nullptr ? place.write(value, result) : value, pivot.at[place.vector]);
    sums.add(place.vector, deviation, deviation);
  });
  sums.add_into(totals);
}

template <class AnyWalk>
HWY_NOINLINE void write_through_gate(const Writing& writing, const AnyWalk walk,
                                     PanelTotals& totals) {
  const Panel mean = walk.constants(writing.norm_mean);
  const Panel scale = walk.constants(writing.gate.data(), 0);
  const Panel shift = walk.constants(writing.gate.data(), 1);
  PairOfSums sums;
  walk.for_each([&, input = writing.norm_input, gate_addend = writing.gate_addend,
                 addend = writing.addend, result = writing.result](AnyWalk::Place place) HWY_ATTR {
    const int64_t v = place.vector;
    const Vec x = place.read(input);
    Vec gate = hn::MulAdd(x, scale.at[v], shift.at[v]);
    if (gate_addend != nullptr) gate = hn::Add(gate, place.read(gate_addend));
    Vec grad = load(place.buffer);
    if (addend != nullptr) grad = hn::Add(grad, place.read_exactly(addend));
    grad = hn::IfThenElseZero(hn::Gt(gate, zero()), grad);
    sums.add(v, result != nullptr ? place.write(grad, result) : grad, hn::Sub(x, mean.at[v]));
  });
  sums.add_into(totals);
}

template <class Visit>
HWY_INLINE void with_walk(DType dtype, int64_t channels, const PixelRows& rows,
                          const Visit& visit) {
  const bool is_whole = channels_in_panel(rows.panel, channels) == panel_width;
  if (dtype == DType::float32) {
    is_whole ? visit(Walk<float, true>(rows, channels)) : visit(Walk<float, false>(rows, channels));
  } else {
    is_whole ? visit(Walk<uint16_t, true>(rows, channels))
             : visit(Walk<uint16_t, false>(rows, channels));
  }
}

void read_pixels(const Reading& reading, const PixelRows& rows, void* copy) {
  with_walk(reading.dtype, reading.channels, rows,
            [&](auto walk) HWY_ATTR { read_rows(reading, walk, copy); });
}

void write_pixels(const Writing& writing, const PixelRows& rows,
                  std::span<PanelTotals> all_totals) {
  with_walk(writing.dtype, writing.channels, rows, [&](auto walk) HWY_ATTR {
    if (!writing.has_totals()) return write_plain(writing, walk);
    PanelTotals& totals = all_totals[rows.panel];
    const int64_t pixels = std::ssize(rows.buffers) * rows.width;
    if (writing.wants_moments) {
      if (totals.needs_pivot())
        std::copy_n(rows.buffers.front(), panel_width, totals.pivot.begin());
      write_with_moments(writing, walk, totals);
      totals.added_moments(pixels);
    } else {
      write_through_gate(writing, walk, totals);
      totals.added_sums(pixels);
    }
  });
}

}  // namespace
}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::simd {

HWY_EXPORT(read_pixels);
HWY_EXPORT(write_pixels);

void Reading::read(const PixelRows& rows, void* copy) const {
  HWY_DYNAMIC_DISPATCH(read_pixels)(*this, rows, copy);
}

void Writing::write(const PixelRows& rows, std::span<PanelTotals> totals) const {
  HWY_DYNAMIC_DISPATCH(write_pixels)(*this, rows, totals);
}

}  // namespace stretto::cpu::simd
#endif
