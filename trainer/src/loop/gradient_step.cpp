#include "loop/gradient_step.h"

#include <algorithm>
#include <limits>

#include "autograd/gradient_buffers.h"
#include "batches.h"
#include "core/check.h"
#include "core/collectives.h"
#include "core/text.h"
#include "core/token_batch.h"
#include "core/type_name.h"
#include "nn/losses.h"
#include "ranks/agreement.h"
#include "stretto/autograd/ops.h"
#include "stretto/runtime/streams.h"

namespace stretto {
namespace {

std::string class_of(const nn::Module& module) { return type_name(typeid(module)); }

/// Runs `work` in the state's precision, under a name for the profiler.
template <class Work>
auto run_phase(const State& state, const char* name, const Work& work) {
  const ProfileRange range(state.device, name);
  return in_precision(state, work);
}

Tensor mean_to_log(const Tensor& output) {
  const Tensor values = is_floating(output.dtype()) ? output.detach() : to(output, DType::float32);
  return to(mean(values), promote(values.dtype(), DType::float32));
}

}  // namespace

Tensor GradientStep::Microbatch::weighted(const Tensor& mean) const {
  if (!share_on_device.defined()) return mean * share;
  // The mean over no labels is NaN, and must count for nothing.
  return where(share_on_device > 0, mean, 0) * to(share_on_device, mean.dtype());
}

StepResult GradientStep::compute_gradients(const Objective& objective) try {
  const Batch batch = state_.batch;
  state_.gradient_passes = 1;
  state_.gradient_pass = 0;
  StepResult result = run_pass(objective);
  while (state_.gradient_pass + 1 < state_.gradient_passes) {
    ++state_.gradient_pass;
    state_.batch = batch;
    run_pass(objective);
  }
  average_over_ranks(*state_.communicator, result.means,
                     result.means.at(objective.log_key).detach());
  result.loss = result.means.at(objective.log_key);
  return result;
} catch (...) {
  engine_.abandon_step();
  throw;
}

StepResult GradientStep::run_pass(const Objective& objective) {
  engine_.run(Event::before_train_batch);
  state_.optimizer->zero_grad();
  reset_metrics(metrics_);
  const Batch whole = state_.batch;
  const int64_t samples = samples_in(whole, state_.train_data_spec);
  require(samples > 0, "batch {} has no samples", state_.timestamp.batch);
  const int64_t size = state_.device_train_microbatch_size.value_or(
      ceil_div(samples, options_.grad_accum.value_or(1)));
  StepResult result{.microbatch_size = std::clamp<int64_t>(size, 1, samples)};
  const std::vector<Microbatch> microbatches = plan_microbatches(result.microbatch_size);
  for (const Microbatch& microbatch : microbatches)
    train_microbatch(objective, microbatch, &microbatch == &microbatches.back(), result);
  state_.batch = whole;
  finish_gradients();
  engine_.run(Event::after_train_batch);
  if (state_.compute_training_metrics) {
    sum_over_ranks(metrics_, *state_.communicator, !is_placeholder_);
    result.metrics = compute_metrics(metrics_);
  }
  std::erase_if(result.metrics, [](const auto& entry) { return entry.second.numel() != 1; });
  return result;
}

/// Every rank runs the same number of microbatches, padded with weightless ones, so that their
/// collectives match.
std::vector<GradientStep::Microbatch> GradientStep::plan_microbatches(int64_t size) const {
  if (is_bucketed_) {
    std::vector<Microbatch> whole{{state_.batch, 1, {}, true}};
    if (!options_.accumulate_train_batch_on_tokens.has_value()) weigh_by_model(whole);
    return whole;
  }
  const std::vector<Batch> pieces =
      microbatches_of(state_.batch, size, state_.train_data_spec, most_in_microbatch(size));
  const std::vector<int64_t> all = gathered(
      *state_.communicator, {is_placeholder_ ? 0 : weight_of(state_.batch), std::ssize(pieces)});
  int64_t weight = 0;
  int64_t count = 0;
  for (size_t i = 0; i < all.size(); i += 2) {
    weight += all[i];
    count = std::max(count, all[i + 1]);
  }
  // A short batch of text may happen to have no token to predict.
  require(weight > 0 || has_token_targets(state_.batch), "batch {} has no tokens",
          state_.timestamp.batch);
  const double mean_weight =
      static_cast<double>(std::max<int64_t>(weight, 1)) / state_.communicator->world_size();
  std::vector<Microbatch> microbatches(count, {pieces.front(), 0, {}, false});
  for (size_t i = 0; !is_placeholder_ && i < pieces.size(); ++i)
    microbatches[i] = {
        pieces[i], static_cast<double>(weight_of(pieces[i])) / mean_weight, {}, true};
  if (!options_.accumulate_train_batch_on_tokens.has_value()) weigh_by_model(microbatches);
  return microbatches;
}

/// Weighs microbatches by the model's `loss_weight`. The weights stay on the device, so the step
/// does not wait for it and can be captured.
void GradientStep::weigh_by_model(std::vector<Microbatch>& microbatches) const {
  const NoGrad no_grad;
  Tensor total;
  for (Microbatch& microbatch : microbatches) {
    const Tensor count = state_.model->loss_weight(microbatch.batch);
    if (!count.defined()) return;
    Tensor& weight = microbatch.share_on_device = to(count, DType::float64);
    if (!microbatch.counts) weight = zeros_like(weight);
    total = total.defined() ? total + weight : weight;
  }
  if (const int ranks = state_.communicator->world_size(); ranks > 1) {
    total = clone(total);
    state_.communicator->all_reduce(total);
    total = total / ranks;
  }
  total = maximum(total, std::numeric_limits<double>::min());
  for (Microbatch& microbatch : microbatches)
    microbatch.share_on_device = microbatch.share_on_device / total;
}

/// The most samples that a microbatch may have after evening out. An explicit size is a hard limit;
/// with grad_accum, the limit is that of a full batch.
int64_t GradientStep::most_in_microbatch(int64_t size) const {
  if (!options_.even_microbatches.value_or(true)) return 0;
  if (state_.device_train_microbatch_size) return size;
  const int64_t usual =
      ceil_div(state_.train_dataloader->options().batch_size, options_.grad_accum.value_or(1));
  return usual > 1 ? std::max({size, usual, int64_t{3}}) : size;
}

int64_t GradientStep::weight_of(const Batch& batch) const {
  const auto count =
      options_.accumulate_train_batch_on_tokens.value_or(false) ? scored_tokens_in : samples_in;
  return count(batch, state_.train_data_spec);
}

/// With several gradient passes, as under SAM, only the last is averaged over the ranks.
bool GradientStep::averages_with(DdpSyncStrategy strategy) const {
  // From stage 2 on, gradients that waited for the last microbatch would take the memory that it
  // saves.
  const DdpSyncStrategy usual = options_.zero_stage >= 2 ? DdpSyncStrategy::multi_auto_sync
                                                         : DdpSyncStrategy::single_auto_sync;
  return options_.ddp_sync_strategy.value_or(usual) == strategy &&
         state_.gradient_pass + 1 >= state_.gradient_passes;
}

void GradientStep::train_microbatch(const Objective& objective, const Microbatch& microbatch,
                                    bool is_last, StepResult& result) {
  std::optional<SyncBatchNorm> pooling;
  if (options_.sync_batch_norm) pooling.emplace(state_.communicator, microbatch.counts);
  const nn::Losses parts = compute_losses(objective, microbatch.batch);

  engine_.run(Event::before_backward);
  const Tensor loss = microbatch.weighted(mean(state_.loss));
  run_phase(state_, "backward", [&] {
    const Tensor scaled = state_.loss_scaler ? state_.loss_scaler->scale(loss) : loss;
    const bool averages = averages_with(DdpSyncStrategy::multi_auto_sync) ||
                          (is_last && averages_with(DdpSyncStrategy::single_auto_sync));
    averages ? state_.optimizer->average_gradients(scaled) : scaled.backward();
  });
  engine_.run(Event::after_backward);

  if (state_.compute_training_metrics && (microbatch.counts || is_placeholder_)) {
    run_phase(state_, "metrics", [&] {
      update_metrics(metrics_, state_.model, state_.all_outputs(), microbatch.batch);
    });
  }
  const auto accumulate = [&](const std::string& key, const Tensor& value) {
    Tensor& sum = result.means[key];
    sum = sum.defined() ? sum + value : value;
  };
  accumulate(objective.log_key, loss.detach());
  for (const auto& [name, part] : parts) {
    if (name != "total")
      accumulate(objective.part_prefix + name, microbatch.weighted(mean(part.detach())));
  }
  for (const auto& [name, output] : state_.named_outputs) {
    if (output.defined())
      accumulate("outputs/train/" + name, microbatch.weighted(mean_to_log(output)));
  }
}

/// From before_forward to after_loss. It sets the state's loss, and returns the parts of that.
nn::Losses GradientStep::compute_losses(const Objective& objective, const Batch& batch) {
  nn::Losses parts;
  state_.batch = batch;
  engine_.run(Event::before_forward);
  run_phase(state_, "forward", [&] {
    const detail::CompiledCall compiled(compile_warnings_.get(), options_.compile);
    if (objective.losses == nullptr) return state_.set_outputs((*state_.model)(state_.batch));
    state_.set_outputs({});
    parts = (*objective.losses)(state_.batch);
  });
  engine_.run(Event::after_forward);

  engine_.run(Event::before_loss);
  const auto is_dense = [](const Batch& one) {
    return one.targets.defined() && is_floating(one.targets.dtype());
  };
  state_.batch.has_softened_labels = is_dense(state_.batch) && !is_dense(batch);
  run_phase(state_, "loss", [&] {
    const detail::CompiledCall compiled(compile_warnings_.get(), options_.compile);
    if (objective.losses == nullptr)
      parts = state_.model->named_losses(state_.all_outputs(), state_.batch);
    state_.loss = nn::loss_to_train(parts);
  });
  engine_.run(Event::after_loss);
  return parts;
}

void GradientStep::finish_gradients() {
  if (averages_with(DdpSyncStrategy::forced_sync)) state_.optimizer->average_gradients();
  // If nothing reads the gradients, the optimizer unscales them during its update. Several ranks
  // always unscale here: only the first has loggers, and all must round alike.
  if (state_.loss_scaler && (options_.grad_clip_norm || engine_.is_used(Event::after_train_batch) ||
                             state_.communicator->world_size() > 1)) {
    state_.loss_scaler->unscale(*state_.optimizer);
  }
  if (!options_.grad_clip_norm) return;
  const ProfileRange range(state_.device, "optimizer");
  state_.optimizer->clip_grad_norm(*options_.grad_clip_norm);
}

void GradientStep::update_weights(const StepResult& result) {
  const ProfileRange range(state_.device, "optimizer");
  state_.optimizer->guard_step(result.loss);
  state_.loss_scaler ? state_.loss_scaler->step(*state_.optimizer) : state_.optimizer->step();
}

std::string GradientStep::obstacle_to_buckets() const {
  if (state_.device_train_microbatch_size.value_or(INT64_MAX) < state_.batch.size() ||
      options_.grad_accum.value_or(1) > 1)
    return "the microbatches, each of which has a padding of its own";
  for (const Event event :
       {Event::before_train_batch, Event::before_forward, Event::after_forward, Event::before_loss,
        Event::after_loss, Event::before_backward, Event::after_backward}) {
    if (engine_.is_used(event))
      return fmt::format("what runs at {}, which may need the batch as it is", to_string(event));
  }
  if (state_.compute_training_metrics && has_token_targets(state_.batch))
    return "the training metrics, which read each batch's labels";
  return {};
}

std::string GradientStep::obstacle_to_capture(bool has_buckets) const {
  constexpr auto advice =
      "if it always launches the same work and reads nothing, call its allow_capture()";
  if (state_.communicator->world_size() > 1) return "the other ranks, with which each step talks";
  if (state_.batch.custom.has_value() || !state_.batch.inputs.defined())
    return "batches of a custom type";
  if (state_.train_data_spec.split_batch || state_.train_data_spec.count_samples ||
      (options_.accumulate_train_batch_on_tokens.value_or(false) && !has_buckets)) {
    return "the data spec, which may cut or weigh batches of one shape differently";
  }
  if (!state_.model->allows_capture() && has_token_inputs(state_.batch))
    return "the model, whose work may depend on the padding of each batch of text";
  if (!state_.model->allows_capture())
    return fmt::format("the model, a {}; {}", class_of(*state_.model), advice);
  if (state_.model->has_hooks()) return "a hook on the model, which a replay would not call";
  for (const auto& [name, module] : state_.model->named_modules()) {
    if (module->has_hooks())
      return fmt::format("a hook on the module {}, which a replay would not call", in_quotes(name));
    if (!module->allows_capture()) {
      return fmt::format("the module {}, a {}; {}", in_quotes(name), class_of(*module), advice);
    }
  }
  for (const auto& [name, parameter] : state_.model->named_parameters()) {
    if (has_gradient_hooks(parameter))
      return fmt::format("a hook on the parameter {}, which a replay would not call",
                         in_quotes(name));
  }
  if (const auto [participant, event] = engine_.obstacle_to_capture(); participant != nullptr) {
    return fmt::format(
        "a {}, which may run at {}; override its uses() to leave out the events within a step, or "
        "else its allows_capture()",
        participant->name(), to_string(event));
  }
  for (const MetricPtr& metric : metrics_) {
    if (state_.compute_training_metrics && !metric->allows_capture()) {
      return fmt::format("the metric {}; override its allows_capture(), if it reads nothing",
                         in_quotes(metric->name()));
    }
  }
  return {};
}

}  // namespace stretto
