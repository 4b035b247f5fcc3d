#include "inference.h"

#include <algorithm>

#include "core/check.h"
#include "core/memory/host_source.h"
#include "core/memory/pager.h"
#include "core/token_batch.h"
#include "stretto/autograd/tape.h"
#include "stretto/nn/bert.h"
#include "stretto/nn/decoders.h"
#include "tasks/models.h"

namespace stretto::tasks {
namespace {

// The packed copy doubles the memory, which a larger model could less afford.
constexpr int64_t most_packed_elements = int64_t{1} << 29;

/// It takes the promise that a module makes for a graph. A decoder is left out, since it fuses its
/// blocks only when it runs eagerly.
bool can_be_planned(const nn::Model& model) {
  const auto is_fit = [](const nn::Module& module) {
    const bool is_bert = dynamic_cast<const nn::Bert*>(&module) != nullptr;
    return (module.allows_capture() || is_bert) && !module.has_hooks() && !module.is_compiled() &&
           dynamic_cast<const nn::Decoder*>(&module) == nullptr;
  };
  return is_fit(model) && std::ranges::all_of(model.named_modules(), [&](const auto& entry) {
           return is_fit(*entry.second);
         });
}

/// Padding is dropped only by an eager call, which gains more from that.
std::optional<Batch> without_mask(Batch batch) {
  const auto mask = batch.extras.find(attention_mask_key);
  if (!has_token_inputs(batch) || mask == batch.extras.end()) return batch;
  if (!mask->second.defined() || mask->second.shape() != batch.inputs.shape() ||
      count_real_tokens(batch) != batch.inputs.numel())
    return std::nullopt;

  batch.extras.erase(mask);
  return batch;
}

}  // namespace

Inference::Inference(nn::ModelPtr model, Device device) : model_(std::move(model)) {
  if (!device.is_cpu() || std::ranges::any_of(model_->parameters(), is_paged)) return;
  Tensors tensors;
  int64_t elements = 0;
  for (const auto& [name, value] : model_->state_dict())
    elements += tensors.emplace_back(value).numel();
  if (elements <= most_packed_elements) weights_.emplace(tensors);
  if (can_be_planned(*model_)) plans_.emplace();
}

// A guest could not spare the memory, and a trace is for someone else to run.
FixedWeights::Scope Inference::scope() {
  return FixedWeights::Scope(weights_ && HostSource::active == nullptr && !is_tracing() ? &*weights_
                                                                                        : nullptr);
}

nn::Outputs Inference::operator()(const Batch& batch) {
  if (plans_ && FixedWeights::active != nullptr && batch.inputs.defined() &&
      !batch.targets.defined() && !batch.custom.has_value()) {
    try {
      if (std::optional<nn::Outputs> outputs = run_from_plan(batch)) return *std::move(outputs);
    } catch (const Error&) {  // NOLINT(*-empty-catch): the layers explain a bad value better.
    }
  }
  return (*model_)(batch);
}

std::optional<nn::Outputs> Inference::run_from_plan(const Batch& batch) {
  const bool is_bert = dynamic_cast<const nn::Bert*>(&network_of(*model_)) != nullptr;
  const std::optional<Batch> plain = is_bert ? without_mask(batch) : batch;
  if (!plain || !plans_) return std::nullopt;
  Tensors inputs{plain->inputs};
  std::string key;
  for (const auto& [name, extra] : plain->extras) {
    if (!extra.defined()) return std::nullopt;
    inputs.push_back(extra);
    key += name + '\n';
  }
  const auto function = [&](const Tensors& given) {
    Batch traced{given[0]};
    for (size_t i = 1; const auto& [name, extra] : plain->extras) traced.extras[name] = given[i++];
    const nn::Outputs outputs = (*model_)(traced);
    require(outputs.named.empty(), "a plan gives only the main output");
    return Tensors{outputs.main};
  };
  const std::optional<Tensors> outputs = plans_->run(key, function, inputs);
  return outputs ? std::optional(nn::Outputs{outputs->front()}) : std::nullopt;
}

}  // namespace stretto::tasks
