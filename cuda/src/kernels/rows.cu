#include <functional>

#include "core/kernels/dropping.h"
#include "core/kernels/formulas.h"
#include "families.h"
#include "kernels/fold.cuh"
#include "stretto/core/kernels/rows.h"

namespace stretto::cuda {
namespace {

using namespace kernels;

/// A pack takes whole draws of dropout.
template <class T>
constexpr int pack_width = std::max(vector_width<T>, Dropping::words_per_draw);

/// Rows with up to a warp for each, whose threads take `Width` elements at a time.
template <int Width>
struct TeamRows {
  explicit TeamRows(const Tensor& x)
      : count(x.size(0)),
        width(x.size(1)),
        teams(Teams::along(std::min<int64_t>(width, int64_t{warp_size} * 4))) {}

  int64_t blocks() const { return ceil_div(count, teams.count()); }
  __device__ int64_t row() const { return int64_t{blockIdx.x} * teams.count() + teams.team(); }

  /// Calls `visit(offset, column)` for the calling thread's packs, if its team has a row.
  template <class Visit>
  __device__ void for_each(const Visit& visit) const {
    if (row() >= count) return;
    for (int64_t c = int64_t{teams.member()} * Width; c < width; c += int64_t{teams.size()} * Width)
      visit(row() * width + c, c);
  }

  /// Of the elements of the packs that `terms` gives. The whole block must call it.
  template <class W, class Terms>
  __device__ W mean(const Terms& terms) const {
    W total = 0;
    for_each([&](int64_t at, int64_t c) { total += sum_of_lanes(terms(at, c)); });
    return teams.merge(total, std::plus<>()) / static_cast<W>(width);
  }

  int64_t count;
  int64_t width;
  Teams teams;
};

/// Calls `visit(TeamRows, T{})`, with whole packs if all the tensors allow them.
template <class Visit>
void with_rows(std::initializer_list<Tensor> tensors, const Visit& visit) {
  const Tensor& first = *tensors.begin();
  with_float_type(first.dtype(), [&]<class T>(T element) {
    constexpr int width = pack_width<T>;
    const bool has_packs =
        first.size(1) % width == 0 &&
        std::ranges::all_of(tensors, [](const Tensor& x) { return is_aligned(x, width); });
    has_packs ? visit(TeamRows<width>(first), element) : visit(TeamRows<1>(first), element);
  });
}

template <class W, int Width>
__device__ Pack<W, Width> dropped(const Pack<W, Width>& x, const Dropping& dropping, int64_t at) {
  if (!dropping) return x;
  if constexpr (Width == 1) {
    return {{x[0] * dropping.factor<W>(at)}};
  } else {
    constexpr int words = Dropping::words_per_draw;
    const auto draws =
        make_pack<Width / words>([&](int i) { return dropping.draw(at / words + i); });
    return make_pack<Width>(
        [&](int i) { return x[i] * dropping.factor_from<W>(draws[i / words][i % words]); });
  }
}

template <class T>
struct Normalizing {
  const T* input;
  const T* residual;
  const Wide<T>* weight;
  const Wide<T>* bias;
  double eps;
  T* sum;
  Wide<T>* statistics;
  T* output;
};

template <class T, int Width>
STRETTO_KERNEL void layer_norm_kernel(TeamRows<Width> rows, Dropping dropping, Normalizing<T> k) {
  using W = Wide<T>;
  if (k.sum != nullptr) {
    rows.for_each([&](int64_t at, int64_t) {
      const auto x = dropped(load<Width>(k.input + at), dropping, at);
      const auto shortcut = k.residual != nullptr ? load<Width>(k.residual + at) : Pack<W, Width>{};
      store(k.sum + at, make_pack<Width>([&](int i) { return x[i] + shortcut[i]; }));
    });
  }
  const T* sum = k.sum != nullptr ? k.sum : k.input;  // A thread reads only what it wrote.
  const W mean = rows.template mean<W>([&](int64_t at, int64_t) { return load<Width>(sum + at); });
  const W variance = rows.template mean<W>([&](int64_t at, int64_t) {
    const auto x = load<Width>(sum + at);
    return make_pack<Width>([&](int i) { return (x[i] - mean) * (x[i] - mean); });
  });
  const W inverse_std = 1 / std::sqrt(variance + static_cast<W>(k.eps));
  rows.for_each([&](int64_t at, int64_t c) {
    const auto x = load<Width>(sum + at);
    const auto weight = load<Width>(k.weight + c);
    const auto bias = load<Width>(k.bias + c);
    store(k.output + at, make_pack<Width>([&](int i) {
            return (x[i] - mean) * inverse_std * weight[i] + bias[i];
          }));
    if (c > 0) return;
    k.statistics[2 * rows.row()] = mean;
    k.statistics[2 * rows.row() + 1] = inverse_std;
  });
}

/// It is also the fold down each column that gives the parameters' gradients.
template <class T, int Width>
struct NormGradients {
  using W = Wide<T>;
  struct Partial {
    Pack<W, Width> of_weight;
    Pack<W, Width> of_bias;
  };

