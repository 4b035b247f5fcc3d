#pragma once

#include <cmath>

#include "stretto/stretto.h"
#include "tasks/models.h"
#include "testing/files.h"
#include "testing/golden.h"
#include "testing/numbers.h"

// The small models of tests/oracles/make_tasks.py, and their batches.
namespace stretto::testing {

/// Its tensors are patterns that depend on their names.
inline nn::ModelPtr task_model(const json& expected) {
  const TempDir folder;
  folder.write("config.json", expected["config"].dump());
  save_safetensors(folder / "model.safetensors", {{"unused", zeros({1})}});
  const nn::ModelPtr model = [&] {
    const nn::SkipInit skip;
    return tasks::ModelFolder(folder.path()).make_model();
  }();
  const bool is_bare = expected["task"] == "embedding" && expected["config"].contains("vocab_size");
  for (const auto& [own, value] : model->state_dict()) {
    if (!is_floating(value.dtype())) continue;
    const std::string name = is_bare ? own.substr(own.find('.') + 1) : own;
    int64_t seed = 0;
    for (int64_t place = 1; const char letter : name) seed = (seed + place++ * letter) % 1000;
    const double bound =
        value.dim() > 1 ? std::sqrt(3 / static_cast<double>(value.select(0, 0).numel())) : 0.25;
    const double centre =
        value.dim() > 1 || name.ends_with("bias") || name.ends_with("running_mean") ? 0 : 0.75;
    copy_(value, float_pattern(value.shape(), seed, centre - bound, centre + bound));
  }
  return model;
}

inline Batch task_batch(const json& expected, int64_t step) {
  const auto task = expected["task"].get<std::string>();
  const bool is_text = expected["config"].contains("vocab_size");
  const Tensor mask = (arange(9) < label_pattern({4, 1}, step + 20, 6) + 4).to(DType::int64);
  Batch batch{
      float_pattern(task == "segmentation" ? Shape{4, 3, 40, 56} : Shape{4, 3, 32, 32}, step)};
  if (is_text) batch = {label_pattern({4, 9}, step, 38) + 2, {}, {{"attention_mask", mask}}};
  if (task == "embedding") {
    if (is_text)
      batch.extras.insert(
          {{"pair_ids", label_pattern({4, 9}, step + 40, 38) + 2}, {"pair_attention_mask", mask}});
  } else if (task == "multi_label" || task == "regression") {
    batch.targets = float_pattern({4, std::ssize(expected["config"]["id2label"])}, step + 60);
    if (task == "multi_label") batch.targets = (batch.targets > 0).to(DType::float32);
  } else if (task == "classification") {
    batch.targets = label_pattern({4}, step + 60, 3);
  } else {
    const Shape shape = is_text ? Shape{4, 9} : Shape{4, 40, 56};
    const Tensor is_scored = pattern(shape, step + 80) > -0.5;
    batch.targets = where(is_text ? is_scored & (mask > 0) : is_scored,
                          label_pattern(shape, step + 60, 3), -100);
  }
  return batch;
}

}  // namespace stretto::testing
