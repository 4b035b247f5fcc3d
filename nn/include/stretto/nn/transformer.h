#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "stretto/autograd/attention.h"
#include "stretto/nn/module.h"

#pragma GCC visibility push(default)

// The parts of a transformer's layer, on rows [tokens, hidden_size]. By default, parameters have
// the names that they have in Hugging Face's BERT.
namespace stretto::nn {

/// `gelu_new` is the approximation by tanh.
enum class Activation : uint8_t { gelu, gelu_new, relu, silu };
std::vector<std::string> enum_names(Activation);

struct SelfAttentionOptions {
  int64_t hidden_size = 0;
  int64_t num_heads = 0;
  double dropout = 0;
  bool causal = false;
  std::array<const char*, 3> names{"query", "key", "value"};
};

/// Projects the queries, keys and values, and attends. The projection of the result is not its job.
class SelfAttention : public Module {
 public:
  explicit SelfAttention(const SelfAttentionOptions& options);
  using Module::forward;
  Tensor forward(const Tensor& x, const PackedSequences& sequences);

  /// From now on, scores fall with distance, by `alibi_slopes`.
  void use_alibi() {
    uses_alibi_ = true;
    note_change();
  }
  bool uses_alibi() const { return uses_alibi_; }

 private:
  SelfAttentionOptions options_;
  Child query_;
  Child key_;
  Child value_;
  bool uses_alibi_ = false;
};

struct FeedForwardOptions {
  int64_t hidden_size = 0;
  int64_t intermediate_size = 0;
  Activation activation = Activation::gelu;
  double dropout = 0;
  double layer_norm_eps = 1e-5;
  std::array<const char*, 3> names{"intermediate.dense", "output.dense", "output.LayerNorm"};
};

/// LayerNorm(x + dropout(linear(activation(linear(x)))))
class FeedForward : public Module {
 public:
  explicit FeedForward(const FeedForwardOptions& options);
  Tensor forward(const Tensor& x) override;

  const FeedForwardOptions& options() const { return options_; }

 private:
  FeedForwardOptions options_;
  Child widen_;
  Child narrow_;
  Child norm_;
  Child dropout_;
};

struct GatedMlpOptions {
  int64_t hidden_size = 0;
  int64_t intermediate_size = 0;
  bool bias = false;
};

/// down_proj(silu(gate_proj(x)) * up_proj(x)), as in Llama.
class GatedMlp : public Module {
 public:
  explicit GatedMlp(const GatedMlpOptions& options);
  Tensor forward(const Tensor& x) override;

 private:
  Child gate_;
  Child up_;
  Child down_;
  Child activate_;
};

}  // namespace stretto::nn

#pragma GCC visibility pop
