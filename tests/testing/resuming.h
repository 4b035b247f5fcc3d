#pragma once

#include <algorithm>

#include "core/text.h"
#include "stretto/algorithms/blurpool.h"
#include "stretto/algorithms/label_smoothing.h"
#include "stretto/algorithms/progressive_resizing.h"
#include "stretto/data/vision.h"
#include "stretto/trainer/callbacks.h"
#include "testing/files.h"
#include "testing/golden.h"
#include "testing/training.h"

namespace stretto::testing {

/// Has a little of all that a checkpoint must hold, in three batches an epoch. The committed
/// checkpoints were saved from it, so it must not change.
inline TrainerOptions run_with_everything(const fs::path& directory,
                                          const Time& max_duration = "3ep", Device device = {}) {
  const nn::ModelPtr model = nn::classifier(nn::sequential(
      {nn::conv2d(
           {.in_channels = 3, .out_channels = 4, .kernel_size = 3, .stride = 2, .padding = 1}),
       nn::batch_norm({.num_features = 4}), nn::relu(), nn::dropout(0.2),
       nn::adaptive_avg_pool2d(1), nn::flatten(), nn::linear({4, 10})}));
  fill_with_patterns(*model);
  const auto images = data::byte_images(
      to(pattern({17, 3, 8, 8}, 0, 0, 256), DType::uint8), label_pattern({17}, 1, 10),
      {.crop_padding = 1, .flip = true, .mean = {0.5}, .std = {0.3}});
  return {.model = model,
          .train_dataloader = data::loader(images, {.batch_size = 6, .shuffle = true}),
          .eval_dataloader = tiny_loader(8, 8),
          .max_duration = max_duration,
          .optimizer = optim::adamw(model->parameters(), {.lr = 0.02}),
          .scheduler = optim::exponential({.gamma = 0.8}),
          .algorithms = {algorithms::label_smoothing(),
                         algorithms::blurpool({.blur_first = false, .min_channels = 3}),
                         algorithms::progressive_resizing(
                             {.mode = algorithms::ResizeMode::crop, .size_increment = 2})},
          .callbacks = {callbacks::lr_monitor(),
                        callbacks::early_stopper({.monitor = "CrossEntropy", .patience = "9ep"})},
          .loggers = {jsonl_logger("metrics.jsonl")},
          .device = device,
          .run_directory = directory,
          .seed = 7,
          .device_train_microbatch_size = 4,
          .save_folder = "checkpoints"};
}

/// Makes the run pause when it asks for the `count`th time.
inline void pause_at(TrainerOptions& options, int count) {
  options.should_pause = [count]() mutable { return --count == 0; };
}

/// Those of a metrics.jsonl, without what depends on the clock.
inline Strings timeless_rows(const std::string& log) {
  Strings rows;
  for (const std::string& line : split(trimmed(log), '\n')) {
    json row = json::parse(line);
    row.erase("time/total");
    rows.push_back(row.dump());
  }
  return rows;
}

inline Strings files_in(const fs::path& directory) {
  Strings names;
  for (const auto& entry : fs::directory_iterator(directory))
    names.push_back(entry.path().filename().string());
  std::ranges::sort(names);
  return names;
}

}  // namespace stretto::testing
