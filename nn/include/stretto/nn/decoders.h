#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stretto/autograd/losses.h"
#include "stretto/nn/causal_attention.h"
#include "stretto/nn/model.h"
#include "stretto/nn/rotary.h"

#pragma GCC visibility push(default)

// Language models that predict the next token, with the options and parameter names of Hugging
// Face's.
namespace stretto::nn {

/// A batch has token ids [B, T] as its inputs. Its targets are [B, T] too: the token that follows
/// each, or -100 where that is not scored. It may have two extras of that shape. "attention_mask"
/// is 0 for padding. "position_ids" start again where a row goes on with another sequence, which
/// sees nothing of the one before.
class Decoder : public Model {
 public:
  /// The logits, [B, T, vocab_size].
  Tensor forward(const Tensor& tokens) override { return forward_batch({.inputs = tokens}); }
  Tensor forward_batch(const Batch& batch) override;
  /// The mean over the scored tokens, or 0 if there are none.
  Tensor loss(const Tensor& outputs, const Batch& batch) override;

  /// With targets, the only output is that mean, named "cross_entropy". Padding then costs nothing,
  /// and the logits are never all in memory.
  Outputs named_outputs(const Batch& batch) override;
  Losses named_losses(const Outputs& outputs, const Batch& batch) override;
  /// [B, T]: the cross-entropy of each scored token, and 0 for the others.
  Tensor token_losses(const Batch& batch);

  /// [B, vocab_size]: only for the token after the last. The tokens join the cache, as
  /// CausalAttention says.
  Tensor next_logits(const Tensor& tokens, KeyValueCache& cache,
                     std::optional<int64_t> sequence = {});

  /// The longest sequence that it is made for.
  virtual int64_t context_length() const = 0;
  /// The logits become cap * tanh(logits / cap).
  void cap_logits(std::optional<double> cap);

  std::optional<BucketedBatch> bucketed(const Batch& batch) const override;
  std::optional<double> flops_per_batch(const Batch& batch) const override;
  std::string task() const override { return "causal_language_modeling"; }

 protected:
  /// [B, T, hidden size], after the last norm.
  virtual Tensor hidden_states(const Tensor& tokens, const CausalAttention& attention) = 0;
  /// The channels of all queries of a token, in all layers.
  virtual int64_t attention_width() const = 0;

  // A constructor calls one of these.
  void set_head(const ModulePtr& head) { head_ = add_module("lm_head", head); }
  void tie_head(const Tensor& embeddings) { tied_weight_ = embeddings; }

 private:
  struct WantedStates {
    Tensor hidden;
    Tensor places;  // Undefined if there is a row for each.
    Tensor labels;
  };

  Tensor fused_states(const Tensor& tokens, const CausalAttention& attention);
  WantedStates wanted_states(const Batch& batch);
  Tensor logits_of(const Tensor& hidden) const;
  Tensor losses_of(const WantedStates& states, Reduction reduction) const;

  Child head_;
  Tensor tied_weight_;
  std::optional<double> logit_cap_;
};

/// By default GPT-2's smallest, of 124 million parameters.
struct Gpt2Options {
  int64_t vocab_size = 50257;
  int64_t n_positions = 1024;
  int64_t n_embd = 768;
  int64_t n_layer = 12;
  int64_t n_head = 12;
  std::optional<int64_t> n_inner{};
  double resid_pdrop = 0.1;
  double embd_pdrop = 0.1;
  double attn_pdrop = 0.1;
  double layer_norm_epsilon = 1e-5;
  double initializer_range = 0.02;

  std::vector<Option> describe();
  double parameter_count() const;
};

std::shared_ptr<Decoder> gpt2(const Gpt2Options& options = {});

/// Qwen2 has biases on its queries, keys and values, and Qwen3 normalizes its queries and keys.
enum class LlamaFamily : uint8_t { llama, mistral, qwen2, qwen3 };
std::vector<std::string> enum_names(LlamaFamily);

/// The default sizes are those of SmolLM2-135M.
struct LlamaOptions {
  LlamaFamily family = LlamaFamily::llama;  ///< `describe` leaves it out.
  int64_t vocab_size = 49152;
  int64_t hidden_size = 576;
  int64_t intermediate_size = 1536;
  int64_t num_hidden_layers = 30;
  int64_t num_attention_heads = 9;
  int64_t num_key_value_heads = 3;
  std::optional<int64_t> head_dim{};
  int64_t max_position_embeddings = 8192;
  double rms_norm_eps = 1e-5;
  bool tie_word_embeddings = true;
  bool attention_bias = false;
  bool mlp_bias = false;
  double attention_dropout = 0;
  std::optional<int64_t> sliding_window{};
  int64_t max_window_layers = 0;
  double initializer_range = 0.02;
  RotaryOptions rotary{};

  /// Those that its family has.
  std::vector<Option> describe();
  /// Without the biases, and the norms of heads.
  double parameter_count() const;
};

std::shared_ptr<Decoder> llama(const LlamaOptions& options = {});

// From the config.json of a model folder. A setting that Stretto cannot follow is a
// UsageError that names it.
Gpt2Options read_gpt2_config(const std::filesystem::path& folder);
LlamaOptions read_llama_config(const std::filesystem::path& folder);

}  // namespace stretto::nn

#pragma GCC visibility pop
