#include <algorithm>
#include <map>

#include "core/check.h"
#include "core/text.h"
#include "export/gguf.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/decoders.h"

// Decoders, with the keys and the names of tensors that llama.cpp has for them.
namespace stretto::tasks {
namespace {

using Renamings = std::map<std::string, std::string>;

/// "model.layers.3.mlp.up_proj.weight" becomes "blk.3.ffn_up.weight".
std::string gguf_name(const std::string& name, const std::string& blocks, const Renamings& layers) {
  const size_t last = name.rfind('.');
  if (!name.starts_with(blocks)) return layers.at(name.substr(0, last)) + name.substr(last);
  const size_t layer = name.find('.', blocks.size()) + 1;
  return fmt::format("blk.{}{}{}", name.substr(blocks.size(), layer - blocks.size()),
                     layers.at(name.substr(layer, last - layer)), name.substr(last));
}

LazyTensor transposed(const LazyTensor& x) {
  return {{x.shape[1], x.shape[0]}, x.dtype, [x] { return x.compute().transpose(); }};
}

/// llama.cpp's Llama turns neighbouring channels together, and not those half a head apart.
LazyTensor with_halves_interleaved(const LazyTensor& x, int64_t head_size) {
  return {
      x.shape, x.dtype, [x, head_size] {
        return x.compute().unflatten(0, {-1, 2, head_size / 2}).transpose(1, 2).reshape(x.shape);
      }};
}

void add_gpt2(GgufFile& file, const nn::Gpt2Options& o, const LazyTensors& weights, GgufType type) {
  static const Renamings layers{{"transformer.wte", "token_embd"},
                                {"transformer.wpe", "position_embd"},
                                {"transformer.ln_f", "output_norm"},
                                {"ln_1", "attn_norm"},
                                {"attn.c_attn", "attn_qkv"},
                                {"attn.c_proj", "attn_output"},
                                {"ln_2", "ffn_norm"},
                                {"mlp.c_fc", "ffn_up"},
                                {"mlp.c_proj", "ffn_down"}};
  file.add_text("general.architecture", "gpt2");
  file.add_count("gpt2.block_count", o.n_layer);
  file.add_count("gpt2.context_length", o.n_positions);
  file.add_count("gpt2.embedding_length", o.n_embd);
  file.add_count("gpt2.feed_forward_length", o.n_inner.value_or(4 * o.n_embd));
  file.add_count("gpt2.attention.head_count", o.n_head);
  file.add_number("gpt2.attention.layer_norm_epsilon", o.layer_norm_epsilon);
  for (const auto& [name, x] : weights) {
    const std::string renamed = gguf_name(name, "transformer.h.", layers);
    const bool is_multiplied = x.shape.size() == 2 && !renamed.starts_with("position_embd");
    file.add_tensor(renamed, is_multiplied && renamed.starts_with("blk.") ? transposed(x) : x,
                    is_multiplied ? type : GgufType::f32);
  }
}

void add_rotary(GgufFile& file, const std::string& prefix, const nn::RotaryOptions& o,
                int64_t head_size) {
  using enum nn::RopeScaling;
  file.add_number(prefix + "freq_base", o.rope_theta);
  file.add_count(prefix + "dimension_count", head_size);
  if (o.rope_type == llama3) {
    require<UsageError>(prefix.starts_with("llama."),
                        "llama.cpp has the rope_type llama3 only for Llama");
    file.add_tensor("rope_freqs.weight",
                    LazyTensor::of(tensor(nn::rotary_frequencies(head_size, {o.rope_theta})) /
                                   tensor(nn::rotary_frequencies(head_size, o))),
                    GgufType::f32);
  }
  if (o.rope_type != linear && o.rope_type != yarn) return;
  file.add_text(prefix + "scaling.type", o.rope_type == yarn ? "yarn" : "linear");
  file.add_number(prefix + "scaling.factor", o.factor);
  if (o.rope_type != yarn) return;
  const nn::RotaryOptions usual;
  require<UsageError>(
      o.beta_fast == usual.beta_fast && o.beta_slow == usual.beta_slow && !o.attention_factor,
      "llama.cpp has yarn only with the usual beta_fast, beta_slow and attention_factor");
  file.add_count(prefix + "scaling.original_context_length", o.original_max_position_embeddings);
}

void add_llama(GgufFile& file, const nn::LlamaOptions& o, const LazyTensors& weights,
               GgufType type) {
  static const Renamings layers{{"model.embed_tokens", "token_embd"},
                                {"model.norm", "output_norm"},
                                {"lm_head", "output"},
                                {"input_layernorm", "attn_norm"},
                                {"self_attn.q_proj", "attn_q"},
                                {"self_attn.k_proj", "attn_k"},
                                {"self_attn.v_proj", "attn_v"},
                                {"self_attn.o_proj", "attn_output"},
                                {"self_attn.q_norm", "attn_q_norm"},
                                {"self_attn.k_norm", "attn_k_norm"},
                                {"post_attention_layernorm", "ffn_norm"},
                                {"mlp.gate_proj", "ffn_gate"},
                                {"mlp.up_proj", "ffn_up"},
                                {"mlp.down_proj", "ffn_down"}};
  using enum nn::LlamaFamily;
  const std::string kind = o.family == qwen2 ? "qwen2" : o.family == qwen3 ? "qwen3" : "llama";
  require<UsageError>(o.family != qwen3 || !o.attention_bias,
                      "llama.cpp has no attention_bias for Qwen3");
  const int64_t head_size = o.head_dim.value_or(o.hidden_size / o.num_attention_heads);
  // It has no window for these, so it agrees only as far as one reaches.
  const int64_t context = std::min(o.max_position_embeddings, o.sliding_window.value_or(INT64_MAX));
  if (context < o.max_position_embeddings)
    inform("the file's context is the sliding window, {} tokens", context);
  file.add_text("general.architecture", kind);
  for (const auto& [key, count] :
       std::map<std::string, int64_t>{{"block_count", o.num_hidden_layers},
                                      {"context_length", context},
                                      {"embedding_length", o.hidden_size},
                                      {"feed_forward_length", o.intermediate_size},
                                      {"vocab_size", o.vocab_size},
                                      {"attention.head_count", o.num_attention_heads},
                                      {"attention.head_count_kv", o.num_key_value_heads},
                                      {"attention.key_length", head_size},
                                      {"attention.value_length", head_size}})
    file.add_count(fmt::format("{}.{}", kind, key), count);
  file.add_number(kind + ".attention.layer_norm_rms_epsilon", o.rms_norm_eps);
  add_rotary(file, kind + ".rope.", o.rotary, head_size);
  for (const auto& [name, x] : weights) {
    const bool is_turned = kind == "llama" && (name.find(".q_proj.") != std::string::npos ||
                                               name.find(".k_proj.") != std::string::npos);
    file.add_tensor(gguf_name(name, "model.layers.", layers),
                    is_turned ? with_halves_interleaved(x, head_size) : x,
                    x.shape.size() == 2 ? type : GgufType::f32);
  }
}

}  // namespace

void write_gguf(const ModelFolder& folder, const LazyTensors& weights, GgufType type,
                const std::filesystem::path& path) {
  GgufFile file;
  if (join(config_value(folder.directory(), "model_type")).ends_with("gpt2")) {
    const nn::Gpt2Options options = nn::read_gpt2_config(folder.directory());
    add_gpt2(file, options, weights, type);
    add_tokenizer(file, folder, options.vocab_size);
  } else {
    const nn::LlamaOptions options = nn::read_llama_config(folder.directory());
    add_llama(file, options, weights, type);
    add_tokenizer(file, folder, options.vocab_size);
  }
  file.add_count("general.file_type", std::array{0, 1, 32, 7}.at(static_cast<size_t>(type)));
  file.add_count("general.quantization_version", 2);
  file.write(path);
}

}  // namespace stretto::tasks
