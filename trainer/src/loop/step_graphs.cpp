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
                .precision = state_.precision};
  for (const auto& [name, module] : state_.model->named_modules()) {
    now.objects.push_back(module);
    now.flags.push_back(module->is_training());
    now.flags.push_back(module->has_hooks());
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
  const int64_t size = state_.batch.inputs.numel();
  if (found != entries_.end() || size > largest_input_) entries_.clear();
  largest_input_ = std::max(largest_input_, size);
  make_room();
  entries_.push_front({wanted});
  if (entries_.size() > most_graphs) entries_.pop_back();
  return nullptr;
}

std::optional<StepResult> StepGraphs::replay() {
  if (Structure now = structure(); now != structure_) {
    structure_ = std::move(now);
    entries_.clear();
    const std::string before = std::exchange(obstacle_, step_.obstacle_to_capture());
    if (!obstacle_.empty() && obstacle_ != before) {
      warn("capture_graphs: steps run eagerly, because of {}", obstacle_);
    }
  }
  if (!obstacle_.empty()) return std::nullopt;

  Entry* found = entry_for_batch();
  if (found == nullptr) return std::nullopt;
  Entry& entry = *found;
  state_.optimizer->zero_grad();  // Gradients that a callback has kept move out of the way.
  if (!entry.graph) capture(entry);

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
