#include "blocks.h"
#include "core/check.h"
#include "decoders/parts.h"
#include "nn/decoder_configs.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/transformer.h"

namespace stretto::nn {
namespace {

int64_t head_size_of(const LlamaOptions& o) {
  return o.head_dim.value_or(o.hidden_size / o.num_attention_heads);
}

std::shared_ptr<Linear> llama_linear(const LlamaOptions& o, const LinearOptions& sizes) {
  return with_normal_weights<Linear>(sizes, o.initializer_range);
}

class LlamaAttention : public Module {
 public:
  LlamaAttention(const LlamaOptions& o, int64_t layer)
      : layer_(layer),
        head_size_(head_size_of(o)),
        dropout_(o.attention_dropout),
        window_(layer >= o.max_window_layers ? o.sliding_window : std::nullopt) {
    const auto projection = [&](const char* name, int64_t heads) {
      const bool has_bias = o.attention_bias || o.family == LlamaFamily::qwen2;
      return add_module(name, llama_linear(o, {o.hidden_size, heads * head_size_, has_bias}));
    };
    query_ = projection("q_proj", o.num_attention_heads);
    key_ = projection("k_proj", o.num_key_value_heads);
    value_ = projection("v_proj", o.num_key_value_heads);
    mix_ = add_module("o_proj", llama_linear(o, {o.num_attention_heads * head_size_, o.hidden_size,
                                                 o.attention_bias}));
    const auto norm = [&]() -> ModulePtr {
      if (o.family == LlamaFamily::qwen3) return rms_norm({head_size_, o.rms_norm_eps});
      return std::make_shared<NoNorm>();
    };
    query_norm_ = add_module("q_norm", norm());
    key_norm_ = add_module("k_norm", norm());
    allow_capture();
  }

  using Module::forward;
  Tensor forward(const Tensor& x, const CausalAttention& attention, const Rotation& rotate) const {
    const auto heads = [&](const Child& projection) {
      return projection(x).unflatten(-1, {-1, head_size_});
    };
    const Tensor query = rotate(query_norm_(heads(query_)));
    const Tensor key = rotate(key_norm_(heads(key_)));
    return mix_(attention(layer_, query, key, heads(value_),
                          {.dropout = is_training() ? dropout_ : 0}, window_)
                    .flatten(2));
  }

 private:
  int64_t layer_;
  int64_t head_size_;
  double dropout_;
  std::optional<int64_t> window_;
  Child query_;
  Child key_;
  Child value_;
  Child mix_;
  Child query_norm_;
  Child key_norm_;
};

class LlamaBlock : public Module {
 public:
  LlamaBlock(const LlamaOptions& o, int64_t layer)
      : attention_(add_module("self_attn", std::make_shared<LlamaAttention>(o, layer))),
        mlp_(add_module("mlp", with_normal_weights<GatedMlp>(
                                   GatedMlpOptions{o.hidden_size, o.intermediate_size, o.mlp_bias},
                                   o.initializer_range))),
        attention_norm_(add_module("input_layernorm", rms_norm({o.hidden_size, o.rms_norm_eps}))),
        mlp_norm_(
            add_module("post_attention_layernorm", rms_norm({o.hidden_size, o.rms_norm_eps}))) {
    allow_capture();
  }

  using Module::forward;
  Tensor forward(const Tensor& x, const CausalAttention& attention,
                 const Rotation& rotation) const {
    const Tensor y = x + attention_(attention_norm_(x), attention, rotation);
    return y + mlp_(mlp_norm_(y));
  }

 private:
  ChildOf<LlamaAttention> attention_;
  Child mlp_;
  Child attention_norm_;
  Child mlp_norm_;
};

class Llama : public Decoder {
 public:
  explicit Llama(const LlamaOptions& o) : options_(o) {
    require<UsageError>(o.num_attention_heads % o.num_key_value_heads == 0,
                        "num_attention_heads, {}, is no multiple of num_key_value_heads, {}",
                        o.num_attention_heads, o.num_key_value_heads);
    const auto words = with_normal_weights<Embedding>(EmbeddingOptions{o.vocab_size, o.hidden_size},
                                                      o.initializer_range);
    words_ = add_module("model.embed_tokens", words);
    for (int64_t i = 0; i < o.num_hidden_layers; ++i)
      blocks_.emplace_back(
          add_module(fmt::format("model.layers.{}", i), std::make_shared<LlamaBlock>(o, i)));
    norm_ = add_module("model.norm", rms_norm({o.hidden_size, o.rms_norm_eps}));
    o.tie_word_embeddings ? tie_head(words->weight())
                          : set_head(llama_linear(o, {o.hidden_size, o.vocab_size, false}));
    allow_capture();
  }

