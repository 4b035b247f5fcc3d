#include <bit>
#include <span>

#include "core/kernels/filter_order.h"
#include "cublas/matmul.h"
#include "families.h"
#include "kernels/fold.cuh"
#include "kernels/narrow_weights.cuh"

// Matrices of one shape go through each launch together: three of ours, and three products for each
// iteration.
namespace stretto::cuda {
namespace {

using namespace kernels;

constexpr size_t most_matrices = 32;

struct MatrixBatch {
  struct Matrix {
    float* weight;
    const float* gradient;
    const float* momentum;
    uint16_t* narrow_weight;
    const bool* is_updated;
    FilterOrder narrow_order;
  };

  MatrixBatch(const MuonStep& k, std::span<const MuonStep::Matrix> given)
      : elements(given[0].weight.numel()),
        gradient_share(std::bit_cast<uint32_t>(k.nesterov ? 1.0F : 0.0F)),
        momentum_share(
            std::bit_cast<uint32_t>(k.nesterov ? static_cast<float>(k.momentum) : 1.0F)) {
    for (size_t i = 0; i < given.size(); ++i) {
      const auto& [weight, gradient, momentum, narrow, is_updated] = given[i];
      matrices.at(i) = {
          out<float>(weight),
          in<float>(gradient),
          in<float>(momentum),
          out<uint16_t>(narrow),
          in<bool>(is_updated),
          order_in(narrow.defined() ? narrow : weight, weight).value_or(FilterOrder())};
    }
  }

  template <int Width>
  __device__ Pack<float, Width> direction(int64_t which, int64_t at) const {
    const Matrix& matrix = matrices[which];
    const auto gradient = load<Width>(matrix.gradient + at);
    if (matrix.momentum == nullptr) return gradient;
    const auto momentum = load<Width>(matrix.momentum + at);
    return make_pack<Width>([&](int i) {
      return std::bit_cast<float>(gradient_share) * gradient[i] +
             std::bit_cast<float>(momentum_share) * momentum[i];
    });
  }

  std::array<Matrix, most_matrices> matrices{};
  int64_t elements;
  uint32_t gradient_share;  // The bits of floats, which a large argument cannot have as such.
  uint32_t momentum_share;
};

/// The Frobenius norms of each matrix's direction and weight.
template <int Width>
struct MatrixNorms {
  using Partial = Pack<float, 2>;

  __device__ Partial gather(int64_t which, int64_t first, int64_t step, int64_t packs) const {
    const auto squares = [](const Pack<float, Width>& x) {
      return sum_of_lanes(make_pack<Width>([&](int i) { return x[i] * x[i]; }));
    };
    Partial total{};
    for (int64_t pack = first; pack < packs; pack += step) {
      total = total + Partial{{squares(batch.direction<Width>(which, pack * Width)),
                               squares(load<Width>(batch.matrices[which].weight + pack * Width))}};
    }
    return total;
  }
  __device__ Partial operator()(const Partial& a, const Partial& b) const { return a + b; }
  __device__ void finish(int64_t which, const Partial& total) const {
    norms[2 * which] = std::sqrt(total[0]);
    norms[2 * which + 1] = std::sqrt(total[1]);
  }

