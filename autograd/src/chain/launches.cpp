#include "chain/launches.h"

#include "core/check.h"
#include "core/memory/views.h"
#include "ops/common.h"
#include "stretto/autograd/arithmetic.h"
#include "stretto/autograd/conversion.h"
#include "stretto/autograd/in_place.h"
#include "stretto/autograd/tape.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/launch.h"

namespace stretto {

namespace {

// Claims go by shapes, so any tensor of the right one can stand for what fusion would not store.

bool has_custom_part(const kernels::Table& table, const kernels::FusedConv2d& k) {
  return table.goes_to_custom(kernels::Conv2d{k.geometry, k.input, k.weight, {}, k.output}) ||
         (k.moments.defined() &&
          table.goes_to_custom(kernels::ChannelMoments{k.output, k.moments})) ||
         (k.input_norm.defined() && table.goes_to_custom(kernels::BatchNormApply{
                                        k.input, k.input_norm, k.residual, true, k.input}));
}

bool has_custom_part(const kernels::Table& table, const kernels::FusedConv2dBackward& k) {
  const Tensor& grad = k.grad_output.grad;
  return table.goes_to_custom(kernels::BatchNormBackward{k.grad_output, grad}) ||
         table.goes_to_custom(kernels::Conv2dBackward{k.geometry, k.input, k.weight, grad,
                                                      k.grad_input, k.grad_weight}) ||
         (k.input_norm.defined() &&
          table.goes_to_custom(kernels::BatchNormReduce{k.input, k.input_norm, true, k.input,
                                                        k.input, k.grad_input, k.input_sums}));
}

template <class Fused>
bool goes_whole(const Fused& k) {
  const kernels::Table& table = backend_for(k.input.device()).kernels();
  if (table.has_custom() && !table.goes_to_custom(k) && has_custom_part(table, k)) return false;
  return can_launch(k.input.device(), k);
}

}  // namespace

Tensor new_channel_rows(int64_t rows, const Tensor& images) {
  return empty({rows, images.size(1)},
               {.dtype = promote(images.dtype(), DType::float32), .device = images.device()});
}

bool uses_batch_statistics(const BatchNormArguments& norm) {
  return norm.training || !norm.running_mean.defined();
}

void check_norm(const BatchNormArguments& norm, const TensorSpec& images) {
  const Tensor& counter = norm.num_batches_tracked;
  for (const Tensor* x :
       {&norm.weight, &norm.bias, &norm.running_mean, &norm.running_var, &counter}) {
    if (!x->defined()) continue;
    require(x->device() == images.device,
            "batch_norm: the tensors are on {} and {}; move one, or its model, with to()",
            images.device, x->device());
    const bool has_type =
        x->dtype() == images.dtype || x->dtype() == promote(images.dtype, DType::float32);
    require(x == &counter || (x->shape() == Shape{images.shape[1]} && has_type),
            "batch_norm: a {} input with {} channels does not fit a {} parameter of shape {}",
            images.dtype, images.shape[1], x->dtype(), x->shape());
  }
  require(!counter.defined() || (counter.numel() == 1 && counter.dtype() == DType::int64),
          "batch_norm: num_batches_tracked must be one int64");
  require(norm.eps >= 0 && norm.momentum >= 0 && norm.momentum <= 1,
          "batch_norm: eps must be at least 0 and momentum in [0, 1], not {} and {}", norm.eps,
          norm.momentum);
  require(norm.running_mean.defined() == norm.running_var.defined(),
          "batch_norm: give both running statistics or neither");
}

Tensor prepare_norm(const BatchNormArguments& arguments, const Tensor& images,
                    const Tensor& moments, int64_t count, const Tensor& offset,
                    const std::function<void(const kernels::BatchNormPrepare&)>& run) {
  require(!moments.defined() || count > 1,
          "batch_norm: training needs more than one value per channel, but the input has shape {}; "
          "a last batch of one sample needs drop_last",
          images.shape());
  const NoGrad no_grad;
  Tensor running_mean = arguments.running_mean;
  const Tensor shift =
      offset.defined() && running_mean.defined() ? to(offset, running_mean.dtype()) : Tensor();
  if (shift.defined() && !moments.defined()) running_mean = running_mean - shift;
  Tensor norm = new_channel_rows(kernels::norm_rows, images);
  const kernels::BatchNormPrepare kernel{moments,
                                         count,
                                         arguments.momentum,
                                         arguments.eps,
                                         arguments.weight,
                                         arguments.bias,
                                         running_mean,
                                         arguments.running_var,
                                         arguments.num_batches_tracked,
                                         norm};
  run ? run(kernel) : launch(images.device(), kernel);
  if (shift.defined() && moments.defined()) running_mean += shift * arguments.momentum;
  return norm;
}

Tensor offset_gradient(const Tensor& sums, const Tensor& norm, bool has_batch_statistics) {
  const Tensor sum = views::select(sums, 0, 0);
  return has_batch_statistics ? zeros_like(sum) : sum * views::select(norm, 0, kernels::norm_scale);
}

Tensor apply_norm(const Tensor& input, const Tensor& norm, bool relu, const Tensor& residual) {
  Tensor output = new_images(input.shape(), input);
  launch(input.device(), kernels::BatchNormApply{input, norm, residual, relu, output});
  return output;
}

bool may_fuse(const kernels::FusedConv2d& k) { return goes_whole(k); }

void launch_whole_or_parts(const kernels::FusedConv2d& k) {
  const Device device = k.input.device();
  if (goes_whole(k)) return launch(device, k);
  launch(device,
         kernels::Conv2d{
             .geometry = k.geometry, .input = k.input, .weight = k.weight, .output = k.output});
  if (k.moments.defined()) launch(device, kernels::ChannelMoments{k.output, k.moments});
}

void launch_whole_or_parts(const kernels::FusedConv2dBackward& k) {
  const Device device = k.input.device();
  if (goes_whole(k)) return launch(device, k);
  const Tensor grad_output = new_images(k.grad_output.input.shape(), k.input);
  launch(device, kernels::BatchNormBackward{k.grad_output, grad_output});
  if (!k.input_norm.defined()) {
    const bool adds_in_place = k.addend.defined() && k.addend.is(k.grad_input);
    const Tensor grad_input = adds_in_place ? new_images(k.input.shape(), k.input) : k.grad_input;
    launch(device, kernels::Conv2dBackward{k.geometry, k.input, k.weight, grad_output, grad_input,
                                           k.grad_weight});
    if (k.addend.defined()) k.grad_input += adds_in_place ? grad_input : k.addend;
    return;
  }
  const Tensor activation =
      k.activation.defined() ? k.activation : apply_norm(k.input, k.input_norm, true, k.residual);
  const Tensor grad_activation = new_images(k.input.shape(), k.input);
  launch(device, kernels::Conv2dBackward{k.geometry, activation, k.weight, grad_output,
                                         grad_activation, k.grad_weight});
  if (k.addend.defined()) grad_activation += k.addend;
  launch(device, kernels::BatchNormReduce{k.input, k.input_norm, true, activation, grad_activation,
                                          k.grad_input, k.input_sums});
}

}  // namespace stretto
