#include <cstdlib>

#include "core/check.h"
#include "core/kernels/counting.h"
#include "core/token_batch.h"
#include "cudnn/attention_planner.h"
#include "cudnn/cards.h"
#include "stretto/algorithms/alibi.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/bert.h"
#include "stretto/nn/decoders.h"
#include "stretto/recipes/recipe.h"
#include "stretto/runtime/launch.h"
#include "testing/checks.h"

// cuDNN compiles its kernels of attention as it plans them, and hands them to driver_stand_in.cpp.
namespace stretto::testing {
namespace {

using cuda::cudnn::AttentionPlanner;

/// Has cuDNN plan each attention that is asked of the counting GPU while it lives.
class PlanningScope {
 public:
  PlanningScope(const cuda::cudnn::Target& card, AttentionPlanner& planner) {
    const auto plan = [this, &card, &planner](const kernels::Attention& k) {
      INFO("sm_", card.compute_capability);
      // It offers only plans on tensor cores, and a refusal throws.
      const auto plans = planner.plans_for(k, card);
      CHECK(plans->forward != nullptr);
      CHECK((plans->backward != nullptr) == k.needs_backward);
      backward_passes += k.needs_backward ? 1 : 0;
      return false;
    };
    table().add<kernels::Attention>({"planning", plan, [](const kernels::Attention&, Stream) {}});
  }
  PlanningScope(const PlanningScope&) = delete;
  PlanningScope& operator=(const PlanningScope&) = delete;
  ~PlanningScope() { table().remove("planning"); }

  int backward_passes = 0;

 private:
  static kernels::Table& table() { return backend_for(counting_gpu).kernels(); }