  MatrixBatch batch;
  float* norms;
};

/// Calls `visit(matrix, element)` for the calling thread's packs. Each matrix has `blocks` blocks.
template <int Width, class Visit>
__device__ void for_each_matrix_pack(int64_t elements, unsigned blocks, const Visit& visit) {
  const int64_t first = (int64_t{blockIdx.x % blocks} * block_size + threadIdx.x) * Width;
  for (int64_t at = first; at < elements; at += int64_t{blocks} * block_size * Width)
    visit(blockIdx.x / blocks, at);
}

template <class T, int Width>
STRETTO_KERNEL void muon_start_kernel(const __grid_constant__ MatrixBatch batch, unsigned blocks,
                                      const float* norms, T* x) {
  for_each_matrix_pack<Width>(batch.elements, blocks, [&](int64_t which, int64_t at) {
    const float divisor = norms[2 * which] + static_cast<float>(MuonStep::eps);
    const auto direction = batch.direction<Width>(which, at);
    store(x + which * batch.elements + at,
          make_pack<Width>([&](int i) { return direction[i] / divisor; }));
  });
}

struct MuonFactors {
  const double* lr;
  double lr_scale;
  float wanted_norm;  // 0 to leave the weights' norms alone.
  bool is_narrow_float16;
};

template <class T, int Width>
STRETTO_KERNEL void muon_finish_kernel(const __grid_constant__ MatrixBatch batch, unsigned blocks,
                                       MuonFactors factors, const float* norms, const T* x) {
  const auto rate = static_cast<float>(*factors.lr * factors.lr_scale);
  for_each_matrix_pack<Width>(batch.elements, blocks, [&](int64_t which, int64_t at) {
    const MatrixBatch::Matrix& matrix = batch.matrices[which];
    if (matrix.is_updated != nullptr && !*matrix.is_updated) return;
    const float norm =
        std::max(norms[2 * which + 1], static_cast<float>(MuonStep::least_weight_norm));
    const float scale = factors.wanted_norm > 0 ? factors.wanted_norm / norm : 1;
    const auto before = load<Width>(matrix.weight + at);
    const auto change = load<Width>(x + which * batch.elements + at);
    const auto after =
        make_pack<Width>([&](int i) { return before[i] * scale - change[i] * rate; });
    store(matrix.weight + at, after);
    store_narrow(matrix.narrow_weight, factors.is_narrow_float16, matrix.narrow_order, at,
                 batch.elements, after);
  });
}

/// Of x [B, rows, columns]. The square matrices are of the shorter side.
Tensor orthogonalized(Tensor x, int64_t iterations, Stream stream) {
  const bool is_tall = x.size(1) > x.size(2);
  const int64_t side = std::min(x.size(1), x.size(2));
  const Tensor gram = scratch({x.size(0), side, side}, x.dtype(), stream);
  const Tensor polynomial = scratch(gram.shape(), x.dtype(), stream);
  Tensor next = scratch(x.shape(), x.dtype(), stream);
  for (int64_t i = 0; i < iterations; ++i, std::swap(x, next)) {
    const Tensor transposed = views::permute(x, {0, 2, 1});
    cublas::multiply({is_tall ? transposed : x, is_tall ? x : transposed, {}, gram}, {}, stream);
    cublas::multiply({gram, gram, {}, polynomial}, {MuonStep::c, MuonStep::b, gram}, stream);
    cublas::multiply({is_tall ? x : polynomial, is_tall ? polynomial : x, {}, next},
                     {1, MuonStep::a, x}, stream);
  }
  return x;
}

template <class T, int Width>
void step_batch(const MuonStep& k, std::span<const MuonStep::Matrix> matrices, Stream stream) {
  const MatrixBatch batch(k, matrices);
  const int64_t count = std::ssize(matrices);
  const int64_t rows = matrices[0].weight.size(0);
  const int64_t packs = batch.elements / Width;
  const auto blocks = static_cast<unsigned>(blocks_for(packs, stream));
  const Tensor norms = scratch({count, 2}, DType::float32, stream);
  const Tensor x = scratch({count, rows, batch.elements / rows}, k.dtype, stream);
  const auto label = [&](std::initializer_list<Tensor> of_each) {
    return Label(MuonStep::name, of_each).times(count);
  };
  const auto& [weight, gradient, momentum, narrow, is_updated] = matrices[0];
  const Tensor one_x = views::select(x, 0, 0);

  fold_lines(label({weight, gradient, momentum}), MatrixNorms<Width>{batch, out<float>(norms)},
             {count, packs, Teams::along(packs)}, stream);
  launch(label({gradient, momentum, one_x}), muon_start_kernel<T, Width>, count * blocks, stream,
         batch, blocks, in<float>(norms), out<T>(x));
  const Tensor change = orthogonalized(x, k.iterations, stream);
  const double tallness = std::max(1.0, static_cast<double>(rows) / static_cast<double>(x.size(2)));
  const MuonFactors factors{
      in<double>(k.lr), std::sqrt(tallness),
      k.normalize_weights ? std::sqrt(static_cast<float>(rows)) : 0,
      std::ranges::any_of(matrices, is_float16, &MuonStep::Matrix::narrow_weight)};
  launch(label({one_x, weight, weight, narrow}), muon_finish_kernel<T, Width>, count * blocks,
         stream, batch, blocks, factors, in<float>(norms), in<T>(change));
}

bool takes_muon_step(const MuonStep& k) {
  const auto is_plain = [](const Tensor& x) {
    return !x.defined() ||
           (x.dtype() == DType::float32 && x.is_contiguous() && x.numel() > 0 && is_aligned(x, 8));
  };
  return std::ranges::all_of(k.matrices, [&](const MuonStep::Matrix& one) {
    return is_plain(one.weight) && is_plain(one.gradient) && is_plain(one.momentum) &&
           (!one.narrow_weight.defined() ||
            (is_aligned(one.narrow_weight, 8) && order_in(one.narrow_weight, one.weight)));
  });
}

void muon_step(const MuonStep& k, Stream stream) {
  for (std::span rest(k.matrices); !rest.empty();) {
    const std::span matrices = rest.first(std::min(rest.size(), most_matrices));
    const auto run = [&]<class T>(T) {
      matrices[0].weight.numel() % vector_width<T> == 0
          ? step_batch<T, vector_width<T>>(k, matrices, stream)
          : step_batch<T, 1>(k, matrices, stream);
    };
    k.dtype == DType::bfloat16 ? run(__nv_bfloat16{}) : run(float{});
    rest = rest.subspan(matrices.size());
  }
}

}  // namespace

void add_muon(Table& table) { add(table, muon_step, "cuda", takes_muon_step); }

}  // namespace stretto::cuda
