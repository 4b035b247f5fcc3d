#include "kernels/batch_norm.cuh"

#include "core/kernels/formulas.h"
#include "families.h"

namespace stretto::cuda {
namespace {

using namespace kernels;

template <class T, int Width>
struct Moments {
  using W = Wide<T>;

  struct Partial {
    Pack<W, Width> mean;
    Pack<W, Width> squares;  // Of the distances from the mean.
    W count;
  };

  /// Sums distances from the first element, lest a large mean drown the variance.
  __device__ Partial gather(int64_t column, int64_t first, int64_t step, int64_t rows) const {
    if (first >= rows) return {};
    const T* x = input + column * Width;
    const Pack<W, Width> origin = load<Width>(x + first * channels);
    Pack<W, Width> sums{};
    Pack<W, Width> squares{};
    int64_t count = 1;
#pragma unroll 4
    for (int64_t row = first + step; row < rows; row += step, ++count) {
      const Pack<W, Width> values = load<Width>(x + row * channels);
      sums = make_pack<Width>([&](int c) { return sums[c] + (values[c] - origin[c]); });
      squares = make_pack<Width>(
          [&](int c) { return squares[c] + (values[c] - origin[c]) * (values[c] - origin[c]); });
    }
    const W share = 1 / static_cast<W>(count);
    return {make_pack<Width>([&](int c) { return origin[c] + sums[c] * share; }),
            make_pack<Width>([&](int c) { return squares[c] - sums[c] * (sums[c] * share); }),
            static_cast<W>(count)};
  }

  /// By the formula of Chan, Golub and LeVeque.
  __device__ Partial operator()(const Partial& a, const Partial& b) const {
    const W count = a.count + b.count;
    const W share = count > 0 ? b.count / count : 0;
    const auto gaps = make_pack<Width>([&](int c) { return b.mean[c] - a.mean[c]; });
    return {make_pack<Width>([&](int c) { return a.mean[c] + gaps[c] * share; }),
            make_pack<Width>([&](int c) {
              return a.squares[c] + b.squares[c] + gaps[c] * (gaps[c] * (a.count * share));
            }),
            count};
  }

  __device__ void finish(int64_t column, const Partial& all) const {
    store(moments + column * Width, all.mean);
    store(moments + channels + column * Width,
          make_pack<Width>([&](int c) { return std::max(all.squares[c] / all.count, W{}); }));
  }

  const T* input;
  W* moments;
  int64_t channels;
};

/// An optional [C] tensor of any floating-point type.
struct PerChannel {
  PerChannel(const Tensor& x, bool is_written)
      : elements(is_written ? AnyElements::writing(x) : AnyElements::reading(x)),
        step(x.defined() ? x.stride(0) : 0) {}

  __device__ double get(int64_t c, double otherwise = 0) const {
    return elements.data != nullptr ? elements.get<double>(c * step) : otherwise;
  }
  __device__ void move_toward(int64_t c, double value, double share) const {
    if (elements.data != nullptr) elements.set(c * step, (1 - share) * get(c) + share * value);
  }

  AnyElements elements;
  int64_t step;
};

struct Preparation {
  explicit Preparation(const BatchNormPrepare& k)
      : channels(k.norm.size(1)),
        count(static_cast<double>(k.count)),
        momentum(k.momentum),
        eps(k.eps),
        weight(k.weight, false),
        bias(k.bias, false),
        running_mean(k.running_mean, k.moments.defined()),
        running_var(k.running_var, k.moments.defined()),
        batches_tracked(k.moments.defined() ? out<int64_t>(k.batches_tracked) : nullptr) {}

  /// Returns the scale and the shift of channel `c`. For each channel one thread `keeps` them in
  /// `norm`, and moves the running statistics.
  template <class W>
  __device__ Pack<W, 2> prepare(int64_t c, const W* moments, W* norm, bool keeps) const {
    const double mean = moments != nullptr ? moments[c] : running_mean.get(c);
    const double variance = moments != nullptr ? moments[channels + c] : running_var.get(c);
    const double inverse_std = 1 / std::sqrt(variance + eps);
    const auto scale = static_cast<W>(inverse_std * weight.get(c, 1));
    const auto shift = static_cast<W>(bias.get(c) - mean * scale);
    if (!keeps) return {{scale, shift}};
    norm[norm_mean * channels + c] = static_cast<W>(mean);
    norm[norm_inverse_std * channels + c] = static_cast<W>(inverse_std);
    norm[norm_scale * channels + c] = scale;
    norm[norm_shift * channels + c] = shift;
    if (moments != nullptr) {
      running_mean.move_toward(c, mean, momentum);
      running_var.move_toward(c, variance * count / (count - 1), momentum);
      if (c == 0 && batches_tracked != nullptr) ++*batches_tracked;
    }
    return {{scale, shift}};
  }

