#include <algorithm>
#include <array>

#include "core/check.h"
#include "core/text.h"
#include "ranks/config_keys.h"
#include "trainer/ranks/foreign_configs.h"

namespace stretto {
namespace {

// They tune how PyTorch does the work, and change neither the result nor what a rank holds.
constexpr std::array fsdp_tuning_keys{"activation_checkpointing_reentrant",
                                      "auto_wrap",
                                      "backward_prefetch",
                                      "backward_prefetch_limit",
                                      "forward_prefetch",
                                      "forward_prefetch_limit",
                                      "keep_low_precision_grads",
                                      "limit_all_gathers",
                                      "load_monolith_rank0_only",
                                      "sharded_ckpt_prefix_dir",
                                      "state_dict_type",
                                      "sync_module_states",
                                      "use_orig_params",
                                      "verbose"};

struct FsdpKeys {
  std::string strategy = "full_shard";
  std::string mixed_precision = "default";
  std::optional<bool> activation_checkpointing;
  int64_t shard_degree = -1;
  std::optional<int64_t> replicate_degree;

  std::vector<Option> describe() {
    return {{"sharding_strategy", strategy, ""},
            {"mixed_precision", mixed_precision, ""},
            {"activation_checkpointing", activation_checkpointing, ""},
            {"data_parallel_shard_degree", shard_degree, "", {Range::between(-1, 1e9)}},
            {"data_parallel_replicate_degree", replicate_degree, "", {Range::between(-1, 1e9)}}};
  }
};

FsdpKeys read_fsdp_keys(const nlohmann::json& config) {
  FsdpKeys keys;
  std::vector<std::string> unsupported;
  for (const auto& [key, value] : config.items()) {
    const bool is_off =
        (value.is_null() || value == false ||
         (value.is_string() && lowercase(value.get<std::string>()) == "false")) &&
        (key.ends_with("offload") || key.starts_with("te_") || key.ends_with("_planner") ||
         key == "ignored_modules" || key == "process_group");
    if (!is_off && std::ranges::count(fsdp_tuning_keys, key) == 0 &&
        !read_key(key, value, keys.describe()))
      unsupported.push_back(key);
  }
  refuse_keys(unsupported, keys.describe(), "Stretto offloads nothing, and shards every module");
  return keys;
}

/// Empty if neither degree is given.
std::string replicas_of(const FsdpKeys& keys, int world_size) {
  const int64_t shards = keys.shard_degree;
  const int64_t replicas = keys.replicate_degree.value_or(-1);
  if (shards < 1) return replicas < 1 ? "" : std::to_string(replicas);
  require<UsageError>(world_size % shards == 0 && (replicas < 1 || shards * replicas == world_size),
                      "{} ranks do not make {} of {} shards", world_size,
                      replicas < 1 ? "replicas" : fmt::format("{} replicas", replicas), shards);
  return std::to_string(world_size / shards);
}

}  // namespace

void apply_fsdp_config(TrainerOptions& options, int world_size) try {
  if (options.fsdp_config.empty()) return;
  const FsdpKeys keys = read_fsdp_keys(parse_config(std::exchange(options.fsdp_config, {})));
  const std::map<std::string, const char*> stages{
      {"full_shard", "3"}, {"hybrid_shard", "3"}, {"shard_grad_op", "2"}, {"no_shard", "0"}};
  const std::string strategy = lowercase(keys.strategy);
  require<UsageError>(stages.contains(strategy),
                      "sharding_strategy is FULL_SHARD, HYBRID_SHARD, SHARD_GRAD_OP or NO_SHARD, "
                      "not {}",
                      in_quotes(keys.strategy));
  set_option(options, "zero_stage", stages.at(strategy), "sharding_strategy");
  const std::string replicas = replicas_of(keys, world_size);
  if (options.zero_stage == 3 && (!replicas.empty() || strategy == "hybrid_shard"))
    set_option(options, "zero_replicas", replicas.empty() ? "auto" : replicas, "sharding_strategy");

  const std::string precision = lowercase(keys.mixed_precision);
  require<UsageError>(precision == "default" || precision == "pure" || precision == "full",
                      "mixed_precision is DEFAULT, PURE or FULL, not {}",
                      in_quotes(keys.mixed_precision));
  if (precision == "pure" && options.precision == Precision::amp_bf16)
    options.ddp_reduce_in_bf16 = true;
  if (keys.activation_checkpointing)
    set_option(options, "activation_checkpointing", fmt::to_string(*keys.activation_checkpointing),
               "activation_checkpointing");
} catch (const Error& error) {
  fail<UsageError>("fsdp_config: {}", error.what());
}

}  // namespace stretto
