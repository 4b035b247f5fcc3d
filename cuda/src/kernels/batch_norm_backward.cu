#include "core/kernels/formulas.h"
#include "families.h"
#include "kernels/batch_norm.cuh"

namespace stretto::cuda {
namespace {

using namespace kernels;

/// Takes a column's gradient back through the activation, whose input it works out again.
template <class W, int Width, bool IsGelu>
class ActivationGradient {
 public:
  using Values = Pack<W, Width>;

  __device__ ActivationGradient(const ChannelRows<W>& norm, int64_t channel, bool relu)
      : scale_(norm.template get<Width>(norm_scale, channel)),
        shift_(norm.template get<Width>(norm_shift, channel)),
        relu_(relu) {}

  __device__ Values operator()(const Values& grad, const Values& x) const {
    return make_pack<Width>([&](int c) {
      const W y = std::fma(x[c], scale_[c], shift_[c]);
      if constexpr (IsGelu) {
        return grad[c] * formulas::gelu_slope(y);
      } else {
        return !relu_ || y > 0 ? grad[c] : W{};
      }
    });
  }

  __device__ const Values& scale() const { return scale_; }

 private:
  Values scale_;
  Values shift_;
  bool relu_;
};

/// Goes back through the addition and the activation, and sums the result for the bias and the
/// weight.
template <class T, int Width, bool IsGelu>
struct GradientSums {
  using W = Wide<T>;
  using Values = Pack<W, Width>;

  struct Partial {
    Values plain;
    Values weighted;
  };

  /// A bit for each output of a pack, from whichever of the two was kept.
  __device__ int kept_signs(int64_t at) const {
    if (signs != nullptr)
      return signs[at / signs_per_byte] >> (Width == signs_per_byte ? 0 : at % signs_per_byte);
    const Values y = load<Width>(output + at);
    return sum_of_lanes(make_pack<Width>([&](int c) { return y[c] > 0 ? 1 << c : 0; }));
  }

  __device__ Partial gather(int64_t column, int64_t first, int64_t step, int64_t rows) const {
    const int64_t channel = column * Width;
    const Values mean = norm.template get<Width>(norm_mean, channel);
    const ActivationGradient<W, Width, IsGelu> through_activation(norm, channel, relu);
    const bool has_signs = !IsGelu && (signs != nullptr || output != nullptr);
    Partial total{};
    for (int64_t row = first; row < rows; row += step) {
      const int64_t at = row * norm.channels + channel;
      const Values x = load<Width>(input + at);
      const Values direct = load<Width>(grad_output + at);
      const Values added = addend != nullptr ? load<Width>(addend + at) : Values{};
      const int positive = has_signs ? kept_signs(at) : 0;
      const Values both = direct + added;
      const Values g =
          has_signs
              ? make_pack<Width>([&](int c) { return (positive >> c & 1) != 0 ? both[c] : W{}; })
              : through_activation(both, x);
      if (grad != nullptr) store(grad + at, g);
      total = (*this)(total, {g, make_pack<Width>([&](int c) { return g[c] * (x[c] - mean[c]); })});
    }
    return total;
  }

  __device__ Partial operator()(const Partial& a, const Partial& b) const {
    return {a.plain + b.plain, a.weighted + b.weighted};
  }

  __device__ void finish(int64_t column, const Partial& all) const {
    const auto inverse_std = norm.template get<Width>(norm_inverse_std, column * Width);
    store(sums + column * Width, all.plain);
    store(sums + norm.channels + column * Width,
          make_pack<Width>([&](int c) { return all.weighted[c] * inverse_std[c]; }));
  }