  int64_t channels;
  double count;
  double momentum;
  double eps;
  PerChannel weight;
  PerChannel bias;
  PerChannel running_mean;
  PerChannel running_var;
  int64_t* batches_tracked;
};

template <class W>
STRETTO_KERNEL void prepare_kernel(Preparation k, const W* moments, W* norm) {
  for (int64_t c = thread_number(); c < k.channels; c += thread_count())
    k.prepare(c, moments, norm, true);
}

template <class T>
struct NormImages {
  const T* input;
  const T* residual;
  T* output;
  uint8_t* signs;
  bool relu;
};

template <bool IsGelu, class T, int Width>
__device__ void normalize(const ColumnSweep& sweep, const Pack<Wide<T>, Width>& scale,
                          const Pack<Wide<T>, Width>& shift, const NormImages<T>& k) {
  using W = Wide<T>;
  for (int64_t at = sweep.first(Width); at < sweep.count; at += sweep.step) {
    const auto x = load<Width>(k.input + at);
    const auto added = k.residual != nullptr ? load<Width>(k.residual + at) : Pack<W, Width>{};
    const auto y =
        make_pack<Width>([&](int c) { return std::fma(x[c], scale[c], shift[c]) + added[c]; });
    store(k.output + at, make_pack<Width>([&](int c) {
            if constexpr (IsGelu) {
              return y[c] * formulas::normal_cdf(y[c]);
            } else {
              return k.relu && y[c] < 0 ? W{} : y[c];
            }
          }));
    if (Width == signs_per_byte && k.signs != nullptr)
      k.signs[at / signs_per_byte] =
          sum_of_lanes(make_pack<Width>([&](int c) { return y[c] > 0 ? 1 << c : 0; }));
  }
}

template <class T, int Width>
STRETTO_KERNEL void norm_apply_kernel(ColumnSweep sweep, ChannelRows<Wide<T>> norm,
                                      NormImages<T> images) {
  normalize<false>(sweep, norm.template get<Width>(norm_scale, sweep.channel(Width)),
                   norm.template get<Width>(norm_shift, sweep.channel(Width)), images);
}

/// Each block first prepares the channels that its threads have, which spares a launch.
template <class T, int Width, bool IsGelu>
STRETTO_KERNEL void fused_norm_kernel(ColumnSweep sweep, Preparation k, const Wide<T>* moments,
                                      Wide<T>* norm, NormImages<T> images) {
  using W = Wide<T>;
  constexpr int span = block_size * Width;
  W* scales = shared_array<W, 2 * span>();
  W* shifts = scales + span;
  const int64_t first = int64_t{blockIdx.x} * span;
  const auto distinct = static_cast<int>(k.channels < span ? k.channels : span);
#pragma unroll 1
  for (int i = static_cast<int>(threadIdx.x); i < distinct; i += block_size) {
    int64_t row = first + i;
    const int64_t channel = sweep.channels.take(row);
    const Pack<W, 2> coefficients = k.prepare(channel, moments, norm, row == 0);
    scales[i] = coefficients[0];
    shifts[i] = coefficients[1];
  }
  __syncthreads();
  const int own = static_cast<int>(threadIdx.x) * Width % distinct;
  normalize<IsGelu>(sweep, make_pack<Width>([&](int c) { return scales[own + c]; }),
                    make_pack<Width>([&](int c) { return shifts[own + c]; }), images);
}

void channel_moments(const ChannelMoments& k, Stream stream) {
  with_channel_packs({k.input, k.moments}, [&]<class T>(T, auto width) {
    const Moments<T, width> moments{in<T>(k.input), out<Wide<T>>(k.moments), k.input.size(1)};
    fold_lines(k, moments, columns_of(k.input, width), stream);
  });
}

void batch_norm_prepare(const BatchNormPrepare& k, Stream stream) {
  with_float_type(k.norm.dtype(), [&]<class T>(T) {
    launch(k, prepare_kernel<Wide<T>>, blocks_for(k.norm.size(1), stream), stream, Preparation(k),
           in<Wide<T>>(k.moments), out<Wide<T>>(k.norm));
  });
}

void batch_norm_apply(const BatchNormApply& k, Stream stream) {
  with_channel_packs({k.input, k.norm, k.residual, k.output}, [&]<class T>(T, auto width) {
    const ColumnSweep sweep(k.input, width,
                            blocks_in_one_wave<norm_apply_kernel<T, width>>(stream));
    launch(k, norm_apply_kernel<T, width>, sweep.blocks, stream, sweep,
           ChannelRows<Wide<T>>(k.norm),
           {in<T>(k.input), in<T>(k.residual), out<T>(k.output), nullptr, k.relu});
  });
}

void fused_batch_norm(const FusedBatchNorm& k, Stream stream) {
  // Only a thread with a whole pack can write a byte of signs.
  const auto packable = [&](const Tensor& x) {
    if (!k.signs.defined() || is_aligned(x, signs_per_byte)) return x;
    Tensor aligned = scratch(x.shape(), x.dtype(), stream, Layout::channels_last);
    copy({x, aligned}, stream);
    return aligned;
  };
  const Tensor input = packable(k.input);
  const Tensor residual = packable(k.residual);
  with_norm_types({input, residual, k.output}, k.activation,
                  [&]<class T>(T, auto width, auto is_gelu) {
                    constexpr auto kernel = fused_norm_kernel<T, width, is_gelu>;
                    const ColumnSweep sweep(input, width, blocks_in_one_wave<kernel>(stream));
                    launch(k, kernel, sweep.blocks, stream, sweep, Preparation(k.prepare),
                           in<Wide<T>>(k.prepare.moments), out<Wide<T>>(k.prepare.norm),
                           {in<T>(input), in<T>(residual), out<T>(k.output), out<uint8_t>(k.signs),
                            k.activation == NormActivation::relu});
                  });
}

}  // namespace

void add_batch_norm(Table& table) {
  add(table, channel_moments);
  add(table, batch_norm_prepare);
  add(table, batch_norm_apply);
  add(table, fused_batch_norm);
}

}  // namespace stretto::cuda
