#include <cmath>

#include "blocks.h"
#include "core/check.h"
#include "core/profiling.h"
#include "decoders/parts.h"
#include "frozen_linear.h"
#include "nn/decoder_configs.h"
#include "nn/fusion.h"

namespace stretto::nn {
namespace {

/// Its result keeps the type of its input, since the product that follows would round it anyway.
class Gpt2Norm : public LayerNorm {
 public:
  explicit Gpt2Norm(const Gpt2Options& o) : LayerNorm({o.n_embd, o.layer_norm_epsilon}) {
    allow_capture();
  }

  Tensor forward(const Tensor& x) override {
    const Autocast off(std::nullopt);
    return stretto::layer_norm(x, {weight(), bias(), options().eps});
  }
};

class Gpt2Block : public Module {
 public:
  Gpt2Block(const Gpt2Options& o, int64_t number) : options_(o), number_(number) {
    const auto dense = [&](const char* name, int64_t inputs, int64_t outputs, double deviation) {
      return add_module(
          name, with_normal_weights<TransposedLinear>(LinearOptions{inputs, outputs}, deviation));
    };
    const int64_t inner = o.n_inner.value_or(4 * o.n_embd);
    const double of_branch = o.initializer_range / std::sqrt(2 * static_cast<double>(o.n_layer));
    attention_norm_ = add_module("ln_1", std::make_shared<Gpt2Norm>(o));
    project_ = dense("attn.c_attn", o.n_embd, 3 * o.n_embd, o.initializer_range);
    query_norm_ = add_module("attn.q_norm", std::make_shared<NoNorm>());
    key_norm_ = add_module("attn.k_norm", std::make_shared<NoNorm>());
    mix_ = dense("attn.c_proj", o.n_embd, o.n_embd, of_branch);
    mlp_norm_ = add_module("ln_2", std::make_shared<Gpt2Norm>(o));
    widen_ = dense("mlp.c_fc", o.n_embd, inner, o.initializer_range);
    activate_ = add_module("mlp.act", gelu_tanh());
    narrow_ = dense("mlp.c_proj", inner, o.n_embd, of_branch);
    allow_capture();
  }

  using Module::forward;
  Tensor forward(const Tensor& x, const CausalAttention& attention) const {
    const auto dropped = [&](const Tensor& y) {
      return stretto::dropout(y, options_.resid_pdrop, is_training());
    };
    const Tensor joined = project_(attention_norm_(x)).unflatten(-1, {3, options_.n_head, -1});
    const Tensor y = x + dropped(mix_(attend(joined, attention).flatten(2)));
    return y + dropped(narrow_(activated(mlp_norm_(y))));
  }

 private:
  /// Apart from the product, the bias is fused with the activation, and so is its gradient.
  Tensor activated(const Tensor& x) const {
    const auto* plain = as_fusable<TransposedLinear>(widen_);
    if (plain == nullptr) return activate_(widen_(x));
    const RunningModule running(plain);
    const Tensor product = transposed_linear(x, plain->weight(), {});
    return activate_(product + plain->bias()).to(product.dtype());
  }

  Tensor attend(const Tensor& joined, const CausalAttention& attention) const {
    const AttentionOptions how{.dropout = is_training() ? options_.attn_pdrop : 0};
    if (as_fusable<NoNorm>(query_norm_) != nullptr && as_fusable<NoNorm>(key_norm_) != nullptr)
      return attention(number_, joined, how);
    const Tensors parts = joined.unbind(2);
    return attention(number_, query_norm_(parts[0]), key_norm_(parts[1]), parts[2], how);
  }

