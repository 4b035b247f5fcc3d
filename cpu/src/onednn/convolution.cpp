#include "stretto/core/kernels/convolution.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <vector>

#include "core/check.h"
#include "core/memory/storage.h"
#include "cpu/backend.h"
#include "families.h"
#include "onednn/library.h"
#include "onednn/library_threads.h"

namespace stretto::cpu::onednn {
namespace {

using dnnl::memory;
using kernels::ConvGeometry;

constexpr size_t most_cached_plans = 512;

enum class Pass : uint8_t { forward, backward_data, backward_weights };

memory::desc desc_like(const Tensor& x, const memory::dims& dims, memory::format_tag tag) {
  return {dims, data_type(x.dtype()), tag};
}

memory::desc image_desc(const Tensor& images) {
  return desc_like(images, {images.shape().begin(), images.shape().end()},
                   memory::format_tag::nhwc);
}

/// oneDNN gives the groups a dimension of their own.
memory::dims weight_dims(const Tensor& weight, int64_t groups) {
  memory::dims dims(weight.shape().begin(), weight.shape().end());
  dims[0] /= groups;
  if (groups > 1) dims.insert(dims.begin(), groups);
  return dims;
}

memory::desc weight_desc(const Tensor& weight, int64_t groups) {
  using Tag = memory::format_tag;
  if (weight.is_contiguous())
    return desc_like(weight, weight_dims(weight, groups), groups > 1 ? Tag::goihw : Tag::oihw);
  return desc_like(weight, weight_dims(weight, groups), groups > 1 ? Tag::gohwi : Tag::ohwi);
}

/// One pass of one convolution. Images stay channels-last, and oneDNN picks the weights' layout.
struct Problem {
  Pass pass;
  const ConvGeometry& geometry;
  const Tensor& input;
  const Tensor& weight;
  const Tensor& output;
  bool has_bias = false;

  std::vector<int64_t> key() const {
    const auto& [stride, padding, dilation, groups] = geometry;
    std::vector<int64_t> numbers{static_cast<int64_t>(pass),
                                 static_cast<int64_t>(input.dtype()),
                                 thread_count(),
                                 stride.height,
                                 stride.width,
                                 padding.height,
                                 padding.width,
                                 dilation.height,
                                 dilation.width,
                                 groups,
                                 has_bias ? 1 : 0};
    for (const Tensor* x : {&input, &weight})
      numbers.insert(numbers.end(), x->shape().begin(), x->shape().end());
    return numbers;
  }
};

struct Plan {
  dnnl::primitive primitive;
  memory::desc weights;
  memory::desc scratchpad;
  bool is_tuned;
};

template <class Primitive, class Hint, class... Arguments>
typename Primitive::primitive_desc describe(const Hint& hint, const Arguments&... arguments) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);  // So that our allocator serves it.
  constexpr bool is_forward = std::is_same_v<Primitive, dnnl::convolution_forward>;
#if DNNL_VERSION_MAJOR >= 3
  if constexpr (is_forward) {
    return {engine(), arguments..., attributes};
  } else {
    return {engine(), arguments..., hint, attributes};
  }
#else
  if constexpr (is_forward) {
    return {typename Primitive::desc(arguments...), attributes, engine()};
  } else {
    return {typename Primitive::desc(arguments...), attributes, engine(), hint};
  }
#endif
}

Plan make_plan(const Problem& problem) {
  const auto& [stride, padding, dilation, groups] = problem.geometry;
  const memory::dims strides{stride.height, stride.width};
  const memory::dims gaps{dilation.height - 1, dilation.width - 1};
  const memory::dims pads{padding.height, padding.width};
  const memory::desc input = image_desc(problem.input);
  const memory::desc output = image_desc(problem.output);
  const memory::desc weights =
      desc_like(problem.weight, weight_dims(problem.weight, groups), memory::format_tag::any);
  const memory::desc bias =
      problem.has_bias ? desc_like(problem.weight, {problem.weight.size(0)}, memory::format_tag::x)
                       : memory::desc();
  const auto direct = dnnl::algorithm::convolution_direct;

  const auto forward =
      describe<dnnl::convolution_forward>(nullptr, dnnl::prop_kind::forward_training, direct, input,
                                          weights, bias, output, strides, gaps, pads, pads);
  if (problem.pass == Pass::forward) {
    return {dnnl::convolution_forward(forward), forward.weights_desc(), forward.scratchpad_desc(),
            is_tuned(forward)};
  }
  if (problem.pass == Pass::backward_data) {
    const auto pass = describe<dnnl::convolution_backward_data>(forward, direct, input, weights,
                                                                output, strides, gaps, pads, pads);
    return {dnnl::convolution_backward_data(pass), pass.weights_desc(), pass.scratchpad_desc(),
            is_tuned(pass)};
  }
  const auto pass = describe<dnnl::convolution_backward_weights>(forward, direct, input, weights,
                                                                 output, strides, gaps, pads, pads);
  return {dnnl::convolution_backward_weights(pass), pass.diff_weights_desc(),
          pass.scratchpad_desc(), is_tuned(pass)};
}