  __device__ W normalized(W x, int64_t row) const {
    return (x - statistics[2 * row]) * statistics[2 * row + 1];
  }

  __device__ Partial gather(int64_t column, int64_t first, int64_t step, int64_t rows) const {
    Partial total{};
    for (int64_t row = first; row < rows; row += step) {
      const auto grad = load<Width>(grad_output + row * width + column * Width);
      const auto x = load<Width>(sum + row * width + column * Width);
      total = (*this)(
          total, {make_pack<Width>([&](int i) { return grad[i] * normalized(x[i], row); }), grad});
    }
    return total;
  }
  __device__ Partial operator()(const Partial& a, const Partial& b) const {
    return {a.of_weight + b.of_weight, a.of_bias + b.of_bias};
  }
  __device__ void finish(int64_t column, const Partial& total) const {
    store(grad_weight + column * Width, total.of_weight);
    store(grad_bias + column * Width, total.of_bias);
  }

  int64_t width;
  const T* sum;
  const W* weight;
  const W* statistics;
  const T* grad_output;
  T* grad_sum;
  T* grad_input;
  W* grad_weight;
  W* grad_bias;
};

template <class T, int Width>
STRETTO_KERNEL void layer_norm_backward_kernel(TeamRows<Width> rows, Dropping dropping,
                                               NormGradients<T, Width> k) {
  using W = Wide<T>;
  const auto weighted = [&](int64_t at, int64_t c) {
    const auto grad = load<Width>(k.grad_output + at);
    const auto weight = load<Width>(k.weight + c);
    return make_pack<Width>([&](int i) { return grad[i] * weight[i]; });
  };
  const W mean_grad = rows.template mean<W>(weighted);
  const W mean_product = rows.template mean<W>([&](int64_t at, int64_t c) {
    const auto grad = weighted(at, c);
    const auto x = load<Width>(k.sum + at);
    return make_pack<Width>([&](int i) { return grad[i] * k.normalized(x[i], rows.row()); });
  });
  rows.for_each([&](int64_t at, int64_t c) {
    const auto grad = weighted(at, c);
    const auto x = load<Width>(k.sum + at);
    const auto result = make_pack<Width>([&](int i) {
      return k.statistics[2 * rows.row() + 1] *
             (grad[i] - mean_grad - k.normalized(x[i], rows.row()) * mean_product);
    });
    store(k.grad_sum + at, result);
    if (dropping) store(k.grad_input + at, dropped(result, dropping, at));
  });
}

template <class T, int Width>
STRETTO_KERNEL void bias_gelu_kernel(TeamRows<Width> rows, const T* input, const Wide<T>* bias,
                                     T* output) {
  rows.for_each([&](int64_t at, int64_t c) {
    const auto x = load<Width>(input + at);
    const auto shift = load<Width>(bias + c);
    store(output + at, make_pack<Width>([&](int i) {
            return (x[i] + shift[i]) * formulas::normal_cdf(x[i] + shift[i]);
          }));
  });
}

/// A fold down each column, which writes the input's gradient as it sums it.
template <class T, int Width>
struct GeluGradients {
  using W = Wide<T>;
  using Partial = Pack<W, Width>;

