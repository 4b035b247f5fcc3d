#include "folder/peft.h"

#include "io/hub.h"
#include "io/uri.h"
#include "nn/config_file.h"
#include "nn/frozen_weights.h"
#include "tasks/options.h"

namespace stretto::tasks {
namespace {

constexpr std::string_view peft_prefix = "base_model.model.";
constexpr std::string_view down_suffix = ".lora_A.weight";

/// Its targets are left to the names of the tensors, which show them however they were chosen.
nn::LoraOptions peft_options(nn::Config config) {
  nn::require_values(config, {{"peft_type", "LORA"},
                              {"task_type", "CAUSAL_LM"},
                              {"bias", "none"},
                              {"use_dora", false},
                              {"use_qalora", false},
                              {"lora_bias", false}});
  for (const char* key :
       {"rank_pattern", "alpha_pattern", "modules_to_save", "layer_replication",
        "target_parameters", "trainable_token_indices", "alora_invocation_tokens", "arrow_config"})
    require<UsageError>(config.value(key, nn::Config()).empty(), "{} is not supported", key);
  // The other ways change the frozen weights too.
  const nn::Config start = config.value("init_lora_weights", nn::Config(true));
  require<UsageError>(
      start.is_boolean() || start == "gaussian" || start == "eva" || start == "orthogonal",
      "the init_lora_weights {} is not supported", on_one_line(start.dump()));
  nn::LoraOptions options{.lora_alpha = 8};
  config.erase("target_modules");
  nn::set_from(config, options.describe());
  return options;
}

}  // namespace

BaseWeights base_of_peft_adapter(const std::filesystem::path& folder) {
  return nn::read_config(folder / adapter_config_name, [](const nn::Config& config) {
    const nn::Config name = config.value("base_model_name_or_path", nn::Config());
    const nn::Config revision = config.value("revision", nn::Config());
    BaseWeights base{name.is_string() ? name.get<std::string>() : ""};
    const std::string pinned =
        fmt::format("{}@{}", base.path, revision.is_string() ? revision.get<std::string>() : "");
    if (revision.is_string() && data::names_hub_model(pinned)) base.path = pinned;
    return base;
  });
}

Checkpoint read_peft_adapter(const std::filesystem::path& folder) {
  nn::LoraOptions options = nn::read_config(folder / adapter_config_name, peft_options);
  const std::filesystem::path file = folder / adapter_weights_name;
  Checkpoint checkpoint;
  for (const auto& [key, tensor] : load_safetensors(file).tensors) {
    const bool is_adapter = key.ends_with(down_suffix) || key.ends_with(".lora_B.weight");
    require<UsageError>(
        key.starts_with(peft_prefix) && (is_adapter || key.find("lora_") == std::string::npos),
        "{}: the tensor {} is not supported, as it is no adapter of a linear layer", file.string(),
        in_quotes(key));
    // With an adapter on the head, the embeddings and the head are saved whole.
    constexpr std::string_view wrapped = ".base_layer";
    std::string name = key.substr(peft_prefix.size());
    if (const size_t at = name.find(wrapped); at != std::string::npos)
      name.erase(at, wrapped.size());
    checkpoint.tensors["model/" + percent_encoded(name, "/")] = tensor;
    if (name.ends_with(down_suffix))
      options.target_modules.push_back(name.substr(0, name.size() - down_suffix.size()));
  }
  require<UsageError>(!options.target_modules.empty(), "{} has no adapter", file.string());
  SavedComponent{nn::lora_surgery_name, values_of(options.describe())}.write(checkpoint.metadata,
                                                                             "surgery/0/");
  base_of_peft_adapter(folder).record_in(checkpoint.metadata);
  return checkpoint;
}

void write_peft_adapter(const std::filesystem::path& folder, const nn::Module& model,
                        const nn::LoraOptions& options, const BaseWeights& base) {
  nn::LoraOptions saved = options;
  saved.target_modules.clear();
  StateDict tensors;
  bool is_transposed = false;
  for (const auto& [name, parameter] : nn::lora_parameters(model)) {
    tensors[std::string(peft_prefix) + name] = parameter.detach();
    if (!name.ends_with(down_suffix)) continue;
    const std::string& layer =
        saved.target_modules.emplace_back(name.substr(0, name.size() - down_suffix.size()));
    is_transposed = is_transposed || layer.starts_with("transformer.h.");  // As GPT-2's are.
  }
  nn::Config config = nn::config_of_options(saved.describe());
  const std::string place = data::without_secrets(base.path);
  const size_t at = data::names_hub_model(place) ? place.find('@') : std::string::npos;
  config.update({{"peft_type", "LORA"},
                 {"task_type", "CAUSAL_LM"},
                 {"bias", "none"},
                 {"inference_mode", true},
                 {"fan_in_fan_out", is_transposed},
                 {"base_model_name_or_path", place.substr(0, at)}});
  if (at != std::string::npos) config["revision"] = place.substr(at + 1);
  save_safetensors(folder / adapter_weights_name, tensors, {{"format", "pt"}});
  write_file(folder / adapter_config_name,
             config.dump(2, ' ', false, nn::Config::error_handler_t::replace) + "\n");
}

}  // namespace stretto::tasks
