#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stretto/core/options.h"
#include "stretto/nn/model.h"
#include "stretto/nn/transformer.h"

#pragma GCC visibility push(default)

// BERT and its relatives, with the parameter names of Hugging Face's. A batch has token ids [B, T]
// as its inputs, and may have the extras "attention_mask" and "token_type_ids". No work is spent on
// padding.
namespace stretto::nn {

enum class BertFamily : uint8_t { bert, roberta, distilbert, modernbert };
std::vector<std::string> enum_names(BertFamily);

/// How one vector is made of a text's tokens.
enum class Pooling : uint8_t { cls, mean, max };
std::vector<std::string> enum_names(Pooling);

/// By default BERT-base.
struct BertOptions {
  int64_t vocab_size = 30522;
  int64_t hidden_size = 768;
  int64_t num_hidden_layers = 12;
  int64_t num_attention_heads = 12;
  int64_t intermediate_size = 3072;
  Activation hidden_act = Activation::gelu;
  double hidden_dropout_prob = 0.1;
  double attention_probs_dropout_prob = 0.1;
  int64_t max_position_embeddings = 512;
  int64_t type_vocab_size = 2;
  double initializer_range = 0.02;
  double layer_norm_eps = 1e-12;
  int64_t pad_token_id = 0;
  int64_t num_labels = 2;  ///< This and the next are for classification.
  std::optional<double> classifier_dropout{};
  BertFamily model_type = BertFamily::bert;
  int64_t local_attention = 128;  ///< This and the rest are for ModernBERT.
  int64_t global_attn_every_n_layers = 3;
  double global_rope_theta = 160'000;
  double local_rope_theta = 10'000;
  Pooling classifier_pooling = Pooling::cls;

  /// RoBERTa leaves out the positions up to that of its padding token.
  int64_t first_position() const {
    return model_type == BertFamily::roberta ? pad_token_id + 1 : 0;
  }

  std::vector<Option> describe();
};

/// From the config.json of a Hugging Face model folder. Another architecture is a UsageError.
BertOptions read_bert_config(const std::filesystem::path& folder);

struct [[gnu::visibility("hidden")]] BertTokens;

/// The embeddings and the layers, for a head of your own.
class BertEncoder : public Module {
 public:
  explicit BertEncoder(const BertOptions& options);

  using Module::forward;
  /// [B, T, hidden_size], with zeros for the padding.
  Tensor forward(const Batch& batch);
  /// [places, hidden_size]: only for the tokens at `places`, each of which is row * T + column. The
  /// last layer then does less.
  Tensor forward(const Batch& batch, const std::vector<int64_t>& places);
  // The same, with the encoder's hooks.
  Tensor encode(const Batch& batch) { return call(*this, batch); }
  Tensor encode(const Batch& batch, const std::vector<int64_t>& places) {
    return call(*this, batch, places);
  }

  /// [B, hidden_size]: for the first token of each row, in a way that ties no trace to a batch
  /// size.
  Tensor encode_firsts(const Batch& batch);

  /// A batch on which `forward` reads nothing and has one of a few shapes, so that it can be
  /// captured in a graph. It then gives [places, hidden_size]; with `has_filler`, followed by a few
  /// more rows.
  Batch bucketed(const Batch& batch, const std::vector<int64_t>& places, bool has_filler) const;

  /// [vocab_size, hidden_size]
  const Tensor& word_embeddings() const { return word_weight_; }

  /// Takes the encoder's part of any published BERT.
  StateDict adapt_weights(StateDict weights) const override;
  void check_config(const std::filesystem::path& folder) const override;

 private:
  void check_width(int64_t width) const;
  Tensor embed(const BertTokens& tokens) const;
  Tensor run(const BertTokens& tokens, const Tensor& wanted_rows);

  BertOptions options_;
  Child words_;
  Child positions_;
  Child types_;
  Child norm_;
  Child dropout_;
  std::vector<Child> layers_;
  Child final_norm_;
  Tensor word_weight_;
};

/// The encoder with a head.
class Bert : public Model {
 public:
  const BertOptions& options() const { return options_; }
  Tensor forward(const Tensor& input_ids) override { return forward_batch({.inputs = input_ids}); }

  /// Takes the older names of published files, and leaves out the heads for other tasks.
  StateDict adapt_weights(StateDict weights) const override;
  void check_config(const std::filesystem::path& folder) const override {
    encoder().check_config(folder);
  }

  /// Whether `transformers` has its layers, as it has unless surgery has changed them.
  bool is_standard() const;
  /// Writes config.json. Unless `is_standard()`, its model_type is one that only Stretto knows.
  void save_config(const std::filesystem::path& folder,
                   const std::vector<std::string>& class_names = {}) const;
  /// Writes that and model.safetensors, for `transformers` to load. It must be standard.
  void save_pretrained(const std::filesystem::path& folder,
                       const std::vector<std::string>& class_names = {}) const;

 protected:
  /// `kind` ends the name of its class in `transformers`, as "ForMaskedLM" does.
  Bert(const BertOptions& options, std::string kind);
  BertEncoder& encoder() const { return *encoder_; }

 private:
  BertOptions options_;
  std::string kind_;
  ChildOf<BertEncoder> encoder_;
};

/// Predicts masked tokens, with the word embeddings as its last weights. Targets are [B, T], with
/// -100 for a token that is not scored, and the outputs are [scored tokens, vocab_size], in order.
/// Without targets they are [B, T, vocab_size].
std::shared_ptr<Bert> bert_mlm(const BertOptions& options = {});

/// Gives [B, num_labels] from each row's first token. With one label it is a regression.
std::shared_ptr<Bert> bert_classification(const BertOptions& options = {});

/// Gives each token one of num_labels tags. Targets and outputs are laid out as for `bert_mlm`.
std::shared_ptr<Bert> bert_tagging(const BertOptions& options = {});

struct PoolingOptions {
  Pooling pooling = Pooling::mean;
  bool normalize = false;

  std::vector<Option> describe();
};

/// Gives [B, hidden_size], as sentence-transformers does; or [B, 2, hidden_size] for a batch of
/// pairs, with the extras "pair_ids" and "pair_attention_mask". It is trained on those.
std::shared_ptr<Bert> bert_embedding(const BertOptions& options = {},
                                     const PoolingOptions& pooling = {});

}  // namespace stretto::nn

#pragma GCC visibility pop
