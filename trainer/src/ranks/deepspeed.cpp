#include "trainer/ranks/deepspeed.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"

namespace stretto {
namespace {

constexpr int64_t largest_config = 1 << 20;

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
  std::vector<std::string> unsupported;

  std::vector<Option> describe() {
    const OptionRules count{.range = Range::between(1, 1e9)};
    return {{"zero_optimization.stage", stage, "", {.range = Range::between(0, 2)}},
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

nlohmann::json parse_config(const std::string& source) {
  const bool is_text = trimmed(source).starts_with('{');
  const std::string text = is_text ? source : read_file(expand_home(source), largest_config);
  const std::string name = is_text ? "its text" : source;
  const auto keep_shallow = [&](int depth, nlohmann::json::parse_event_t, nlohmann::json&) {
    require<UsageError>(depth < 16, "{} is nested too deeply", name);
    return true;
  };
  try {
    nlohmann::json config = nlohmann::json::parse(without_byte_order_mark(text, name), keep_shallow,
                                                  true, /*ignore_comments=*/true);
    require<UsageError>(config.is_object(), "{} is not a JSON object", name);
    return config;
  } catch (const nlohmann::json::exception& error) {
    const std::string_view reason = error.what();
    fail<UsageError>("{} is not JSON: {}", name, on_one_line(reason.substr(reason.find(' ') + 1)));
  }
}

void read_key(const std::string& key, const nlohmann::json& value, DeepSpeedKeys& keys) {
  const std::vector<Option> options = keys.describe();
  const auto option = std::ranges::find(options, key, &Option::name);
  if (option == options.end()) {
    keys.unsupported.push_back(in_quotes(key));
    return;
  }
  if (value.is_null() || value == "auto") return;  // Hugging Face's way to leave it to the trainer.
  try {
    option->set({value.is_string() ? value.get<std::string>() : value.dump()});
  } catch (const UsageError& error) {
    fail<UsageError>("{}: {}", key, error.what());
  }
}

DeepSpeedKeys read_keys(const nlohmann::json& config) {
  DeepSpeedKeys keys;
  for (const auto& entry : config.items()) {
    const std::string key = entry.key() == "bfloat16" ? "bf16" : entry.key();
    const bool is_section = key == "zero_optimization" || key == "fp16" || key == "bf16";
    if (!is_section) {
      read_key(key, entry.value(), keys);
      continue;
    }
    require<UsageError>(entry.value().is_object(), "{} must be an object", key);
    for (const auto& inner : entry.value().items())
      read_key(key + "." + inner.key(), inner.value(), keys);
  }
  std::vector<std::string> known;
  std::ranges::transform(keys.describe(), std::back_inserter(known), &Option::name);
  require<UsageError>(
      keys.unsupported.empty(),
      "{} {} not supported. Delete what only tunes DeepSpeed, and give an optimizer "
      "or a scheduler in the recipe. The keys that are: {}",
      join(keys.unsupported), keys.unsupported.size() == 1 ? "is" : "are", join(known));
  return keys;
}

/// The option may have that value already, but no other than its default.
void set_option(TrainerOptions& options, const std::string& name, const std::string& value,
                std::string_view key) {
  const auto find_in = [&](TrainerOptions& all) {
    const std::vector<Option> list = all.describe();
    return *std::ranges::find(list, name, &Option::name);
  };
  TrainerOptions defaults;
  const Option option = find_in(options);
  const std::vector<std::string> before = option.get();
  option.set({value});
  require<UsageError>(before == find_in(defaults).get() || before == option.get(),
                      "{} asks for {}: {}, but that is {}", key, name, value, join(before));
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
