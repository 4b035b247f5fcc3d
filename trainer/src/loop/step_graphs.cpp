#include "loop/step_graphs.h"

#include <algorithm>
#include <utility>

#include "autograd/gradient_buffers.h"
#include "core/check.h"
#include "stretto/autograd/ops.h"
#include "stretto/runtime/devices.h"

namespace stretto {
namespace {

constexpr size_t most_graphs = 8;
// Where shapes keep coming and going, captures would cost more than replays save.
constexpr int64_t free_captures = 32;
constexpr int64_t steps_per_further_capture = 50;

std::vector<std::pair<std::string, Tensor>> parts_of(const Batch& batch) {
  std::vector<std::pair<std::string, Tensor>> parts{{"inputs", batch.inputs},
                                                    {"targets", batch.targets}};
  parts.insert(parts.end(), batch.extras.begin(), batch.extras.end());
  std::erase_if(parts, [](const auto& part) { return !part.second.defined(); });
  return parts;
}

Tensor room_for(const Tensor& x) { return x.defined() ? empty_like(x) : x; }

}  // namespace

StepGraphs::Structure StepGraphs::structure() const {
  Structure now{.objects = {state_.optimizer, state_.loss_scaler, state_.model},
                .flags = {state_.model->is_training(), state_.model->has_hooks()},
                .revisions = state_.model->revision(),
                .precision = state_.precision};
  for (const auto& [name, module] : state_.model->named_modules()) {
    now.objects.push_back(module);
    now.flags.push_back(module->is_training());
    now.flags.push_back(module->has_hooks());
    now.revisions += module->revision();
  }
  const auto add = [&](const Tensor& x) {
    now.addresses.push_back(x.raw_data());
    now.flags.push_back(x.requires_grad());
    now.flags.push_back(has_gradient_hooks(x));
  };
  for (const auto& [name, parameter] : state_.model->named_parameters()) add(parameter);
  for (const auto& [name, buffer] : state_.model->named_buffers()) add(buffer);
  for (const optim::ParameterGroup& group : state_.optimizer->groups()) {
    std::ranges::for_each(group.parameters, add);
  }
  return now;
}

std::string StepGraphs::key() {
  std::string key = fmt::format("{},{},", state_.device_train_microbatch_size.value_or(0),
                                state_.compute_training_metrics);
  for (const bool matches : engine_.decide_step()) key += matches ? '1' : '0';
  for (const auto& [name, part] : parts_of(state_.batch)) {
    key += fmt::format("{}{}{}{}", name, part.device(), part.dtype(), part.shape());
  }
  return key;
}

void StepGraphs::capture(Entry& entry) {
  const auto neighbour =
      std::ranges::find_if(entries_, [](const Entry& other) { return other.graph != nullptr; });

  entry.batch = state_.batch.map([](const Tensor& part) { return empty_like(part); });
  const Batch given = std::exchange(state_.batch, entry.batch);
  const auto whole_step = [&] {
    entry.result = step_.compute_gradients();
    step_.update_weights(entry.result);
    entry.result.has_updated_weights = true;
  };
  entry.graph = std::make_unique<Graph>(
      state_.device, whole_step,
      GraphOptions{neighbour != entries_.end() ? neighbour->graph.get() : nullptr});
  entry.outputs = state_.all_outputs().map(&Tensor::detach);
  entry.loss = state_.loss.detach();
  for (const optim::ParameterGroup& group : state_.optimizer->groups()) {
    for (const Tensor& parameter : group.parameters) {
      if (parameter.grad().defined()) entry.trained.push_back(parameter);
    }
  }
  state_.batch = given;
}

void StepGraphs::make_room() {
  const MemoryStats memory = memory_stats(state_.device);
  if (memory.reserved_bytes - memory.allocated_bytes <= memory.free_bytes) return;
  std::erase_if(entries_, [](const Entry& entry) { return entry.graph != nullptr; });
}

/// Null if the batch is the first of its kind.
StepGraphs::Entry* StepGraphs::entry_for_batch() {
  const std::string wanted = key();
  const auto found = std::ranges::find(entries_, wanted, &Entry::key);
  if (found != entries_.end() && (!found->graph || found->graph->is_intact())) {
    entries_.splice(entries_.begin(), entries_, found);
    return &*found;
  }
  // A larger graph would not fit in the memory of the others, but they will fit in its.
  int64_t size = 0;
  for (const auto& [name, part] : parts_of(state_.batch)) size += part.numel();
  if (found != entries_.end() || size > largest_input_) entries_.clear();
  largest_input_ = std::max(largest_input_, size);
  make_room();
  entries_.push_front({wanted});
  if (entries_.size() > most_graphs) entries_.pop_back();
  return nullptr;
}

void StepGraphs::report(const std::string& obstacle) {
  if (asked_for_ && std::exchange(reported_, obstacle) != obstacle && !obstacle.empty())
    warn("capture_graphs: steps run eagerly, because of {}", obstacle);
}

void StepGraphs::follow_structure() {
  Structure now = structure();
  if (now == structure_) return;
  structure_ = std::move(now);
  entries_.clear();
  try {
    has_buckets_ = state_.model->bucketed(state_.batch).has_value();
  } catch (const Error&) {
    has_buckets_ = true;  // A callback may yet mend the batch, and will then be the obstacle.
  }
  obstacle_ = step_.obstacle_to_capture(has_buckets_);
}

StepResult StepGraphs::run(bool may_replay) {
  follow_structure();
  const std::string obstacle =
      obstacle_.empty() && has_buckets_ ? step_.obstacle_to_buckets() : obstacle_;
  report(obstacle);
  if (!obstacle.empty()) return step_.compute_gradients();
  if (!has_buckets_) return replay_or_compute(may_replay);
  const std::optional<nn::BucketedBatch> bucketed = state_.model->bucketed(state_.batch);
  return bucketed ? run_bucketed(*bucketed, may_replay) : step_.compute_gradients();
}

/// Eager steps get the bucketed batch too, so that it makes no difference which steps are replayed.
StepResult StepGraphs::run_bucketed(const nn::BucketedBatch& bucketed, bool may_replay) {
  const Batch given = std::exchange(state_.batch, bucketed.batch);
  const auto restore = [&] {
    state_.batch = given;
    step_.set_bucketed(false);
  };
  step_.set_bucketed(true);
  try {
    StepResult result = replay_or_compute(may_replay);
    if (bucketed.output_rows) state_.outputs = slice(state_.outputs, 0, 0, *bucketed.output_rows);
    restore();
    return result;
  } catch (...) {
    restore();
    throw;
  }
}

StepResult StepGraphs::replay_or_compute(bool may_replay) {
  std::optional<StepResult> replayed = may_replay ? replay() : std::nullopt;
  return replayed ? *std::move(replayed) : step_.compute_gradients();
}

bool StepGraphs::try_capture(Entry& entry) {
  if (!asked_for_ && captures_ >= free_captures + steps_ / steps_per_further_capture) return false;
  ++captures_;
  const Batch given = state_.batch;
  try {
    capture(entry);
    return true;
  } catch (const Error& error) {
    state_.batch = given;
    if (asked_for_) throw;
    obstacle_ = error.what();
    inform("steps run eagerly, because one could not be captured in a graph: {}", obstacle_);
    entries_.clear();
    return false;
  }
}

std::optional<StepResult> StepGraphs::replay() {
  ++steps_;
  Entry* found = entry_for_batch();
  if (found == nullptr) return std::nullopt;
  Entry& entry = *found;
  state_.optimizer->zero_grad();  // Gradients that a callback has kept move out of the way.
  if (!entry.graph && !try_capture(entry)) return std::nullopt;

  const NoGrad no_grad;
  const auto sources = parts_of(state_.batch);
  const auto destinations = parts_of(entry.batch);
  for (size_t i = 0; i < sources.size(); ++i) copy_(destinations[i].second, sources[i].second);
  // The next replay will overwrite the originals. Memory must not run out once the step is taken.
  state_.set_outputs(entry.outputs.map(room_for));
  state_.loss = room_for(entry.loss);
  entry.graph->replay();
  for (const Tensor& parameter : entry.trained) mark_grad_written(parameter);
  if (entry.outputs.main.defined()) copy_(state_.outputs, entry.outputs.main);
  for (const auto& [name, output] : entry.outputs.named) {
    if (output.defined()) copy_(state_.named_outputs[name], output);
  }
  copy_(state_.loss, entry.loss);
  return entry.result;
}

}  // namespace stretto