  LaunchCounter counter_;
};

/// The first row is whole. With `has_padding`, the others are shorter and shorter.
Batch text_batch(int64_t rows, int64_t length, bool has_padding) {
  const Tensor lengths = length - arange(rows) * (has_padding ? 1 : 0);
  const Tensor ids = ones({rows, length}, {DType::int64});
  const Batch batch{
      .inputs = ids,
      .targets = where(arange(length) == 0, ids, unscored_label),
      .extras = {{attention_mask_key,
                  arange(length) < unsqueeze(maximum(lengths, ones_like(lengths)), 1)}}};
  return batch.map([](const Tensor& x) { return with_mirror(to(x, counting_gpu), x); });
}

/// One layer with the attention of a recipe's model.
nn::ModelPtr one_layer_of(const recipes::Recipe& recipe) {
  const std::string key = recipe.get("model").starts_with("bert_mlm")
                              ? "model.bert_mlm."
                              : "model.bert_classification.";
  const auto model =
      nn::bert_mlm({.vocab_size = 8,
                    .hidden_size = std::stoll(recipe.get(key + "hidden_size")),
                    .num_hidden_layers = 1,
                    .num_attention_heads = std::stoll(recipe.get(key + "num_attention_heads")),
                    .intermediate_size = 8,
                    .attention_probs_dropout_prob =
                        std::stod(recipe.get(key + "attention_probs_dropout_prob"))});
  if (recipe.get("algorithms").find("alibi") != std::string::npos) algorithms::apply_alibi(*model);
  model->to(counting_gpu);
  return model;
}

Tensor heads(int64_t length, int64_t count = 8, int64_t depth = 64) {
  return zeros({4, length, count, depth}, {DType::bfloat16, counting_gpu}).set_requires_grad();
}

}  // namespace

TEST_CASE("both passes of every bundled transformer's attention have plans on tensor cores") {
  for (const cuda::cudnn::Target& card : cards()) {
    AttentionPlanner planner;
    int recipes_seen = 0;
    for (const std::string& name : recipes::bundled_recipes()) {
      const recipes::Recipe recipe = recipes::Recipe::load(name);
      if (recipe.get("model").find("num_attention_heads") == std::string::npos) continue;
      INFO(name);
      ++recipes_seen;
      const PlanningScope scope(card, planner);
      const Autocast autocast(DType::bfloat16);
      const nn::ModelPtr model = one_layer_of(recipe);
      const std::string microbatch = recipe.get("device_train_microbatch_size");
      const int64_t rows =
          std::stoll(microbatch.empty() ? recipe.get("train_batch_size") : microbatch);
      const int64_t length =
          std::stoll(recipe.get(name == "bert_finetune" ? "train_dataset.labelled_text.max_seq_len"
                                                        : "train_dataset.masked_text.max_seq_len"));
      for (const bool has_padding : {false, true})
        model->forward_batch(text_batch(rows, length, has_padding));
      if (microbatch.empty())
        model->forward_batch(
            model->bucketed(text_batch(rows, length, true)).value_or(nn::BucketedBatch()).batch);
      CHECK(scope.backward_passes == (microbatch.empty() ? 3 : 2));
    }
    CHECK(recipes_seen >= 7);
    MESSAGE("sm_", card.compute_capability, ": ", planner.compilations(), " compilations");
  }
}

TEST_CASE("both passes of GPT-2's and SmolLM2's attention have plans on tensor cores") {
  AttentionPlanner planner;
  const PlanningScope scope(cards().back(), planner);
  const Autocast autocast(DType::bfloat16);
  const auto gpt2 = nn::gpt2({.vocab_size = 8, .n_layer = 1, .n_inner = 8, .attn_pdrop = 0});
  const auto llama = nn::llama({.vocab_size = 8, .intermediate_size = 8, .num_hidden_layers = 1});
  gpt2->to(counting_gpu);
  llama->to(counting_gpu);
  (*gpt2)(text_batch(16, 1024, false).inputs);
  (*llama)(text_batch(4, 512, true));
  CHECK(scope.backward_passes == 2);
}

TEST_CASE("each option of attention has plans on tensor cores") {
  for (const cuda::cudnn::Target& card : cards()) {
    AttentionPlanner planner;
    const PlanningScope scope(card, planner);
    const Tensor x = heads(128);
    const Tensor slopes = to(alibi_slopes(8), counting_gpu);
    const Tensor lengths = full({4}, 50, {DType::int64, counting_gpu});
    attention(x, heads(128, 2), heads(128, 2),
              {.key_lengths = lengths, .causal = true, .alibi_slopes = slopes, .dropout = 0.1});
    attention(heads(28, 8, 128), heads(100, 8, 128), heads(100, 8, 128),
              {.causal = true, .query_offset = 72});
    attention(heads(28), heads(100), heads(100), {.causal = true, .query_offset = 30});
    attention(x, x, x, {.bias = zeros({4, 1, 128, 128}, {.device = counting_gpu})});
    const Tensor half = to(x, DType::float16);
    attention(half, half, half, {.causal = true});
    CHECK(scope.backward_passes == 5);
    const NoGrad no_grad;
    attention(heads(1), heads(77, 2), heads(77, 2), {.causal = true, .query_offset = 76});
  }
}

TEST_CASE("a hundred lengths of text cause at most eight compilations") {
  AttentionPlanner planner;
  const PlanningScope scope(h100(), planner);
  const Autocast autocast(DType::bfloat16);
  const nn::ModelPtr model = one_layer_of(recipes::Recipe::load("bert_base_mlm"));
  for (int64_t length = 17; length <= 512; length += 5)
    model->forward_batch(text_batch(16, length, true));
  CHECK(scope.backward_passes == 100);
  CHECK(planner.compilations() <= 8);
  MESSAGE(planner.compilations(), " compilations");
}

// scripts/check-kernels looks at the code that this case leaves.
TEST_CASE("attention has deterministic plans") {
  const KernelPolicyScope policy({.deterministic = true});
  for (const cuda::cudnn::Target& card : cards()) {
    AttentionPlanner planner;
    const PlanningScope scope(card, planner);
    const Autocast autocast(DType::bfloat16);
    const nn::ModelPtr model = one_layer_of(recipes::Recipe::load("bert_base_mlm"));
    for (const bool has_padding : {false, true})
      model->forward_batch(text_batch(16, 128, has_padding));
    attention(heads(512), heads(512, 2), heads(512, 2), {.causal = true});
    CHECK(scope.backward_passes == 3);
  }
}

}  // namespace stretto::testing
