#include <algorithm>

#include "nn/decoder_configs.h"

namespace stretto::nn {
namespace {

std::string model_type_in(const Config& config) {
  const std::string type = config.value("model_type", "");
  const std::string_view prefix = changed_layers_prefix;
  return type.starts_with(prefix) ? type.substr(prefix.size()) : type;
}

void check_is_plain_decoder(const Config& config) {
  require<UsageError>(
      config.value("quantization_config", Config()).is_null(),
      "a quantization_config is not supported; use the model's unquantized weights");
  for (const Config& name : config.value("architectures", Config())) {
    const auto text = name.get<std::string>();
    require<UsageError>(text.ends_with("ForCausalLM") || text.ends_with("LMHeadModel"),
                        "the architecture {} is not supported, as it is no language model",
                        in_quotes(text));
  }
}

/// What `transformers` takes for the keys that are left out.
LlamaOptions usual_options(LlamaFamily family, const Config& config) {
  using enum LlamaFamily;
  const bool is_qwen = family == qwen2 || family == qwen3;
  LlamaOptions o{.family = family,
                 .vocab_size = is_qwen ? 151936 : 32000,
                 .hidden_size = 4096,
                 .intermediate_size = is_qwen             ? 22016
                                      : family == mistral ? 14336
                                                          : 11008,
                 .num_hidden_layers = 32,
                 .num_attention_heads = 32,
                 .num_key_value_heads = family == mistral ? 8 : 32,
                 .max_position_embeddings = is_qwen             ? 32768
                                            : family == mistral ? 131072
                                                                : 2048,
                 .rms_norm_eps = 1e-6,
                 .tie_word_embeddings = false,
                 .max_window_layers = is_qwen ? 28 : 0};
  if (family == qwen3) o.head_dim = 128;
  if (family != llama) o.sliding_window = 4096;
  if (config.value("num_key_value_heads", family == llama ? Config() : Config(0)).is_null())
    o.num_key_value_heads = config.value("num_attention_heads", o.num_attention_heads);
  return o;
}

/// Older files have `rope_theta` and `rope_scaling`, and newer ones both in `rope_parameters`.
void read_rotary(const Config& config, LlamaOptions& o) {
  Config rope = config.value("rope_scaling", Config());
  if (rope.is_null()) rope = config.value("rope_parameters", Config());
  if (rope.is_null()) rope = Config::object();
  if (!rope.contains("rope_type")) rope["rope_type"] = rope.value("type", "default");
  const auto type = rope.at("rope_type").get<std::string>();
  require<UsageError>(std::ranges::count(enum_names(RopeScaling()), type) > 0,
                      "the rope_type {} is not supported", in_quotes(type));
  require<UsageError>(type == "default" || rope.value("factor", Config()).is_number(),
                      "the rope_type {} needs a factor", type);
  require_values(config, {{"partial_rotary_factor", 1}});
  require_values(rope, {{"partial_rotary_factor", 1},
                        {"truncate", true},
                        {"mscale", nullptr},
                        {"mscale_all_dim", nullptr}});
  if (type == "llama3" || type == "yarn")
    o.rotary.original_max_position_embeddings = o.max_position_embeddings;
  set_from(rope, o.rotary.describe());
  set_from(config,
           {{"original_max_position_embeddings", o.rotary.original_max_position_embeddings, ""}});
}

void read_windows(const Config& config, LlamaOptions& o) {
  if (o.family != LlamaFamily::mistral && !config.value("use_sliding_window", false))
    o.sliding_window.reset();
  for (int64_t layer = 0; const Config& type : config.value("layer_types", Config())) {
    const bool slides = o.sliding_window && layer++ >= o.max_window_layers;
    require<UsageError>(type == (slides ? "sliding_attention" : "full_attention"),
                        "layer_types are supported only as max_window_layers gives them");
  }
}

}  // namespace

Gpt2Options read_gpt2_config(const std::filesystem::path& folder) {
  return read_config(folder / config_name, [](Config config) {
    require<UsageError>(model_type_in(config) == "gpt2",
                        "the model_type is {}, but the model's is gpt2",
                        in_quotes(model_type_in(config)));
    check_is_plain_decoder(config);
    if (config.value("activation_function", "") == "gelu_pytorch_tanh")
      config.erase("activation_function");
    require_values(config, {{"activation_function", "gelu_new"},
                            {"scale_attn_weights", true},
                            {"scale_attn_by_inverse_layer_idx", false},
                            {"add_cross_attention", false},
                            {"tie_word_embeddings", true}});
    Gpt2Options options;
    set_from(config, options.describe());
    return options;
  });
}

LlamaOptions read_llama_config(const std::filesystem::path& folder) {
  return read_config(folder / config_name, [](const Config& config) {
    const std::vector<std::string> families = enum_names(LlamaFamily());
    const auto family = std::ranges::find(families, model_type_in(config));
    require<UsageError>(family != families.end(),
                        "the model_type is {}, but the model's is one of {}",
                        in_quotes(model_type_in(config)), join(families));
    check_is_plain_decoder(config);
    require_values(config, {{"hidden_act", "silu"}, {"rope_interleaved", false}});
    LlamaOptions options =
        usual_options(static_cast<LlamaFamily>(family - families.begin()), config);
    set_from(config, options.describe());
    read_rotary(config, options);
    read_windows(config, options);
    return options;
  });
}

Config config_of(Gpt2Options options) {
  options.n_inner = options.n_inner.value_or(4 * options.n_embd);
  Config config = config_of_options(options.describe());
  config.update({{"model_type", "gpt2"}, {"architectures", Config::array({"GPT2LMHeadModel"})}});
  return config;
}

Config config_of(LlamaOptions options) {
  constexpr std::array classes{"Llama", "Mistral", "Qwen2", "Qwen3"};
  const auto family = static_cast<size_t>(options.family);
  options.head_dim = options.head_dim.value_or(options.hidden_size / options.num_attention_heads);
  if (!options.sliding_window) options.max_window_layers = 0;
  Config config = config_of_options(options.describe());
  config["model_type"] = enum_names(LlamaFamily()).at(family);
  config["architectures"] = Config::array({fmt::format("{}ForCausalLM", classes.at(family))});
  if (options.family == LlamaFamily::mistral) config.emplace("sliding_window", nullptr);
  if (config.contains("max_window_layers"))
    config["use_sliding_window"] = options.sliding_window.has_value();

  // In the older form, which every version reads.
  const RopeScaling type = options.rotary.rope_type;
  for (const Option& option : options.rotary.describe()) {
    const std::string& key = option.name();
    if (key == "rope_theta" || !config.contains(key)) continue;
    const bool applies = key.ends_with("freq_factor")            ? type == RopeScaling::llama3
                         : key == "rope_type" || key == "factor" ? type != RopeScaling::none
                         : key.starts_with("original")           ? type >= RopeScaling::llama3
                                                                 : type == RopeScaling::yarn;
    if (applies) config["rope_scaling"][key] = config.at(key);
    config.erase(key);
  }
  return config;
}

void check_same_function(const Config& saved, const Config& own) {
  for (const Config& change : Config::diff(saved, own)) {
    const std::string key = split(change.at("path").get<std::string>(), '/').at(1);
    if (key.find("drop") != std::string::npos || key == "initializer_range" ||
        key == "max_position_embeddings")
      continue;
    fail<UsageError>("config.json has {} = {}, but the model has {}", key,
                     saved.value(key, Config()).dump(), own.value(key, Config()).dump());
  }
}

}  // namespace stretto::nn
