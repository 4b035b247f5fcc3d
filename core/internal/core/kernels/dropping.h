#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include "stretto/core/kernels/random.h"
#include "stretto/core/random.h"

namespace stretto {

/// A DropoutMask as the kernels of every back end read it.
struct Dropping {
  static constexpr int words_per_draw = 4;
  using Words = std::array<uint32_t, words_per_draw>;

  explicit Dropping(const kernels::DropoutMask& mask)
      : state(mask.state.defined() ? mask.state.data<int64_t>() : nullptr),
        threshold(static_cast<int64_t>(std::ceil((1 - mask.probability) * 0x1p24))),
        scale(mask.probability < 1 ? 1 / (1 - mask.probability) : 0) {}

  constexpr explicit operator bool() const { return state != nullptr; }

  /// Of the elements from 4 * `index` on.
  constexpr Words draw(int64_t index) const {
    return philox(state[0], state[1], static_cast<uint64_t>(state[2]) + index);
  }

  template <class T>
  constexpr T factor_from(uint32_t word) const {
    return (word >> 8U) < threshold ? static_cast<T>(scale) : 0;
  }

  /// What one element is multiplied by.
  template <class T>
  constexpr T factor(int64_t element) const {
    if (state == nullptr) return 1;
    // Indexing by a variable would take the words out of a GPU's registers.
    const Words words = draw(element / words_per_draw);
    const bool is_odd = element % 2 == 1;
    const uint32_t early = is_odd ? words[1] : words[0];
    const uint32_t late = is_odd ? words[3] : words[2];
    return factor_from<T>(element % words_per_draw < 2 ? early : late);
  }

  const int64_t* state;
  int64_t threshold;  ///< An element is kept if its upper 24 bits are less.
  double scale;
};

}  // namespace stretto