  int64_t context_length() const override { return options_.max_position_embeddings; }

  /// Older files hold the rotary frequencies.
  StateDict adapt_weights(StateDict weights) const override {
    std::erase_if(weights,
                  [](const auto& entry) { return entry.first.ends_with(".rotary_emb.inv_freq"); });
    if (options_.tie_word_embeddings) merge_tied_head(weights, "model.embed_tokens.weight");
    return weights;
  }

  void check_config(const std::filesystem::path& folder) const override {
    check_same_function(config_of(read_llama_config(folder)), config_of(options_));
  }

 protected:
  Tensor hidden_states(const Tensor& tokens, const CausalAttention& attention) override {
    const Rotation rotation(attention.positions(), head_size_of(options_), options_.rotary);
    Tensor x = embedded(words_, tokens, norm_);
    for (const ChildOf<LlamaBlock>& block : blocks_) x = call_block(block, x, attention, rotation);
    return norm_(x);
  }

  int64_t attention_width() const override {
    return options_.num_hidden_layers * options_.num_attention_heads * head_size_of(options_);
  }

 private:
  LlamaOptions options_;
  Child words_;
  std::vector<ChildOf<LlamaBlock>> blocks_;
  Child norm_;
};

}  // namespace

std::vector<std::string> enum_names(LlamaFamily) { return {"llama", "mistral", "qwen2", "qwen3"}; }

std::vector<Option> LlamaOptions::describe() {
  std::vector<Option> all{
      {"vocab_size", vocab_size, "Tokens", size_rules},
      {"hidden_size", hidden_size, "The size between the blocks", size_rules},
      {"intermediate_size", intermediate_size, "The size within the MLPs", size_rules},
      {"num_hidden_layers", num_hidden_layers, "Blocks", depth_rules},
      {"num_attention_heads", num_attention_heads, "Heads of queries", depth_rules},
      {"num_key_value_heads", num_key_value_heads, "Heads of keys and values", depth_rules},
      {"head_dim", head_dim, "The size of a head; by default an equal share of hidden_size",
       size_rules},
      {"max_position_embeddings",
       max_position_embeddings,
       "The longest sequence to generate",
       {Range::at_least(1)}},
      {"rms_norm_eps", rms_norm_eps, "Added to the mean square", {Range::above(0)}},
      {"tie_word_embeddings", tie_word_embeddings, "The embeddings are the head's weights too"},
      {"attention_dropout",
       attention_dropout,
       "Dropout of attention's weights",
       {Range::below_one()}},
      {"initializer_range",
       initializer_range,
       "The deviation of new weights",
       {Range::at_least(0)}}};
  using enum LlamaFamily;
  if (family == llama || family == qwen3)
    all.emplace_back("attention_bias", attention_bias, "Attention's four projections have biases");
  if (family == llama) all.emplace_back("mlp_bias", mlp_bias, "The MLPs have biases");
  if (family != llama)
    all.emplace_back("sliding_window", sliding_window, "A token sees only so many, itself included",
                     OptionRules{Range::at_least(1)});
  if (family == qwen2 || family == qwen3)
    all.emplace_back("max_window_layers", max_window_layers,
                     "So many of the first blocks have no window", OptionRules{Range::at_least(0)});
  for (const Option& option : rotary.describe()) all.push_back(option);
  return all;
}

double LlamaOptions::parameter_count() const {
  const auto width = static_cast<double>(hidden_size);
  const int64_t per_width = 2 * (num_attention_heads + num_key_value_heads) * head_size_of(*this) +
                            3 * intermediate_size + 2;
  return width * (static_cast<double>(vocab_size * (tie_word_embeddings ? 1 : 2) + 1) +
                  static_cast<double>(num_hidden_layers) * static_cast<double>(per_width));
}

std::shared_ptr<Decoder> llama(const LlamaOptions& options) {
  return std::make_shared<Llama>(checked("llama", options));
}

}  // namespace stretto::nn
