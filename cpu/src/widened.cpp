#include <algorithm>
#include <utility>
#include <vector>

#include "core/memory/views.h"
#include "families.h"
#include "simd/conversion.h"
#include "stretto/core/kernels/attention.h"
#include "stretto/core/kernels/convolution.h"
#include "stretto/core/kernels/elementwise.h"
#include "stretto/core/kernels/matmul.h"
#include "stretto/core/kernels/rows.h"
#include "stretto/core/kernels/spatial.h"

namespace stretto::cpu {
namespace {

using namespace kernels;
using simd::float_like;

/// A kernel's arguments of the activations' type. The first input is always defined.
struct Operands {
  std::vector<Tensor*> inputs;
  std::vector<Tensor*> outputs;
};

Operands operands(Unary& k) { return {{&k.input}, {&k.output}}; }
Operands operands(Binary& k) { return {{&k.left, &k.right}, {&k.output}}; }
Operands operands(Matmul& k) { return {{&k.left, &k.right, &k.bias}, {&k.output}}; }
Operands operands(Resample& k) { return {{&k.input}, {&k.output}}; }
Operands operands(ChannelMoments& k) { return {{&k.input}, {}}; }
Operands operands(BatchNormApply& k) { return {{&k.input, &k.residual}, {&k.output}}; }
Operands operands(BatchNormReduce& k) { return {{&k.input, &k.output, &k.grad_output}, {&k.grad}}; }
Operands operands(BatchNormBackward& k) {
  return {{&k.gradient.input, &k.gradient.grad}, {&k.grad_input}};
}
Operands operands(LayerNorm& k) { return {{&k.input, &k.residual}, {&k.sum, &k.output}}; }
Operands operands(LayerNormBackward& k) {
  return {{&k.sum, &k.grad_output}, {&k.grad_sum, &k.grad_input}};
}
Operands operands(BiasGelu& k) { return {{&k.input}, {&k.output}}; }
Operands operands(BiasGeluBackward& k) { return {{&k.input, &k.grad_output}, {&k.grad_input}}; }
Operands operands(Attention& k) {
  return {{&k.problem.query, &k.problem.key, &k.problem.value}, {&k.output}};
}
Operands operands(AttentionBackward& k) {
  return {{&k.problem.query, &k.problem.key, &k.problem.value, &k.output, &k.grad_output},
          {&k.grad_query, &k.grad_key, &k.grad_value}};
}
Operands operands(Conv2d& k) { return {{&k.input, &k.weight, &k.bias}, {&k.output}}; }
Operands operands(Conv2dBackward& k) {
  return {{&k.input, &k.weight, &k.grad_output}, {&k.grad_input, &k.grad_weight}};
}

template <class Kernel>
void run_widened(const Table& table, Kernel kernel, Stream stream) {
  const Operands narrow = operands(kernel);
  for (Tensor* x : narrow.inputs) {
    if (!x->defined()) continue;
    // A broadcast operand of a product has no order of its own.
    const Tensor wide =
        views::is_dense(*x) ? float_like(*x) : Tensor::on_host(x->shape(), DType::float32);
    table.run(Copy{std::exchange(*x, wide), wide}, stream);
  }
  std::vector<Copy> results;
  for (Tensor* x : narrow.outputs) {
    if (!x->defined()) continue;
    const Tensor wide = float_like(*x);
    results.push_back({wide, std::exchange(*x, wide)});
  }
  table.run(kernel, stream);
  for (const Copy& result : results) table.run(result, stream);
}

/// A piece at a time, so that the float32 copies stay small.
template <class Kernel>
void run_elementwise(const Table& table, const Kernel& whole, Stream stream) {
  constexpr int64_t piece = 1 << 18;
  for (int64_t first = 0, count = whole.output.numel(); first < count; first += piece) {
    Kernel kernel = whole;
    const Operands all = operands(kernel);
    for (const std::vector<Tensor*>& tensors : {all.inputs, all.outputs}) {
      for (Tensor* x : tensors)
        *x = views::restride(*x, {std::min(piece, count - first)}, {1}, first);
    }
    run_widened(table, kernel, stream);
  }
}

template <class Kernel>
bool is_worth_widening(const Kernel& original) {
  if constexpr (std::is_same_v<Kernel, Unary>) {
    return size_of(original.output.dtype()) == 2 &&
           simd::is_dense_like(original.input, original.output);
  } else if constexpr (std::is_same_v<Kernel, Binary>) {
    // Widening would spell out an operand that is broadcast.
    return size_of(original.output.dtype()) == 2 &&
           simd::is_dense_like(original.left, original.output) &&
           simd::is_dense_like(original.right, original.output);
  } else {
    Kernel kernel = original;
    return size_of(operands(kernel).inputs[0]->dtype()) == 2;
  }
}

template <class... Kernels>
void add(Table& table) {
  (table.add<Kernels>({
       .name = "widened",
       .claims = is_worth_widening<Kernels>,
       .run =
           [&table](const Kernels& k, Stream stream) {
             if constexpr (std::is_same_v<Kernels, Unary> || std::is_same_v<Kernels, Binary>) {
               run_elementwise(table, k, stream);
             } else {
               run_widened(table, k, stream);
             }
           },
   }),
   ...);
}

}  // namespace

void add_widened(Table& table) {
  add<Unary, Binary, Matmul, Resample, ChannelMoments, BatchNormApply, BatchNormReduce,
      BatchNormBackward, Conv2d, Conv2dBackward, LayerNorm, LayerNormBackward, BiasGelu,
      BiasGeluBackward, Attention, AttentionBackward>(table);
}

}  // namespace stretto::cpu