  Gpt2Options options_;
  int64_t number_;
  Child attention_norm_;
  Child project_;
  Child query_norm_;
  Child key_norm_;
  Child mix_;
  Child mlp_norm_;
  Child widen_;
  Child activate_;
  Child narrow_;
};

class Gpt2 : public Decoder {
 public:
  explicit Gpt2(const Gpt2Options& o) : options_(o) {
    require<UsageError>(o.n_embd % o.n_head == 0, "gpt2: n_embd, {}, is no multiple of n_head, {}",
                        o.n_embd, o.n_head);
    const auto table = [&](int64_t rows) {
      return with_normal_weights<Embedding>(EmbeddingOptions{rows, o.n_embd}, o.initializer_range);
    };
    const auto words = table(o.vocab_size);
    tie_head(words->weight());
    words_ = add_module("transformer.wte", words);
    positions_ = add_module("transformer.wpe", table(o.n_positions));
    for (int64_t i = 0; i < o.n_layer; ++i)
      blocks_.emplace_back(
          add_module(fmt::format("transformer.h.{}", i), std::make_shared<Gpt2Block>(o, i)));
    norm_ = add_module("transformer.ln_f", std::make_shared<Gpt2Norm>(o));
    allow_capture();
  }

  int64_t context_length() const override { return options_.n_positions; }

  /// The first files had no prefix, and held each layer's mask.
  StateDict adapt_weights(StateDict weights) const override {
    StateDict adapted;
    for (const auto& [name, value] : weights) {
      if (name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias")) continue;
      const bool is_bare = name.starts_with("h.") || name.starts_with("wte.") ||
                           name.starts_with("wpe.") || name.starts_with("ln_f.");
      adapted[is_bare ? "transformer." + name : name] = value;
    }
    merge_tied_head(adapted, "transformer.wte.weight");
    return adapted;
  }

  void check_config(const std::filesystem::path& folder) const override {
    check_same_function(config_of(read_gpt2_config(folder)), config_of(options_));
  }

 protected:
  Tensor hidden_states(const Tensor& tokens, const CausalAttention& attention) override {
    require<UsageError>(attention.length() <= options_.n_positions,
                        "gpt2: {} tokens are more than its n_positions, {}", attention.length(),
                        options_.n_positions);
    Tensor x = stretto::dropout(
        embedded(words_, tokens, norm_) + embedded(positions_, attention.positions(), norm_),
        options_.embd_pdrop, is_training());
    for (const ChildOf<Gpt2Block>& block : blocks_) x = call_block(block, x, attention);
    return norm_(x);
  }

  int64_t attention_width() const override { return options_.n_layer * options_.n_embd; }

 private:
  Gpt2Options options_;
  Child words_;
  Child positions_;
  std::vector<ChildOf<Gpt2Block>> blocks_;
  Child norm_;
};

}  // namespace

std::vector<Option> Gpt2Options::describe() {
  return {
      {"vocab_size", vocab_size, "Tokens", size_rules},
      {"n_positions", n_positions, "The longest sequence", size_rules},
      {"n_embd", n_embd, "The hidden size", size_rules},
      {"n_layer", n_layer, "Blocks", depth_rules},
      {"n_head", n_head, "Heads of attention", size_rules},
      {"n_inner", n_inner, "The size within the MLPs; by default 4 times n_embd", size_rules},
      {"resid_pdrop", resid_pdrop, "Dropout after attention and the MLPs", {Range::below_one()}},
      {"embd_pdrop", embd_pdrop, "Dropout of the embeddings", {Range::below_one()}},
      {"attn_pdrop", attn_pdrop, "Dropout of attention's weights", {Range::below_one()}},
      {"layer_norm_epsilon", layer_norm_epsilon, "Added to the variance", {Range::above(0)}},
      {"initializer_range",
       initializer_range,
       "The deviation of new weights",
       {Range::at_least(0)}}};
}

double Gpt2Options::parameter_count() const {
  const int64_t inner = n_inner.value_or(4 * n_embd);
  const int64_t block = n_embd * (4 * n_embd + 2 * inner + 9) + inner;
  return static_cast<double>((vocab_size + n_positions + 2) * n_embd) +
         static_cast<double>(n_layer) * static_cast<double>(block);
}

std::shared_ptr<Decoder> gpt2(const Gpt2Options& options) {
  return std::make_shared<Gpt2>(checked("gpt2", options));
}

}  // namespace stretto::nn
