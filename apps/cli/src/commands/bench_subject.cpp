#include "commands/bench_subject.h"

#include <algorithm>

#include "commands/bench_inputs.h"
#include "core/check.h"
#include "core/kernels/counting.h"
#include "core/memory/views.h"
#include "core/token_batch.h"
#include "nn/losses.h"
#include "stretto/algorithms/blurpool.h"
#include "stretto/autograd/ops.h"
#include "stretto/distributed/sharding.h"
#include "stretto/nn/initializers.h"
#include "stretto/nn/lora.h"
#include "stretto/nn/surgery.h"
#include "stretto/runtime/devices.h"

namespace stretto::recipes::commands {
namespace {

/// On at most two images, so that only their shape can be at fault.
void check_sizes(nn::Model& model, const Batch& batch) try {
  const NoGrad no_grad;
  model(views::narrow(batch.inputs, 0, 0, std::min<int64_t>(batch.inputs.size(0), 2)));
} catch (const Error& error) {
  fail<UsageError>("the model needs a larger --image-size or --batch-size: {}", error.what());
}

/// The frozen weights are rounded as those of a published model are.
void adapt_with_lora(const nn::Model& model) {
  nn::apply_lora(model);
  for (const Tensor& parameter : model.parameters()) {
    if (parameter.requires_grad()) continue;
    if (parameter.device().is_cpu()) {
      copy_(parameter, to(parameter, DType::bfloat16));
    } else if (parameter.dim() == 2) {
      parameter.set_data(to(parameter, DType::bfloat16));  // It has no values to look at.
    }
  }
  nn::narrow_frozen_weights(model);
  empty_cache(Device::cpu());
}

optim::OptimizerPtr usual_optimizer(const Component& component, const nn::Model& model) {
  if (component.info.name == "airbench") return Recipe::load("cifar10_fast").optimizer_for(model);
  Tensors trained = model.parameters();
  std::erase_if(trained, std::not_fn(&Tensor::requires_grad));
  if (takes_text(component) || component.info.name == "vit")
    return optim::adamw(trained, {.lr = 1e-4});
  return optim::decoupled_sgdw(trained, {.lr = 0.01, .momentum = 0.9, .weight_decay = 5e-4});
}

}  // namespace

BenchSubject::BenchSubject(const BenchStepOptions& options, const Registry& registry,
                           const BenchTarget& target, bool for_graph, const CommunicatorPtr& ranks)
    : options_(options), precision_(target.precision), scaler_(target.device) {
  const Component component = find_model(registry, options.model);
  make_room_for(options.seq_length, component);
  seed_all(0);
  {
    // A Llama may be larger than this machine's memory, and a count needs no values.
    std::optional<nn::SkipInit> unset;
    if (target.device == counting_gpu && component.info.name == "llama")
      unset.emplace(nn::SkipInitOptions{.device = counting_gpu});
    model_ = std::any_cast<nn::ModelPtr>(component.make({}));
  }
  if (options.activation_checkpointing) nn::checkpoint_blocks(*model_);
  if (options.blurpool) algorithms::apply_blurpool(*model_);
  if (options.lora) adapt_with_lora(*model_);
  model_->train(!options.inference);
  model_->to(target.device);
  if (takes_text(component)) {
    batch_ = random_tokens(component, model_->task() == "masked_language_modeling", options,
                           target.device);
    tokens_ = count_real_tokens(batch_);
  } else {
    batch_ = random_images(component, options, target.device);
    if (options.image_size > 0) check_sizes(*model_, batch_);
  }
  side_ = batch_.inputs.size(-1);
  if (const auto bucketed = for_graph ? model_->bucketed(batch_) : std::nullopt)
    batch_ = bucketed->batch;
  optimizer_ = usual_optimizer(component, *model_);
  optimizer_->distribute(
      {options.zero_stage == 3 ? distributed::shard(*model_, ranks, options.zero_replicas) : ranks,
       options.zero_stage});
}

void BenchSubject::step() {
  const Autocast autocast(narrow_type(precision_));
  if (options_.inference) {
    const NoGrad no_grad;
    model_->forward_batch(batch_);
    return;
  }
  optimizer_->zero_grad();
  const Tensor loss = nn::loss_to_train(model_->named_losses((*model_)(batch_), batch_));
  optimizer_->average_gradients(precision_ == Precision::amp_fp16 ? scaler_.scale(loss) : loss);
  precision_ == Precision::amp_fp16 ? scaler_.step(*optimizer_) : optimizer_->step();
}

Json BenchSubject::description() const {
  return {{"model", options_.model},
          {"batch_size", options_.batch_size},
          {tokens_ > 0 ? "seq_length" : "image_size", side_},
          {"precision", to_string(precision_)},
          {"inference", options_.inference},
          {"blurpool", options_.blurpool},
          {"lora", options_.lora}};
}

}  // namespace stretto::recipes::commands
