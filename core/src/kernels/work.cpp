#include "core/kernels/work.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>

#include "core/kernels/formulas.h"
#include "core/kernels/narrow_matmul.h"
#include "core/kernels/packed.h"
#include "core/kernels/peak.h"
#include "stretto/core/kernels/attention.h"
#include "stretto/core/kernels/batching.h"
#include "stretto/core/kernels/convolution.h"
#include "stretto/core/kernels/elementwise.h"
#include "stretto/core/kernels/fused.h"
#include "stretto/core/kernels/indexing.h"
#include "stretto/core/kernels/matmul.h"
#include "stretto/core/kernels/optimizer.h"
#include "stretto/core/kernels/ordering.h"
#include "stretto/core/kernels/planes.h"
#include "stretto/core/kernels/random.h"
#include "stretto/core/kernels/recurrence.h"
#include "stretto/core/kernels/reduction.h"
#include "stretto/core/kernels/rows.h"
#include "stretto/core/kernels/spatial.h"

namespace stretto {
namespace {

using Describer = std::pair<const std::string_view, std::function<KernelWork(const void*)>>;

template <class Kernel>
Describer by(KernelWork (*describe)(const Kernel&)) {
  return {Kernel::name,
          [describe](const void* kernel) { return describe(*static_cast<const Kernel*>(kernel)); }};
}

template <class Kernel, class... Fields>
Describer tensors_of(Tensor Kernel::* first, Fields... rest) {
  return {Kernel::name, [fields = std::vector{first, rest...}](const void* kernel) {
            KernelWork work;
            for (const auto field : fields)
              work.tensors.push_back(static_cast<const Kernel*>(kernel)->*field);
            return work;
          }};
}

/// Each of `results` that is wanted takes as much as the forward pass.
double convolution_flops(const Tensor& weight, const Tensor& output,
                         std::initializer_list<Tensor> results) {
  const int64_t terms = weight.numel() / weight.size(0);
  double flops = 0;
  for (const Tensor& result : results)
    flops += result.defined() ? 2 * static_cast<double>(output.numel() * terms) : 0;
  return flops;
}

/// Counted as if each query saw as many keys as the longest sequence has.
KernelWork attention_work(const kernels::AttentionProblem& problem, int products,
                          std::vector<Tensor> tensors) {
  tensors.insert(tensors.begin(), {problem.query, problem.key, problem.value, problem.bias});
  return {tensors, 2 * static_cast<double>(products * problem.query.numel() * problem.keys)};
}

KernelWork lstm_work(const kernels::LstmProblem& problem, const Tensor& projected,
                     const Tensor& h) {
  return {{projected, problem.weight, problem.gates, problem.c, h},
          2 * static_cast<double>(projected.numel() * h.size(2))};
}

KernelWork optimizer_work(const kernels::OptimizerStep& k) {
  const bool checks_first = k.scaling.scale.defined() || k.guard.loss.defined();
  const int64_t changed = distinct_bytes(k.weights) + distinct_bytes(k.first_moments) +
                          distinct_bytes(k.second_moments) + distinct_bytes(k.third_moments);
  return {.tensors = {k.weights, k.gradients, k.first_moments, k.second_moments, k.third_moments,
                      k.steps, k.scaling.scale, k.scaling.counts, k.narrow_weights},
          .traffic = 2 * changed + (checks_first ? 2 : 1) * distinct_bytes(k.gradients) +
                     distinct_bytes(k.narrow_weights)};
}

const auto& describers() {
  using namespace kernels;
  static constexpr std::array reduce_names{"sum", "mean", "max", "min"};
  static constexpr auto named = [](const auto& names, auto op) {
    return static_cast<size_t>(op) < names.size() ? names[static_cast<size_t>(op)] : nullptr;
  };
  static const std::map<std::string_view, Describer::second_type> table{
      tensors_of(&AssembleImages::picks, &AssembleImages::inputs, &AssembleImages::targets),
      tensors_of(&Fill::output),
      tensors_of(&Copy::input, &Copy::output),
      tensors_of(&Compare::left, &Compare::right, &Compare::output),
      tensors_of(&Where::condition, &Where::if_true, &Where::if_false, &Where::output),
      tensors_of(&ArgSort::input, &ArgSort::indices),
      tensors_of(&CumulativeSum::input, &CumulativeSum::output),
      tensors_of(&RandomFill::output),
      tensors_of(&ArgReduce::input, &ArgReduce::output),
      tensors_of(&Softmax::input, &Softmax::output),
      tensors_of(&SoftmaxBackward::output, &SoftmaxBackward::grad_output,
                 &SoftmaxBackward::grad_input),
      tensors_of(&kernels::CrossEntropy::logits, &kernels::CrossEntropy::targets,
                 &kernels::CrossEntropy::losses, &kernels::CrossEntropy::statistics),
      tensors_of(&CrossEntropyBackward::logits, &CrossEntropyBackward::targets,
                 &CrossEntropyBackward::grad_logits),
      by<CrossEntropyInPlace>([](const auto& k) {
        return KernelWork{.tensors = {k.logits, k.targets, k.losses},
                          .traffic = 2 * distinct_bytes(k.logits) + distinct_bytes(k.targets) +
                                     distinct_bytes(k.losses)};
      }),
      tensors_of(&FusedBatchNormReduce::input, &FusedBatchNormReduce::output,
                 &FusedBatchNormReduce::signs, &FusedBatchNormReduce::grad_output,
                 &FusedBatchNormReduce::addend, &FusedBatchNormReduce::grad,
                 &FusedBatchNormReduce::sums),
      tensors_of(&MaxPool2d::input, &MaxPool2d::output, &MaxPool2d::indices),
      tensors_of(&MaxPool2dBackward::indices, &MaxPool2dBackward::grad_output,
                 &MaxPool2dBackward::grad_input),
      tensors_of(&PlaneSums::input, &PlaneSums::grad, &PlaneSums::sums),
      tensors_of(&PlaneAffine::input, &PlaneAffine::grad, &PlaneAffine::output),
      tensors_of(&Resample::input, &Resample::output),
      tensors_of(&ChannelMoments::input, &ChannelMoments::moments),
      tensors_of(&BatchNormPrepare::moments, &BatchNormPrepare::weight, &BatchNormPrepare::bias,
                 &BatchNormPrepare::running_mean, &BatchNormPrepare::running_var,
                 &BatchNormPrepare::norm, &BatchNormPrepare::batches_tracked),
      tensors_of(&BatchNormApply::input, &BatchNormApply::norm, &BatchNormApply::residual,
                 &BatchNormApply::output),
      tensors_of(&BatchNormReduce::input, &BatchNormReduce::norm, &BatchNormReduce::output,
                 &BatchNormReduce::grad_output, &BatchNormReduce::grad, &BatchNormReduce::sums),
      tensors_of(&LayerNorm::input, &LayerNorm::residual, &LayerNorm::sum, &LayerNorm::statistics,
                 &LayerNorm::output),
      tensors_of(&LayerNormBackward::sum, &LayerNormBackward::grad_output,
                 &LayerNormBackward::grad_sum, &LayerNormBackward::grad_input,
                 &LayerNormBackward::grad_weight, &LayerNormBackward::grad_bias),
      tensors_of(&BiasGelu::input, &BiasGelu::output),
      tensors_of(&BiasGeluBackward::input, &BiasGeluBackward::grad_output,
                 &BiasGeluBackward::grad_input, &BiasGeluBackward::grad_bias),
      by<Attention>(
          [](const auto& k) { return attention_work(k.problem, 2, {k.output, k.log_sums}); }),
      by<AttentionBackward>([](const auto& k) {
        return attention_work(k.problem, 5,
                              {k.output, k.grad_output, k.grad_query, k.grad_key, k.grad_value});
      }),
      by<LstmSteps>([](const auto& k) { return lstm_work(k.problem, k.projected, k.h); }),
      by<LstmStepsBackward>(
          [](const auto& k) { return lstm_work(k.problem, k.grad_projected, k.grad_h); }),
      by<OptimizerStep>(optimizer_work),
      by<MuonStep>([](const auto& k) {
        KernelWork work;
        for (const MuonStep::Matrix& one : k.matrices)
          work.tensors.insert(work.tensors.end(),
                              {one.weight, one.gradient, one.momentum, one.narrow_weight});
        return work;
      }),
      by<CopyMany>([](const auto& k) {
        KernelWork work;
        for (const Copy& copy : k.copies)
          work.tensors.insert(work.tensors.end(), {copy.input, copy.output});
        return work;
      }),
      by<FusedElementwise>([](const auto& k) {
        KernelWork work{k.inputs};
        work.tensors.insert(work.tensors.end(), k.outputs.begin(), k.outputs.end());
        return work;
      }),
      // These three touch only the elements that are picked.
      by<Gather>([](const auto& k) {
        return KernelWork{.tensors = {k.input, k.index, k.output},
                          .traffic = distinct_bytes(k.index) + 2 * distinct_bytes(k.output)};
      }),
      by<Scatter>([](const auto& k) {
        return KernelWork{.tensors = {k.input, k.index, k.output},
                          .traffic = distinct_bytes(k.index) + 2 * distinct_bytes(k.input)};
      }),
      by<ScatterAdd>([](const auto& k) {
        return KernelWork{.tensors = {k.input, k.index, k.output},
                          .traffic = distinct_bytes(k.index) + 3 * distinct_bytes(k.input)};
      }),
      by<FusedBatchNorm>([](const auto& k) {
        return KernelWork{{k.input, k.residual, k.output, k.signs, k.prepare.norm,
                           k.prepare.running_mean, k.prepare.running_var,
                           k.prepare.batches_tracked}};
      }),
      by<FusedBatchNormBackward>([](const auto& k) {
        return KernelWork{{k.gradient.input, k.gradient.grad, k.grad_input}};
      }),
      by<Unary>([](const auto& k) {
        return KernelWork{{k.input, k.output}, 0, formulas::name_of(k.op)};
      }),
      by<Binary>([](const auto& k) {
        return KernelWork{{k.left, k.right, k.output}, 0, formulas::name_of(k.op)};
      }),
      by<Reduce>([](const auto& k) {
        return KernelWork{{k.input, k.output}, 0, named(reduce_names, k.op)};
      }),
      by<BatchNormBackward>([](const auto& k) {
        return KernelWork{{k.gradient.input, k.gradient.grad, k.grad_input}};
      }),
      by<MultiplyAdds>(
          [](const auto& k) { return KernelWork{{k.total}, 2 * static_cast<double>(k.count)}; }),
      by<Matmul>([](const auto& k) {
        return KernelWork{{k.left, k.right, k.bias, k.output},
                          2 * static_cast<double>(k.output.numel() * k.left.size(2))};
      }),
      by<MatmulAdd>([](const auto& k) {
        return KernelWork{{k.left, k.right, k.output},
                          2 * static_cast<double>(k.output.numel() * k.left.size(2))};
      }),
      by<NarrowMatmul>([](const auto& k) {
        return KernelWork{{k.input, k.weight, k.output},
                          2 * static_cast<double>(k.output.numel() * k.weight.size(1))};
      }),
      by<PackedLinear>([](const auto& k) {
        return KernelWork{{k.input, k.weight, k.output},
                          2 * static_cast<double>(k.output.numel() * k.weight.size(1))};
      }),
      by<PackedConv2d>([](const auto& k) {
        const Tensor& weight = k.parameters[PackedConv2d::weight];
        const int64_t terms = weight.numel() / weight.size(0);
        return KernelWork{{k.input, weight, k.residual, k.output},
                          2 * static_cast<double>(k.output.numel() * terms)};
      }),
      by<Conv2d>([](const auto& k) {
        return KernelWork{{k.input, k.weight, k.bias, k.output},
                          convolution_flops(k.weight, k.output, {k.output})};
      }),
      by<FusedConv2d>([](const auto& k) {
        return KernelWork{{k.input, k.weight, k.residual, k.activation, k.output, k.moments},
                          convolution_flops(k.weight, k.output, {k.output})};
      }),
      by<Conv2dBackward>([](const auto& k) {
        return KernelWork{
            {k.input, k.weight, k.grad_output, k.grad_input, k.grad_weight},
            convolution_flops(k.weight, k.grad_output, {k.grad_input, k.grad_weight})};
      }),
      by<FusedConv2dBackward>([](const auto& k) {
        return KernelWork{
            {k.input, k.weight, k.grad_output.input, k.grad_output.grad, k.residual, k.activation,
             k.addend, k.grad_input, k.input_sums, k.grad_weight},
            convolution_flops(k.weight, k.grad_output.grad, {k.grad_input, k.grad_weight})};
      }),
  };
  return table;
}

}  // namespace

int64_t distinct_bytes(const Tensor& x) {
  if (!x.defined()) return 0;
  int64_t bytes = size_of(x.dtype());
  for (int dim = 0; dim < x.dim(); ++dim)
    bytes *= x.stride(dim) != 0 ? x.size(dim) : std::min<int64_t>(x.size(dim), 1);
  return bytes;
}

int64_t KernelWork::bytes() const {
  int64_t total = 0;
  for (const Tensor& tensor : tensors) total += distinct_bytes(tensor);
  return traffic.value_or(total);
}

bool is_known_kernel(std::string_view name) { return describers().contains(name); }

std::optional<KernelWork> work_of(std::string_view name, const void* kernel) {
  return is_known_kernel(name) ? std::optional(describers().at(name)(kernel)) : std::nullopt;
}

}  // namespace stretto
