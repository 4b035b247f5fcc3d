#include "stretto/autograd/matmul.h"

#include "checks.h"
#include "core/check.h"
#include "core/memory/views.h"
#include "stretto/autograd/conversion.h"
#include "stretto/autograd/functions.h"
#include "stretto/autograd/reduction.h"
#include "stretto/autograd/shaping.h"
#include "stretto/autograd/tape.h"
#include "stretto/core/kernels/matmul.h"
#include "stretto/core/kernels/rows.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/launch.h"
#include "stretto/runtime/transfer.h"

namespace stretto {
namespace {

/// `x`, copied only if its matrices are neither row- nor column-major.
Tensor for_blas(const Tensor& x) {
  const auto is_major = [&](int inner, int outer) {
    return (x.size(inner) == 1 || x.stride(inner) == 1) &&
           (x.size(outer) == 1 || x.stride(outer) >= x.size(inner));
  };
  return is_major(2, 1) || is_major(1, 2) ? x : contiguous(x.detach());
}

/// a [B, M, K] × b [B, K, N] + bias [N]
Tensor batched_product(const Tensor& a, const Tensor& b, const Tensor& bias = {}) {
  const Tensor result = empty({a.size(0), a.size(1), b.size(2)}, options_of(a));
  if (a.numel() > 0 && b.numel() > 0) {
    launch(a.device(), kernels::Matmul{for_blas(a), for_blas(b),
                                       bias.defined() ? contiguous(bias.detach()) : bias, result});
  } else {
    transfer(views::expand(bias.defined() ? bias : zeros({}, options_of(a)), result.shape()),
             result);
  }
  const SavedTensor left(b.requires_grad() ? a : Tensor());
  const SavedTensor right(a.requires_grad() ? b : Tensor());
  // A linear layer's weight is seen transposed. Its gradient is made to lie in memory as it does.
  const bool is_transposed = b.stride(1) == 1 && b.stride(2) > 1;
  const auto backward = [=](const Tensor& grad, const BackwardContext& context) {
    Gradients gradients{{}, {}, grad};
    if (context.needs[0]) gradients[0] = batched_product(grad, transpose(right.get()));
    if (context.needs[1]) {
      gradients[1] = is_transposed ? transpose(batched_product(transpose(grad), left.get()))
                                   : batched_product(transpose(left.get()), grad);
    }
    return gradients;
  };
  return record("matmul", {a, b, bias}, result, backward);
}

Shape without_last(Shape shape, int count) {
  for (; count > 0; --count) shape.erase(shape.size() - 1);
  return shape;
}

Shape appended(Shape shape, std::initializer_list<int64_t> sizes) {
  for (const int64_t size : sizes) shape.push_back(size);
  return shape;
}

/// x [..., K] × matrix [K, N] + bias [N], as one tall product.
Tensor rows_times_matrix(const Tensor& x, const Tensor& matrix, const Tensor& bias) {
  const Shape rows = without_last(x.shape(), 1);
  const Tensor product =
      batched_product(reshape(x, {1, rows.numel(), x.size(-1)}), unsqueeze(matrix, 0), bias);
  return reshape(product, appended(rows, {matrix.size(1)}));
}

Tensor multiply(const Tensor& a, const Tensor& b) {
  check_floating("matmul", a);
  check_same_type_and_device("matmul", a, {b});
  require(a.dim() > 0 && b.dim() > 0 && a.size(-1) == b.size(b.dim() == 1 ? 0 : -2),
          "matmul: shapes {} and {} cannot be multiplied", a.shape(), b.shape());
  if (b.dim() == 1) return squeeze(rows_times_matrix(a, unsqueeze(b, 1), {}), -1);
  if (b.dim() == 2) return rows_times_matrix(a, b, {});
  if (a.dim() == 1) return squeeze(multiply(unsqueeze(a, 0), b), -2);

  const Shape batch =
      views::broadcast("matmul", without_last(a.shape(), 2), without_last(b.shape(), 2));
  const auto as_batch = [&](const Tensor& x) {
    return reshape(expand(x, appended(batch, {-1, -1})), {batch.numel(), x.size(-2), x.size(-1)});
  };
  return reshape(batched_product(as_batch(a), as_batch(b)),
                 appended(batch, {a.size(-2), b.size(-1)}));
}

void check_affine(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  check_floating("linear", x);
  check_same_type_and_device("linear", x, {weight, bias});
  require(x.dim() > 0 && weight.dim() == 2 && x.size(-1) == weight.size(1),
          "linear: an input of shape {} does not fit a weight of shape {}", x.shape(),
          weight.shape());
  if (bias.defined()) {
    require(bias.shape() == Shape{weight.size(0)},
            "linear: a bias of shape {} does not fit a weight of shape {}", bias.shape(),
            weight.shape());
  }
}

Tensor affine(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  check_affine(x, weight, bias);
  return rows_times_matrix(x, transpose(weight), bias);
}

Tensor affine_gelu(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  if (!bias.defined() || x.numel() == 0 || weight.numel() == 0)
    return gelu(affine(x, weight, bias));
  check_affine(x, weight, bias);
  const Tensor product = rows_times_matrix(x, transpose(weight), {});
  const Tensor input = detached_rows(product);
  const kernels::BiasGelu forward{input, widened_vector(bias, x), empty_like(input)};
  launch(x.device(), forward);
  const auto backward = [saved = SavedTensor(input), shift = SavedTensor(forward.bias)](
                            const Tensor& grad, const BackwardContext&) {
    const kernels::BiasGeluBackward k{saved.get(), shift.get(), detached_rows(grad),
                                      empty_like(saved.get()), empty_like(shift.get())};
    launch(grad.device(), k);
    return Gradients{reshape(k.grad_input, grad.shape()), k.grad_bias};
  };
  return record("linear_gelu", {product, bias}, reshape(forward.output, product.shape()), backward);
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  return multiply(autocast_narrow(a), autocast_narrow(b));
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return affine(autocast_narrow(x), autocast_narrow(weight), autocast_narrow(bias));
}

Tensor linear_gelu(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return affine_gelu(autocast_narrow(x), autocast_narrow(weight), autocast_narrow(bias));
}

}  // namespace stretto
