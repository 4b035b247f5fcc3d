#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stretto/data/text.h"

#pragma GCC visibility push(default)

// What a language model is fine-tuned on.
namespace stretto::data {

struct Conversation {
  /// Those of the assistant are learned.
  std::vector<ChatMessage> messages{};
  std::vector<int64_t> unscored{};  ///< The places of any that are not.
  /// For a preference pair: the same conversation with a worse end.
  std::vector<ChatMessage> rejected{};
  /// It came as a prompt and a completion, which a model without a chat template can take too.
  bool is_plain = false;
  std::string text{};    ///< In place of all those: a text of which every token is learned.
  std::string origin{};  ///< For messages.
};

/// From JSON Lines or a list of objects, each with "messages", or "prompt" and "completion", or
/// "chosen" and "rejected", or "text"; or from a table of prompts and completions. Files and splits
/// are found as by `text_files`. A fault is a UsageError that gives the line.
std::vector<Conversation> read_conversations(const std::filesystem::path& path, Split split,
                                             const TextFileOptions& options = {});

struct ConversationOptions {
  int64_t max_seq_len = 2048;
  int64_t packed_tokens = 512;
  std::optional<bool> use_chat_template{};

  std::vector<Option> describe();
};

/// Rows for an nn::Decoder, with the extras "attention_mask" and "position_ids". Conversations are
/// packed longest first, each into the row that it fills best. A preference pair has a row of its
/// own, with the extra "is_chosen". Warnings count what is cut, and what has nothing to score.
class ConversationRows : public Dataset {
 public:
  /// The last answer of a conversation, and what leads up to it.
  struct Example {
    std::string question;
    std::string answer;
    std::vector<int64_t> prompt;
  };

  ConversationRows(const std::vector<Conversation>& conversations, const TokenizerPtr& tokenizer,
                   const ConversationOptions& options = {});

  int64_t size() const override;
  Sample get(int64_t index, SampleRandom& random) const override;
  std::string name_of(int64_t index) const override;
  /// A digest of each row, so that a run resumes only on the same ones.
  std::vector<int64_t> known_labels() const override;
  /// The first few.
  const std::vector<Example>& examples() const;

 private:
  struct [[gnu::visibility("hidden")]] Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace stretto::data

#pragma GCC visibility pop