const Plan& plan_for(const Problem& problem) {
  thread_local std::map<std::vector<int64_t>, Plan> plans;
  std::vector<int64_t> key = problem.key();
  if (const auto found = plans.find(key); found != plans.end()) return found->second;
  if (plans.size() >= most_cached_plans) plans.clear();
  return plans.emplace(std::move(key), make_plan(problem)).first->second;
}

memory images_in(const Tensor& images) { return wrap(image_desc(images), images.raw_data()); }
memory images_out(const Tensor& images) {
  return wrap(image_desc(images), images.mutable_raw_data());
}

void run(const Problem& problem, std::unordered_map<int, memory> arguments) try {
  const LibraryThreads threads;
  const Plan& plan = plan_for(problem);
  const auto scratchpad = allocate_host(static_cast<int64_t>(plan.scratchpad.get_size()));
  const auto packed_storage = allocate_host(static_cast<int64_t>(plan.weights.get_size()));
  const bool writes_weights = problem.pass == Pass::backward_weights;
  memory packed = wrap(plan.weights, packed_storage->mutable_data());
  memory plain =
      wrap(weight_desc(problem.weight, problem.geometry.groups),
           writes_weights ? problem.weight.mutable_raw_data() : problem.weight.raw_data());
  arguments[DNNL_ARG_SCRATCHPAD] = wrap(plan.scratchpad, scratchpad->mutable_data());
  arguments[writes_weights ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS] = packed;

  dnnl::stream stream(engine());
  if (!writes_weights) dnnl::reorder(plain, packed).execute(stream, plain, packed);
  plan.primitive.execute(stream, arguments);
  if (writes_weights) dnnl::reorder(packed, plain).execute(stream, packed, plain);
  stream.wait();
} catch (const dnnl::error& error) {
  fail("conv2d: oneDNN refused input {} with weight {}: {}", problem.input.shape(),
       problem.weight.shape(), error.what());
}

void conv2d(const kernels::Conv2d& k, Stream /*stream*/) {
  std::unordered_map<int, memory> arguments{{DNNL_ARG_SRC, images_in(k.input)},
                                            {DNNL_ARG_DST, images_out(k.output)}};
  if (k.bias.defined()) {
    arguments[DNNL_ARG_BIAS] =
        wrap(desc_like(k.bias, {k.bias.numel()}, memory::format_tag::x), k.bias.raw_data());
  }
  run({Pass::forward, k.geometry, k.input, k.weight, k.output, k.bias.defined()},
      std::move(arguments));
}

void conv2d_backward(const kernels::Conv2dBackward& k, Stream /*stream*/) {
  if (k.grad_weight.defined()) {
    run({Pass::backward_weights, k.geometry, k.input, k.grad_weight, k.grad_output},
        {{DNNL_ARG_SRC, images_in(k.input)}, {DNNL_ARG_DIFF_DST, images_in(k.grad_output)}});
  }
  if (k.grad_input.defined()) {
    run({Pass::backward_data, k.geometry, k.input, k.weight, k.grad_output},
        {{DNNL_ARG_DIFF_SRC, images_out(k.grad_input)},
         {DNNL_ARG_DIFF_DST, images_in(k.grad_output)}});
  }
}

bool takes(const Problem& problem) try {
  const DType dtype = problem.input.dtype();
  if (!is_native_bfloat16(dtype)) return dtype == DType::float32;
  const LibraryThreads threads;
  return plan_for(problem).is_tuned;
} catch (const dnnl::error&) {
  return false;
}

bool takes_forward(const kernels::Conv2d& k) {
  return takes({Pass::forward, k.geometry, k.input, k.weight, k.output, k.bias.defined()});
}

bool takes_backward(const kernels::Conv2dBackward& k) {
  return takes({Pass::backward_weights, k.geometry, k.input, k.weight, k.grad_output}) &&
         takes({Pass::backward_data, k.geometry, k.input, k.weight, k.grad_output});
}

}  // namespace

bool is_faster_for(const Tensor& weight) {
  // Ours takes 16 channels at a time, which a stem would mostly waste, and multiplies in float32.
  constexpr int64_t fewest_channels = 16;
  constexpr int64_t fewest_for_bfloat16 = 64;  // Below this, memory bounds both, and ours fuses.
  const int64_t channels = std::min(weight.size(0), weight.size(1));
  return channels < fewest_channels ||
         (is_native_bfloat16(weight.dtype()) && channels >= fewest_for_bfloat16);
}

void add_convolution(kernels::Table& table) {
  table.add<kernels::Conv2d>({.name = "onednn", .claims = takes_forward, .run = conv2d});
  table.add<kernels::Conv2dBackward>(
      {.name = "onednn", .claims = takes_backward, .run = conv2d_backward});
}

}  // namespace stretto::cpu::onednn