  __device__ Partial gather(int64_t column, int64_t first, int64_t step, int64_t rows) const {
    const Partial shift = load<Width>(bias + column * Width);
    Partial total{};
    for (int64_t at = first * width + column * Width; at < rows * width; at += step * width) {
      const Partial x = load<Width>(input + at) + shift;
      const Partial later = load<Width>(grad_output + at);
      const Partial grad =
          make_pack<Width>([&](int i) { return formulas::gelu_slope(x[i]) * later[i]; });
      store(grad_input + at, grad);
      total = total + grad;
    }
    return total;
  }
  __device__ Partial operator()(const Partial& a, const Partial& b) const { return a + b; }
  __device__ void finish(int64_t column, const Partial& total) const {
    store(grad_bias + column * Width, total);
  }

  int64_t width;
  const T* input;
  const W* bias;
  const T* grad_output;
  T* grad_input;
  W* grad_bias;
};

void layer_norm(const LayerNorm& k, Stream stream) {
  with_rows({k.input, k.residual, k.weight, k.bias, k.sum, k.output},
            [&]<int Width, class T>(const TeamRows<Width>& rows, T) {
              launch(k, layer_norm_kernel<T, Width>, rows.blocks(), stream, rows,
                     Dropping(k.dropout),
                     {in<T>(k.input), in<T>(k.residual), in<Wide<T>>(k.weight), in<Wide<T>>(k.bias),
                      k.eps, out<T>(k.sum), out<Wide<T>>(k.statistics), out<T>(k.output)});
            });
}

void layer_norm_backward(const LayerNormBackward& k, Stream stream) {
  with_rows({k.sum, k.weight, k.grad_output, k.grad_sum, k.grad_input, k.grad_weight, k.grad_bias},
            [&]<int Width, class T>(const TeamRows<Width>& rows, T) {
              using W = Wide<T>;
              const NormGradients<T, Width> gradients{
                  rows.width,           in<T>(k.sum),          in<W>(k.weight),
                  in<W>(k.statistics),  in<T>(k.grad_output),  out<T>(k.grad_sum),
                  out<T>(k.grad_input), out<W>(k.grad_weight), out<W>(k.grad_bias)};
              launch(k, layer_norm_backward_kernel<T, Width>, rows.blocks(), stream, rows,
                     Dropping(k.dropout), gradients);
              fold_lines({LayerNormBackward::name, {k.sum, k.grad_output}}, gradients,
                         columns_of(k.sum, Width), stream);
            });
}

void bias_gelu(const BiasGelu& k, Stream stream) {
  with_rows({k.input, k.bias, k.output}, [&]<int Width, class T>(const TeamRows<Width>& rows, T) {
    launch(k, bias_gelu_kernel<T, Width>, rows.blocks(), stream, rows, in<T>(k.input),
           in<Wide<T>>(k.bias), out<T>(k.output));
  });
}

void bias_gelu_backward(const BiasGeluBackward& k, Stream stream) {
  with_rows({k.input, k.bias, k.grad_output, k.grad_input, k.grad_bias},
            [&]<int Width, class T>(const TeamRows<Width>& rows, T) {
              const GeluGradients<T, Width> gradients{
                  rows.width,           in<T>(k.input),       in<Wide<T>>(k.bias),
                  in<T>(k.grad_output), out<T>(k.grad_input), out<Wide<T>>(k.grad_bias)};
              fold_lines(k, gradients, columns_of(k.input, Width), stream);
            });
}

}  // namespace

void add_rows(Table& table) {
  add(table, layer_norm);
  add(table, layer_norm_backward);
  add(table, bias_gelu);
  add(table, bias_gelu_backward);
}

}  // namespace stretto::cuda
