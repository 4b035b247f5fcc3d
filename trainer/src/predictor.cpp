#include "stretto/trainer/predictor.h"

#include <mutex>
#include <shared_mutex>

#include "batches.h"
#include "core/check.h"
#include "generator_scope.h"
#include "stretto/autograd/conversion.h"
#include "stretto/autograd/tape.h"
#include "stretto/core/kernel_policy.h"
#include "stretto/nn/weights.h"
#include "stretto/runtime/devices.h"
#include "stretto/trainer/trainer.h"

namespace stretto {

struct Predictor::Impl {
  State state;
  DataSpec data_spec;
  std::vector<AlgorithmPtr> algorithms;  // Their layers may refer to them.
  std::shared_mutex weights_mutex{};
  // Held while waiting for the other, or else a steady flow of calls would keep new weights out.
  std::mutex turnstile{};
};

Predictor::Predictor(const PredictorOptions& options) {
  require<UsageError>(options.model != nullptr, "Predictor: there is no model");
  std::optional<Generator> own = Generator(0);
  const GeneratorScope own_random(own);
  const Trainer loaded({
      .model = options.model,
      .algorithms = options.algorithms,
      .device = options.device,
      .communicator = single_rank(),
      .precision = options.precision,
      .load_path = options.load_path,
      .load_buffer = options.load_buffer,
      .load_weights_only = !options.load_path.empty() || options.load_buffer.has_value(),
  });
  impl_ = std::make_unique<Impl>(loaded.state(), options.data_spec, options.algorithms);
  impl_->state.model->eval();
  synchronize(device());
}

Predictor::Predictor(Predictor&& other) noexcept = default;
Predictor& Predictor::operator=(Predictor&& other) noexcept = default;
Predictor::~Predictor() = default;

Tensor Predictor::operator()(const Tensor& inputs) const {
  require<UsageError>(inputs.defined(), "Predictor: the inputs are undefined");
  return (*this)(Batch{.inputs = inputs});
}

Tensor Predictor::operator()(const Batch& batch) const {
  const State& state = impl_->state;
  const NoGrad no_grad;
  KernelPolicy policy = kernel_policy();
  policy.tf32 = state.precision == Precision::tf32;
  const KernelPolicyScope scope(policy);
  Batch moved = batch.map([&](const Tensor& part) { return to(part, state.device); });
  if (const auto& transform = impl_->data_spec.device_transforms)
    moved = transform(std::move(moved), state.device);

  std::unique_lock turn(impl_->turnstile);
  const std::shared_lock reading(impl_->weights_mutex);
  turn.unlock();
  Tensor outputs = in_precision(state, [&] {
    Tensor result = (*state.model)(moved).main;
    for (const AlgorithmPtr& algorithm : impl_->algorithms)
      result = algorithm->refine_outputs(*state.model, moved, result);
    return result;
  });
  if (outputs.dtype() == narrow_type(state.precision)) outputs = to(outputs, DType::float32);
  return to(outputs, batch.inputs.defined() ? batch.inputs.device() : Device::cpu());
}

void Predictor::set_weights(const StateDict& weights) {
  const std::scoped_lock turn(impl_->turnstile);
  const std::scoped_lock writing(impl_->weights_mutex);
  nn::load_state_dict(*impl_->state.model, weights);
  synchronize(device());
}

const std::vector<std::string>& Predictor::class_names() const { return impl_->state.class_names; }
Device Predictor::device() const { return impl_->state.device; }

}  // namespace stretto