  const T* input;
  ChannelRows<W> norm;
  const T* output;
  const uint8_t* signs;
  const T* grad_output;
  const T* addend;
  T* grad;
  W* sums;
  bool relu;
};

template <class T, int Width, bool IsGelu>
STRETTO_KERNEL void norm_backward_kernel(ColumnSweep sweep, ChannelRows<Wide<T>> norm,
                                         ChannelRows<Wide<T>> sums, Wide<T> share, bool relu,
                                         const T* input, const T* grad, T* grad_input) {
  using Values = Pack<Wide<T>, Width>;
  const int64_t channel = sweep.channel(Width);
  const ActivationGradient<Wide<T>, Width, IsGelu> through_activation(norm, channel, relu);
  const Values mean = norm.template get<Width>(norm_mean, channel);
  Values level{};
  Values slope{};
  if (sums.data != nullptr) {
    const Values inverse_std = norm.template get<Width>(norm_inverse_std, channel);
    const Values plain = sums.template get<Width>(0, channel);
    const Values weighted = sums.template get<Width>(1, channel);
    level = make_pack<Width>([&](int c) { return plain[c] * share; });
    slope = make_pack<Width>([&](int c) { return weighted[c] * share * inverse_std[c]; });
  }
  const bool reads_input = IsGelu || relu || sums.data != nullptr;
  for (int64_t at = sweep.first(Width); at < sweep.count; at += sweep.step) {
    const Values x = reads_input ? load<Width>(input + at) : mean;
    const Values g = through_activation(load<Width>(grad + at), x);
    store(grad_input + at, make_pack<Width>([&](int c) {
            return through_activation.scale()[c] * (g[c] - level[c] - slope[c] * (x[c] - mean[c]));
          }));
  }
}

void sum_gradients(const Label& label, const FusedBatchNormReduce& k, Stream stream) {
  with_norm_types({k.input, k.norm, k.output, k.grad_output, k.addend, k.grad, k.sums},
                  k.activation, [&]<class T>(T, auto width, auto is_gelu) {
                    const GradientSums<T, width, is_gelu> sums{
                        in<T>(k.input),
                        ChannelRows<Wide<T>>(k.norm),
                        in<T>(k.output),
                        in<uint8_t>(k.signs),
                        in<T>(k.grad_output),
                        in<T>(k.addend),
                        out<T>(k.grad),
                        out<Wide<T>>(k.sums),
                        k.activation == NormActivation::relu};
                    fold_lines(label, sums, columns_of(k.input, width), stream);
                  });
}

void differentiate_norm(const Label& label, const FusedBatchNormBackward& k, Stream stream) {
  const NormGradient& g = k.gradient;
  const int64_t pixels = g.input.numel() / g.input.size(1);
  with_norm_types({g.input, g.norm, g.grad, g.sums, k.grad_input}, k.activation,
                  [&]<class T>(T, auto width, auto is_gelu) {
                    using Rows = ChannelRows<Wide<T>>;
                    constexpr auto kernel = norm_backward_kernel<T, width, is_gelu>;
                    const ColumnSweep sweep(g.input, width, blocks_in_one_wave<kernel>(stream));
                    launch(label, kernel, sweep.blocks, stream, sweep, Rows(g.norm), Rows(g.sums),
                           1 / static_cast<Wide<T>>(pixels), k.activation == NormActivation::relu,
                           in<T>(g.input), in<T>(g.grad), out<T>(k.grad_input));
                  });
}

void batch_norm_reduce(const BatchNormReduce& k, Stream stream) {
  sum_gradients(k,
                {.input = k.input,
                 .norm = k.norm,
                 .activation = k.relu ? NormActivation::relu : NormActivation::none,
                 .output = k.relu ? k.output : Tensor(),
                 .grad_output = k.grad_output,
                 .grad = k.relu ? k.grad : Tensor(),
                 .sums = k.sums},
                stream);
}

void fused_batch_norm_reduce(const FusedBatchNormReduce& k, Stream stream) {
  sum_gradients(k, k, stream);
}

void batch_norm_backward(const BatchNormBackward& k, Stream stream) {
  differentiate_norm(k, {k.gradient, NormActivation::none, k.grad_input}, stream);
}

void fused_batch_norm_backward(const FusedBatchNormBackward& k, Stream stream) {
  differentiate_norm(k, k, stream);
}

}  // namespace

void add_batch_norm_backward(Table& table) {
  add(table, batch_norm_reduce);
  add(table, fused_batch_norm_reduce);
  add(table, batch_norm_backward);
  add(table, fused_batch_norm_backward);
}

}  // namespace stretto::cuda
