#include <algorithm>

#include "core/check.h"
#include "generation/sampling.h"
#include "generation/text_stream.h"
#include "nn/decoder_of.h"
#include "stretto/autograd/autocast.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernel_policy.h"
#include "stretto/nn/lora.h"
#include "stretto/runtime/devices.h"
#include "stretto/tasks/generation.h"

namespace stretto {
namespace {

/// One prompt, while it is being continued.
struct OpenText {
  int64_t number;
  std::vector<int64_t> tokens;
  Generator random;
  tasks::TextStream stream;
};

}  // namespace

struct TextGenerator::Impl {
  Impl(const PredictorOptions& options, data::TokenizerPtr given)
      : predictor(options), tokenizer(std::move(given)) {
    decoder = nn::decoder_of(predictor.model());
    require<UsageError>(decoder != nullptr,
                        "the model is no language model that can generate text");
    if (!options.model) {
      // The time of a token is that of reading the weights.
      for (const Tensor& parameter : decoder->parameters()) parameter.set_requires_grad(false);
      nn::narrow_frozen_weights(*decoder);
      empty_cache(predictor.device());
    }
    precision = resolve_precision(options.precision, predictor.device());
    if (!options.load_path.empty()) {
      if (!tokenizer) tokenizer = predictor.folder().tokenizer();
      if (!predictor.folder().directory().empty())
        config = tasks::GenerationConfig(predictor.folder().directory());
    }
    require<UsageError>(tokenizer != nullptr, "the model has no tokenizer");
    if (const std::optional<int64_t> end = tokenizer->end_of_text()) config.ends.insert(*end);
  }

  /// On the host, and only for the tokens that the tokenizer has.
  Tensor logits_after(const Tensor& tokens, nn::KeyValueCache& cache,
                      std::optional<int64_t> sequence) const {
    const Autocast autocast(narrow_type(precision));
    KernelPolicy policy = kernel_policy();
    policy.tf32 = precision == Precision::tf32;
    const KernelPolicyScope scope(policy);
    const Tensor logits = decoder->next_logits(tokens.to(predictor.device()), cache, sequence);
    return logits.slice(1, 0, tokenizer->size()).to(Device::cpu());
  }

  /// In pieces, so that a long one needs little memory.
  Tensor read_prompt(const std::vector<int64_t>& prompt, nn::KeyValueCache& cache,
                     int64_t sequence) const {
    constexpr int64_t piece = 512;
    Tensor logits;
    for (const Tensor& part : tensor(prompt).unsqueeze(0).split(piece, 1))
      logits = logits_after(part, cache, sequence);
    return logits;
  }

  void check_prompt(const std::vector<int64_t>& prompt) const {
    require<UsageError>(!prompt.empty(), "generate: a prompt has no tokens");
    require<UsageError>(
        std::ssize(prompt) < decoder->context_length(),
        "generate: a prompt of {} tokens leaves no room in the model's context of {}",
        prompt.size(), decoder->context_length());
    for (const int64_t id : prompt)
      require<UsageError>(id >= 0 && id < tokenizer->size(),
                          "generate: there is no token {} among {}", id, tokenizer->size());
  }

  /// Returns whether the text goes on.
  bool add(int64_t token, OpenText& open, Generation& result,
           const GenerateOptions& options) const {
    open.tokens.push_back(token);
    result.tokens.push_back(token);
    result.is_complete = config.ends.contains(token);
    const bool is_last = result.is_complete || std::ssize(result.tokens) == options.max_tokens ||
                         std::ssize(open.tokens) == decoder->context_length();
    std::string piece =
        result.is_complete || tokenizer->is_special(token) ? "" : open.stream.add(token);
    if (is_last) piece += open.stream.finish();
    result.text += piece;
    return (piece.empty() || !options.on_text || options.on_text(open.number, piece)) && !is_last;
  }

  std::vector<Generation> generate(const std::vector<std::vector<int64_t>>& prompts,
                                   const GenerateOptions& options, bool starts_message) const {
    require<UsageError>(options.max_tokens > 0, "generate: max_tokens must be positive, not {}",
                        options.max_tokens);
    const tasks::Sampler sampler(options.sampling, config);
    for (const std::vector<int64_t>& prompt : prompts) check_prompt(prompt);
    if (prompts.empty()) return {};
    const uint64_t seed = options.seed ? *options.seed : default_generator().bits();
    nn::KeyValueCache cache(std::ssize(prompts));
    std::vector<OpenText> open;
    Tensors logits;
    for (const std::vector<int64_t>& prompt : prompts) {
      const int64_t number = std::ssize(open);
      const bool follows = !starts_message && !tokenizer->is_special(prompt.back());
      open.push_back({number,
                      prompt,
                      Generator(seed, number),
                      {tokenizer, follows ? std::vector{prompt.back()} : std::vector<int64_t>()}});
      logits.push_back(read_prompt(prompt, cache, number));
    }

    std::vector<Generation> results(prompts.size());
    while (true) {
      std::vector<OpenText> going_on;
      std::vector<int64_t> rows;
      std::vector<int64_t> tokens;
      for (int64_t row = 0; row < std::ssize(open); ++row) {
        OpenText& text = open[row];
        const int64_t token = sampler.choose(logits[row].to_vector(), text.tokens, text.random);
        if (!add(token, text, results[text.number], options)) continue;
        going_on.push_back(std::move(text));
        rows.push_back(row);
        tokens.push_back(token);
      }
      if (going_on.empty()) return results;
      if (going_on.size() < open.size()) cache.keep(rows);
      open = std::move(going_on);
      logits = logits_after(tensor(tokens).unsqueeze(1), cache, std::nullopt).unbind();
    }
  }

  Predictor predictor;
  data::TokenizerPtr tokenizer;
  std::shared_ptr<nn::Decoder> decoder;
  Precision precision{};
  tasks::GenerationConfig config;
};

TextGenerator::TextGenerator(const PredictorOptions& options, data::TokenizerPtr tokenizer)
    : impl_(std::make_shared<Impl>(options, std::move(tokenizer))) {}

const data::TokenizerPtr& TextGenerator::tokenizer() const { return impl_->tokenizer; }

std::vector<int64_t> TextGenerator::encode_prompt(const std::string& text) const {
  std::vector<int64_t> ids = tokenizer()->encode(text);
  const int64_t start = tokenizer()->special().cls;
  if (start != data::SpecialTokens::none && (ids.empty() || ids[0] != start))
    ids.insert(ids.begin(), start);
  // A model without such a token has seen texts begin after the end of another.
  if (const auto end = tokenizer()->end_of_text(); ids.empty() && end) ids.push_back(*end);
  return ids;
}

Generation TextGenerator::complete(const std::string& prompt,
                                   const GenerateOptions& options) const {
  return generate({encode_prompt(prompt)}, options)[0];
}

Generation TextGenerator::chat(const std::vector<data::ChatMessage>& messages,
                               const GenerateOptions& options) const {
  return impl_->generate({tokenizer()->apply_chat_template(messages, true)}, options, true)[0];
}

std::vector<Generation> TextGenerator::generate(const std::vector<std::vector<int64_t>>& prompts,
                                                const GenerateOptions& options) const {
  return impl_->generate(prompts, options, false);
}

const Predictor& TextGenerator::predictor() const { return impl_->predictor; }

}  // namespace stretto
