#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <tuple>
#include <type_traits>
#include <utility>

#include "core/memory/strided_loop.h"
#include "simd/streaming.h"
#include "threads.h"

// Cuts tensors of any strides into the runs that an elementwise loop takes.
namespace stretto::cpu::simd {

/// Consecutive elements, or one that stands for them all.
template <class T>
struct Run {
  const T* data;
  bool repeats;
};

template <class Result, class... Operands>
using RunLoop = void (*)(int64_t length, Result* results, Run<Operands>... operands);

/// Room for a piece of an operand whose elements lie apart.
template <class T>
class Gathered {
 public:
  static constexpr int64_t longest = 256;

  Run<T> of(const T* first, int64_t step, int64_t length) {
    if (step <= 1) return {first, step == 0};
    for (int64_t i = 0; i < length; ++i) room_[i] = first[i * step];
    return {room_.data(), false};
  }

 private:
  std::array<T, longest> room_{};
};

template <class Result, class... Operands, size_t... I>
void map_runs(RunLoop<Result, Operands...> loop, const StridedLoop<sizeof...(I) + 1>& walk,
              int64_t begin, int64_t end, bool streams, std::index_sequence<I...>, Result* results,
              const Operands*... operands) {
  const auto steps = walk.steps();
  if (!streams && steps[0] <= 1 && ((steps[I + 1] <= 1) && ...)) {
    walk.for_each_run(begin, end, [&](const auto& at, int64_t length) {
      loop(length, results + at[0], {operands + at[I + 1], steps[I + 1] == 0}...);
    });
    return;
  }
  constexpr int64_t longest = Gathered<Result>::longest;
  std::tuple<Gathered<Operands>...> gathered;
  alignas(64) std::array<Result, longest> piece{};
  walk.for_each_run(begin, end, [&](const auto& at, int64_t length) {
    for (int64_t first = 0; first < length; first += longest) {
      const int64_t count = std::min(longest, length - first);
      Result* to = results + at[0] + first * steps[0];
      loop(count, steps[0] == 1 && !streams ? to : piece.data(),
           std::get<I>(gathered).of(operands + at[I + 1] + first * steps[I + 1], steps[I + 1],
                                    count)...);
      if constexpr (std::is_same_v<Result, float>) {
        if (streams) stream_floats(piece.data(), count, to);
      }
      for (int64_t i = 0; steps[0] != 1 && i < count; ++i) to[i * steps[0]] = piece[i];
    }
  });
}

/// Runs `loop` over the whole of `output`, in parallel.
template <class Result, class... Operands, class... Inputs>
void map_elements(RunLoop<Result, Operands...> loop, int64_t cost, const Tensor& output,
                  const Inputs&... inputs) {
  const StridedLoop walk(output, inputs...);
  auto* results = static_cast<Result*>(output.mutable_raw_data());
  // An update in place has just read its lines.
  const bool streams = is_streamed(output) && ((inputs.raw_data() != results) && ...) &&
                       walk.steps()[0] == 1 &&
                       (walk.rank() == 1 || walk.size(0) % panel_width == 0);
  parallel_ranges(walk.size(), cost, [&](int64_t begin, int64_t end) {
    map_runs(loop, walk, begin, end, streams, std::index_sequence_for<Operands...>(), results,
             static_cast<const Operands*>(inputs.raw_data())...);
  });
}

}  // namespace stretto::cpu::simd
