#include "families.h"
#include "kernels/grid.cuh"
#include "kernels/images.cuh"
#include "stretto/core/kernels/spatial.h"

namespace stretto::cuda {
namespace {

using namespace kernels;

/// The inputs of one output. In every filter, all but one of them have the same weight.
template <class W>
struct Taps {
  int64_t begin;
  int64_t end;
  W weight;
  int64_t odd_one = -1;
  W odd_weight = 0;

  __device__ W weight_of(int64_t input) const { return input == odd_one ? odd_weight : weight; }
};

/// One axis of a filter. Its taps are worked out as they are needed, so nothing is uploaded.
template <class W>
class Axis {
 public:
  Axis(const Resample& k, const AxisFilter& filter, int dim)
      : filter_(filter),
        inputs_((k.transposed ? k.output : k.input).size(dim)),
        outputs_((k.transposed ? k.input : k.output).size(dim)) {}

  /// Calls `visit(input, weight)` for the inputs of an output; or, if transposed, `visit(output,
  /// weight)` for the outputs of an input.
  template <bool Transposed, class Visit>
  __device__ void for_each_tap(int64_t index, const Visit& visit) const {
    if constexpr (Transposed) {
      for (int64_t output = first_output_past(index); output < outputs_.value(); ++output) {
        const Taps<W> taps = taps_of(output);
        if (taps.begin > index) break;
        visit(output, taps.weight_of(index));
      }
    } else {
      const Taps<W> taps = taps_of(index);
      for (int64_t input = std::max<int64_t>(taps.begin, 0); input < std::min(taps.end, inputs_);
           ++input)
        visit(input, taps.weight_of(input));
    }
  }

 private:
  /// Both ends rise with the output, and may lie outside the inputs.
  __device__ Taps<W> taps_of(int64_t i) const {
    switch (filter_.filter) {
      case Filter::average: {
        const int64_t begin = i * filter_.stride - filter_.padding;
        const int64_t end = std::min(begin + filter_.size, inputs_ + filter_.padding);
        const int64_t count = filter_.count_padding
                                  ? end - begin
                                  : std::min(end, inputs_) - std::max<int64_t>(begin, 0);
        return {begin, end, 1 / static_cast<W>(count)};
      }
      case Filter::adaptive_average: {
        const int64_t begin = outputs_.quotient(i * inputs_);
        const int64_t end = outputs_.quotient((i + 1) * inputs_ + outputs_.value() - 1);
        return {begin, end, 1 / static_cast<W>(end - begin)};
      }
      case Filter::blur:
        return {i * filter_.stride - 1, i * filter_.stride + 2, 0.25, i * filter_.stride, 0.5};
      case Filter::nearest: {
        const auto below =
            static_cast<int64_t>(static_cast<float>(i) * static_cast<float>(filter_.step));
        const int64_t input = std::min(below, inputs_ - 1);
        return {input, input + 1, 1};
      }
      default: {
        const double position =
            std::max(static_cast<double>(i) * filter_.step + filter_.origin, 0.0);
        const auto below = static_cast<int64_t>(position);
        if (below + 1 >= inputs_) return {inputs_ - 1, inputs_, 1};
        const double past = position - static_cast<double>(below);
        return {below, below + 2, static_cast<W>(past), below, static_cast<W>(1 - past)};
      }
    }
  }

  /// The first output whose taps end after `input`.
  __device__ int64_t first_output_past(int64_t input) const {
    int64_t low = 0;
    int64_t high = outputs_.value();
    while (low < high) {
      const int64_t middle = (low + high) / 2;
      if (taps_of(middle).end > input) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return low;
  }

  AxisFilter filter_;
  int64_t inputs_;
  Divisor outputs_;
};

template <class T, int Width, bool Transposed>
STRETTO_KERNEL void resample_kernel(Axis<Wide<T>> vertical, Axis<Wide<T>> horizontal, Images inputs,
                                    Images outputs, const T* input, T* output) {
  using W = Wide<T>;
  for (int64_t at = thread_number() * Width; at < outputs.count(); at += thread_count() * Width) {
    const Place place = outputs.place_of(at);
    Pack<W, Width> total{};
    horizontal.template for_each_tap<Transposed>(place.column, [&](int64_t column, W across) {
      vertical.template for_each_tap<Transposed>(place.row, [&](int64_t row, W down) {
        const auto x =
            load<Width>(input + inputs.offset_of({place.image, row, column, place.channel}));
        total = make_pack<Width>([&](int c) { return total[c] + across * down * x[c]; });
      });
    });
    store(output + at, total);
  }
}

void resample(const Resample& k, Stream stream) {
  with_channel_packs({k.input, k.output}, [&]<class T>(T, auto width) {
    launch(k, k.transposed ? resample_kernel<T, width, true> : resample_kernel<T, width, false>,
           blocks_for(k.output.numel() / width, stream), stream, {k, k.vertical, 2},
           {k, k.horizontal, 3}, Images(k.input), Images(k.output), in<T>(k.input),
           out<T>(k.output));
  });
}

}  // namespace

void add_resample(Table& table) { add(table, resample); }

}  // namespace stretto::cuda
