#include "trainer/ranks/foreign_configs.h"

#include <cmath>

#include "core/check.h"
#include "ranks/config_keys.h"

namespace stretto {
namespace {

/// What we take of DeepSpeed's keys.
struct DeepSpeedKeys {
  std::optional<int64_t> stage;
  std::optional<bool> fp16;
  std::optional<bool> bf16;
  double loss_scale = 0;
  std::optional<int64_t> initial_scale_power;
  std::optional<int64_t> loss_scale_window;
  std::optional<double> gradient_clipping;
  std::optional<int64_t> batch_size;
  std::optional<int64_t> microbatch_size;
  std::optional<int64_t> accumulation_steps;

  std::vector<Option> describe() {
    const OptionRules count{.range = Range::between(1, 1e9)};
    return {{"zero_optimization.stage", stage, "", {.range = Range::between(0, 3)}},
            {"fp16.enabled", fp16, ""},
            {"fp16.loss_scale", loss_scale, "", {.range = Range::between(0, 1e30)}},
            {"fp16.initial_scale_power", initial_scale_power, "", {.range = Range::between(0, 64)}},
            {"fp16.loss_scale_window", loss_scale_window, "", count},
            {"bf16.enabled", bf16, ""},
            {"gradient_clipping", gradient_clipping, "", {.range = Range::at_least(0)}},
            {"train_batch_size", batch_size, "", count},
            {"train_micro_batch_size_per_gpu", microbatch_size, "", count},
            {"gradient_accumulation_steps", accumulation_steps, "", count}};
  }
};

/// Such a key changes neither the result nor, by much, what a rank holds.
bool only_tunes(const std::string& key) {
  return key.starts_with("stage3_") || key.starts_with("allgather_") || key == "overlap_comm" ||
         key == "contiguous_gradients" || key == "reduce_scatter" || key == "reduce_bucket_size" ||
         key == "sub_group_size";
}

DeepSpeedKeys read_keys(const nlohmann::json& config) {
  DeepSpeedKeys keys;
  std::vector<std::string> unsupported;
  const auto read = [&](const std::string& key, const nlohmann::json& value) {
    if (!read_key(key, value, keys.describe())) unsupported.push_back(key);
  };
  for (const auto& entry : config.items()) {
    const std::string key = entry.key() == "bfloat16" ? "bf16" : entry.key();
    const bool is_section = key == "zero_optimization" || key == "fp16" || key == "bf16";
    if (!is_section) {
      read(key, entry.value());
      continue;
    }
    require<UsageError>(entry.value().is_object(), "{} must be an object", key);
    for (const auto& inner : entry.value().items()) {
      if (!only_tunes(inner.key())) read(key + "." + inner.key(), inner.value());
    }
  }
  refuse_keys(
      unsupported, keys.describe(),
      "Delete what only tunes DeepSpeed, and give an optimizer or a scheduler in the recipe");
  return keys;
}

void apply_precision(const DeepSpeedKeys& keys, TrainerOptions& options) {
  require<UsageError>(keys.fp16 != false || options.precision != Precision::amp_fp16,
                      "fp16 is disabled, but precision is amp_fp16");
  require<UsageError>(keys.bf16 != false || options.precision != Precision::amp_bf16,
                      "bf16 is disabled, but precision is amp_bf16");
  const bool fp16 = keys.fp16.value_or(false);
  const bool bf16 = keys.bf16.value_or(false);
  require<UsageError>(!fp16 || !bf16, "fp16 and bf16 are both enabled");
  if (!fp16 && !bf16) return;
  if (options.precision == Precision::amp) options.precision.reset();
  set_option(options, "precision", fp16 ? "amp_fp16" : "amp_bf16", fp16 ? "fp16" : "bf16");
  optim::LossScalerOptions& scaler = options.loss_scaler;
  if (keys.initial_scale_power) scaler.init_scale = std::exp2(*keys.initial_scale_power);
  scaler.growth_interval = keys.loss_scale_window.value_or(scaler.growth_interval);
  if (keys.loss_scale > 0)
    scaler = {.init_scale = keys.loss_scale, .growth_factor = 1, .backoff_factor = 1};
}

void apply_sizes(const DeepSpeedKeys& keys, TrainerOptions& options,
                 std::optional<int64_t>& batch_size, int world_size) {
  if (keys.batch_size) {
    require<UsageError>(batch_size.value_or(*keys.batch_size) == *keys.batch_size,
                        "train_batch_size is {}, but the run's batches have {} samples",
                        *keys.batch_size, batch_size.value_or(0));
    batch_size = keys.batch_size;
  }
  if (!keys.microbatch_size) {
    if (keys.accumulation_steps)
      set_option(options, "grad_accum", std::to_string(*keys.accumulation_steps),
                 "gradient_accumulation_steps");
    return;
  }
  set_option(options, "device_train_microbatch_size", std::to_string(*keys.microbatch_size),
             "train_micro_batch_size_per_gpu");
  const int64_t steps = keys.accumulation_steps.value_or(1);
  require<UsageError>(*keys.microbatch_size * steps <= 1'000'000'000, "its batches are too large");
  const int64_t product = *keys.microbatch_size * steps * world_size;
  if (!batch_size) batch_size = product;
  require<UsageError>(!keys.accumulation_steps || batch_size == product,
                      "{} steps of {} samples on {} rank{} make a batch of {}, not {}", steps,
                      *keys.microbatch_size, world_size, world_size == 1 ? "" : "s", product,
                      batch_size.value_or(0));
}

}  // namespace

void apply_deepspeed_config(TrainerOptions& options, std::optional<int64_t>& batch_size,
                            int world_size) try {
  if (options.deepspeed_config.empty()) return;
  const DeepSpeedKeys keys = read_keys(parse_config(std::exchange(options.deepspeed_config, {})));
  if (keys.stage)
    set_option(options, "zero_stage", std::to_string(*keys.stage), "zero_optimization.stage");
  require<UsageError>(keys.gradient_clipping != 0.0 || !options.grad_clip_norm,
                      "gradient_clipping is 0, for none, but grad_clip_norm is set");
  if (const double norm = keys.gradient_clipping.value_or(0); norm > 0)
    set_option(options, "grad_clip_norm", fmt::to_string(norm), "gradient_clipping");
  apply_precision(keys, options);
  apply_sizes(keys, options, batch_size, world_size);
} catch (const Error& error) {
  fail<UsageError>("deepspeed_config: {}", error.what());
}

}  // namespace stretto
