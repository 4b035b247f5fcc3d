#include <utility>

#include "core/active_trace.h"
#include "core/check.h"
#include "core/deferral.h"
#include "core/memory/storage.h"
#include "stretto/autograd/operation.h"

namespace stretto {
namespace {

thread_local bool grad_enabled = true;

/// What `record` makes of a result that its caller has already computed.
struct Opaque {
  std::string label;
  // The caller's, for as long as `forward` may be called.
  const Tensor* output;
  BackwardFunction* backward;

  std::string_view name() const { return label; }
  static std::vector<Attribute> attributes() { return {}; }
  std::vector<TensorSpec> infer(const Tensors& /*inputs*/) const { return {spec_of(*output)}; }

  Tensors forward(const Tensors& /*inputs*/, const ForwardContext& context) const {
    context.keep_state(std::move(*backward));
    return {*output};
  }

  static Gradients fused_gradient(const Tensors& grads, const GradientContext& context) {
    const auto& function = context.state<BackwardFunction>();
    require(function != nullptr, "it has no gradient");
    return function(grads[0], context);
  }
};

}  // namespace

bool is_grad_enabled() { return grad_enabled; }
bool is_tracing() { return active_trace != nullptr; }

GradMode::GradMode(bool enabled) : previous_(std::exchange(grad_enabled, enabled)) {}

GradMode::~GradMode() { grad_enabled = previous_; }

SavedTensor::SavedTensor(const Tensor& tensor) {
  if (!tensor.defined()) return;
  version_ = tensor.storage()->version();
  tensor_ = is_placeholder(tensor) ? tensor : tensor.detach();
}

const Tensor& SavedTensor::get() const {
  if (tensor_.defined()) {
    require(
        tensor_.storage()->version() == version_,
        "it needs a {} tensor of shape {} that has been changed in place since the forward pass",
        tensor_.dtype(), tensor_.shape());
  }
  return tensor_;
}

Tensor record(std::string_view name, const std::vector<Tensor>& inputs, const Tensor& output,
              BackwardFunction backward) {
  require(
      active_trace == nullptr,
      "trace: {} is defined by record(), which hides what it computes; write it as an Operation",
      name);
  const Undeferred now("record() hides what it computes");
  return apply(Opaque{std::string(name), &output, &backward}, inputs)[0];
}

}  // namespace stretto
