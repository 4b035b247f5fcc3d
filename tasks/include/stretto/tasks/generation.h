#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stretto/nn/decoders.h"
#include "stretto/tasks/predictor.h"

#pragma GCC visibility push(default)

namespace stretto {

/// How the next token is chosen. The steps come in the order of the fields. What is left open is as
/// the model's generation_config.json says, which by default is to take the likeliest token.
struct SamplingOptions {
  /// Lowers the logits of the tokens so far, those of the prompt too.
  std::optional<double> repetition_penalty{};
  /// Divides the logits. With 0 the likeliest token is taken. If only one of the next three is
  /// given, it is 1.
  std::optional<double> temperature{};
  std::optional<int64_t> top_k{};  ///< Keeps so many tokens; by default 50, and with 0 all.
  std::optional<double> top_p{};   ///< Keeps the fewest whose probabilities add up to this.
  std::optional<double> min_p{};   ///< Keeps those with this share of the highest probability.

  std::vector<Option> describe();
};

struct GenerateOptions {
  int64_t max_tokens = 512;  ///< New ones.
  SamplingOptions sampling{};
  /// By default the numbers come from the calling thread's generator. A prompt's draws depend on
  /// its place in a batch, but not on the other prompts.
  std::optional<uint64_t> seed{};
  /// Gets each piece of text as it comes, in whole letters, with the number of its prompt. It
  /// returns whether that text is to go on.
  std::function<bool(int64_t prompt, std::string_view text)> on_text{};
};

struct Generation {
  std::string text{};             ///< Without the prompt, and without special tokens.
  std::vector<int64_t> tokens{};  ///< The new ones, with the one that ended them.
  /// Whether the model ended it, and not `max_tokens`, its context or `on_text`.
  bool is_complete = false;
};

/// A language model with its tokenizer. Any number of threads may use one at once.
///
///     const TextGenerator model({.load_path = "HuggingFaceTB/SmolLM2-135M-Instruct"});
///     std::cout << model.chat({{"user", "Where is Lisbon?"}}).text;
class TextGenerator {
 public:
  /// The model must be an nn::Decoder. `tokenizer` is by default that of the folder.
  explicit TextGenerator(const PredictorOptions& options, data::TokenizerPtr tokenizer = {});

  /// Continues a text.
  Generation complete(const std::string& prompt, const GenerateOptions& options = {}) const;
  /// The assistant's next message.
  Generation chat(const std::vector<data::ChatMessage>& messages,
                  const GenerateOptions& options = {}) const;
  /// Continues prompts of token ids, of any lengths, as one batch.
  std::vector<Generation> generate(const std::vector<std::vector<int64_t>>& prompts,
                                   const GenerateOptions& options = {}) const;

  /// The ids that `complete` continues: those of the text, after any token that starts each text.
  std::vector<int64_t> encode_prompt(const std::string& text) const;
  const data::TokenizerPtr& tokenizer() const;
  /// For the logits of the same model.
  const Predictor& predictor() const;

 private:
  struct [[gnu::visibility("hidden")]] Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace stretto

#pragma GCC visibility pop
