#include <algorithm>
#include <array>

#include "allocator.h"
#include "core/check.h"
#include "core/memory/views.h"
#include "counting.h"
#include "cudnn/convolution_graph.h"
#include "cudnn/runner.h"
#include "families.h"

namespace stretto::cuda {
namespace cudnn {
namespace {

std::vector<int64_t> key_of(const Problem& problem) {
  const auto& [stride, padding, dilation, groups] = problem.geometry;
  std::vector<int64_t> key{static_cast<int64_t>(problem.pass)};
  for (const Size2d size : {stride, padding, dilation})
    key.insert(key.end(), {size.height, size.width});
  for (const Shape& shape : {problem.input, problem.weight})
    key.insert(key.end(), shape.begin(), shape.end());
  return key;
}

/// `x`, if it is already as a plan wants a tensor of `shape`; or else room for one.
Tensor place_for(const Tensor& x, const Shape& shape, Stream stream) {
  const bool is_aligned = reinterpret_cast<uintptr_t>(x.raw_data()) % alignment_bytes == 0;
  if (x.shape() == shape && x.is_contiguous(Layout::channels_last) && is_aligned) return x;
  return scratch(shape, x.dtype(), stream, Layout::channels_last);
}

Tensor without_padding(const Tensor& place, const Tensor& x) {
  return views::restride(place, x.shape(), place.strides());
}

Tensor staged(const Tensor& x, const Shape& shape, Stream stream) {
  Tensor place = place_for(x, shape, stream);
  if (x.shape() != shape) {
    pad_channels(x, place, stream);
  } else if (!place.is(x)) {
    copy({x, place}, stream);
  }
  return place;
}

/// The operand that is undefined is the one that the pass computes, into `result`.
void run(const Problem& problem, Operands operands, const Tensor& result, Stream stream) {
  const size_t index = std::ranges::find(operands, false, &Tensor::defined) - operands.begin();
  const std::array shapes{problem.input, problem.weight, problem.output};
  const Tensor place = operands.at(index) = place_for(result, shapes.at(index), stream);
  place.mutable_raw_data();  // Counts the change.
  if (is_counting(stream.device)) {
    const int64_t terms = problem.weight.numel() / problem.weight[0];
    Label(problem.pass == Pass::forward ? kernels::Conv2d::name : kernels::Conv2dBackward::name,
          {operands[0], operands[1], operands[2]},
          2 * static_cast<double>(problem.output.numel() * terms))
        .count_call_of("cuDNN");
  } else {
    run_job({key_of(problem),
             problem.arithmetic(),
             [&] { return describe_operation(problem); },
             {operands[0].raw_data(), operands[1].raw_data(), operands[2].raw_data()}},
            stream);
  }
  if (!place.is(result)) copy({without_padding(place, result), result}, stream);
}

template <class Kernel>
[[noreturn]] void explain(const Kernel& k, const Refusal& refusal) {
  fail(
      "{}: cuDNN {} refused a {} input of shape {} with a weight of shape {}, stride {}, padding "
      "{}, dilation {} and {} groups: {}",
      Kernel::name, api().get_version(), k.input.dtype(), k.input.shape(), k.weight.shape(),
      k.geometry.stride, k.geometry.padding, k.geometry.dilation, k.geometry.groups,
      refusal.what());
}

void conv2d(const kernels::Conv2d& k, Stream stream) try {
  const Problem problem(Pass::forward, k.input.dtype(), k.geometry, k.input.shape(),
                        k.weight.shape(), k.output.shape());
  run(problem,
      {staged(k.input, problem.input, stream), staged(k.weight, problem.weight, stream), {}},
      k.output, stream);
  if (!k.bias.defined()) return;
  const Tensor bias = views::restride(k.bias, k.output.shape(), {0, 1, 0, 0});
  binary({kernels::BinaryOp::add, k.output, bias, k.output}, stream);
} catch (const Refusal& refusal) {
  explain(k, refusal);
}

void conv2d_backward(const kernels::Conv2dBackward& k, Stream stream) try {
  Problem problem(Pass::backward_data, k.input.dtype(), k.geometry, k.input.shape(),
                  k.weight.shape(), k.grad_output.shape());
  const Tensor grad_output = staged(k.grad_output, problem.output, stream);
  if (k.grad_input.defined()) {
    run(problem, {Tensor(), staged(k.weight, problem.weight, stream), grad_output}, k.grad_input,
        stream);
  }
  if (k.grad_weight.defined()) {
    problem.pass = Pass::backward_weights;
    run(problem, {staged(k.input, problem.input, stream), {}, grad_output}, k.grad_weight, stream);
  }
} catch (const Refusal& refusal) {
  explain(k, refusal);
}

}  // namespace
}  // namespace cudnn

void add_convolution(kernels::Table& table) {
  add(table, cudnn::conv2d, "cudnn");
  add(table, cudnn::conv2d_backward, "cudnn");
}

}  // namespace stretto::cuda
