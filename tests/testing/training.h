#pragma once

#include <string>
#include <vector>

#include "stretto/autograd/ops.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/layers.h"
#include "stretto/trainer/trainer.h"
#include "testing/checks.h"

namespace stretto::testing {

/// Eight images in two batches.
inline data::LoaderPtr tiny_loader(int64_t height = 4, int64_t width = 4) {
  return data::loader(
      data::tensors(float_pattern({8, 3, height, width}, 0), label_pattern({8}, 1, 10)),
      {.batch_size = 4});
}

inline TrainerOptions tiny_run(const Time& max_duration) {
  const nn::ModelPtr model = nn::classifier(
      nn::sequential({nn::adaptive_avg_pool2d(1), nn::flatten(), nn::linear({3, 10})}));
  fill_with_patterns(*model);
  return {.model = model,
          .train_dataloader = tiny_loader(),
          .eval_dataloader = tiny_loader(),
          .max_duration = max_duration};
}

inline Tensor all_weights(const nn::Module& model) {
  std::vector<Tensor> parts;
  for (const auto& [name, value] : model.state_dict()) {
    parts.push_back(flatten(to(value, DType::float64)));
  }
  return concatenate(parts);
}

/// Trains, and returns what `observe` gave at each occurrence of `event`.
template <class Observe>
auto observe_fit(TrainerOptions options, Event event, const Observe& observe) {
  std::vector<decltype(observe(std::declval<State&>()))> seen;
  options.callbacks.push_back(
      on_event(event, [&](State& state, Logger&) { seen.push_back(observe(state)); }));
  Trainer(options).fit();
  return seen;
}

}  // namespace stretto::testing
