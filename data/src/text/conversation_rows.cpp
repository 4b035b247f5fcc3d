#include <algorithm>
#include <map>
#include <numeric>

#include "core/check.h"
#include "core/token_batch.h"
#include "io/digests.h"
#include "stretto/data/conversations.h"
#include "stretto/runtime/factories.h"
#include "text/token_spans.h"

namespace stretto::data {
namespace {

/// The last token of a text is only a target.
struct ScoredSequence {
  std::vector<int32_t> inputs{};
  std::vector<int32_t> targets{};
  std::string origin{};

  int64_t size() const { return std::ssize(inputs); }
};

/// Conversations that one thing has happened to.
struct Mishaps {
  void add(const std::string& origin) {
    if (count++ == 0) first = origin;
  }
  void report(size_t total, std::string_view what) const {
    if (count > 0) warn("{} of {} conversations {}; the first is {}", count, total, what, first);
  }

  int64_t count = 0;
  std::string first;
};

class ConversationEncoder {
 public:
  ConversationEncoder(const Tokenizer& tokenizer, const ConversationOptions& options)
      : tokenizer_(tokenizer), options_(options) {}

  /// None if there is nothing to score. A long text gives several, and a pair gives two.
  std::vector<ScoredSequence> encode(const Conversation& conversation) try {
    if (conversation.messages.empty()) return pieces_of_text(conversation);
    is_cut_ = false;
    std::vector<ScoredSequence> sequences{sequence_of(conversation, conversation.messages)};
    if (!conversation.rejected.empty())
      sequences.push_back(sequence_of(conversation, conversation.rejected));
    if (is_cut_) cut.add(conversation.origin);
    if (std::ranges::count(sequences, 0, &ScoredSequence::size) > 0) sequences.clear();
    return sequences;
  } catch (const UsageError& error) {
    fail<UsageError>("{}: {}", conversation.origin, error.what());
  }

  std::optional<ConversationRows::Example> example_of(const Conversation& conversation) const {
    std::vector<ChatMessage> messages = conversation.messages;
    if (messages.size() < 2 || messages.back().role != "assistant") return std::nullopt;
    const std::string answer = messages.back().content;
    messages.pop_back();
    std::vector<int64_t> prompt = uses_template(conversation)
                                      ? tokenizer_.apply_chat_template(messages, true)
                                      : with_start(plain_text(messages));
    if (prompt.empty() || std::ssize(prompt) >= options_.max_seq_len) return std::nullopt;
    return ConversationRows::Example{messages.back().content, answer, std::move(prompt)};
  }

  Mishaps cut;

 private:
  bool uses_template(const Conversation& conversation) const {
    return !conversation.is_plain ||
           options_.use_chat_template.value_or(tokenizer_.has_chat_template());
  }

  static std::string plain_text(std::span<const ChatMessage> messages) {
    std::string text;
    for (const auto& [role, content] : messages)
      text.append(content).append(role == "system" ? "\n\n" : "");
    return text;
  }

  std::vector<int64_t> with_start(const std::string& text) const {
    std::vector<int64_t> ids = tokenizer_.encode(text);
    const int64_t start = tokenizer_.special().cls;
    if (start != SpecialTokens::none && (ids.empty() || ids[0] != start))
      ids.insert(ids.begin(), start);
    return ids;
  }

  std::vector<int64_t> with_both_ends(const std::string& text) const {
    std::vector<int64_t> ids = with_start(text);
    const std::optional<int64_t> end = tokenizer_.end_of_text();
    if (end && (ids.empty() || ids.back() != *end)) ids.push_back(*end);
    return ids;
  }

  ChatTokens plain_tokens(const std::vector<ChatMessage>& messages) const {
    ChatTokens tokens{with_both_ends(plain_text(messages))};
    const std::vector<int64_t> prompt =
        with_start(plain_text(std::span(messages).first(messages.size() - 1)));
    tokens.answers = {{std::ssize(messages) - 1, tokens_within(prompt, tokens.ids, tokenizer_),
                       std::ssize(tokens.ids)}};
    return tokens;
  }

  /// It ends with the last token that is scored.
  ScoredSequence sequence_of(const Conversation& conversation,
                             const std::vector<ChatMessage>& messages) {
    require<UsageError>(!uses_template(conversation) || tokenizer_.has_chat_template(),
                        "the model has no chat template for messages; take its instruct version, "
                        "or give each example a prompt and a completion");
    const int64_t most = options_.max_seq_len;
    const ChatTokens tokens = uses_template(conversation) ? tokenizer_.find_answers(messages, most)
                                                          : plain_tokens(messages);
    ScoredSequence sequence{.origin = conversation.origin};
    for (const auto& [message, begin, end] : tokens.answers) {
      const bool is_wanted = std::ranges::count(conversation.unscored, message) == 0 &&
                             !messages[message].content.empty();
      is_cut_ = is_cut_ || (is_wanted && end > most);
      for (int64_t i = std::max<int64_t>(begin, 1); is_wanted && i < std::min(end, most); ++i) {
        sequence.targets.resize(i, unscored_label);
        sequence.targets[i - 1] = static_cast<int32_t>(tokens.ids[i]);
      }
    }
    is_cut_ = is_cut_ || std::ssize(tokens.ids) > most + 1;
    sequence.inputs.assign(tokens.ids.begin(), tokens.ids.begin() + std::ssize(sequence.targets));
    return sequence;
  }

  std::vector<ScoredSequence> pieces_of_text(const Conversation& conversation) const {
    if (conversation.text.empty()) return {};
    const std::vector<int64_t> ids = with_both_ends(conversation.text);
    std::vector<ScoredSequence> pieces;
    for (auto first = ids.begin(); ids.end() - first > 1;) {
      const auto last = first + std::min(ids.end() - first, options_.max_seq_len) - 1;
      pieces.push_back({{first, last}, {first + 1, last + 1}, conversation.origin});
      first = last;
    }
    return pieces;
  }

  const Tokenizer& tokenizer_;
  const ConversationOptions& options_;
  bool is_cut_ = false;
};

using SequenceRows = std::vector<std::vector<ScoredSequence>>;

/// Best fit, in decreasing order. A sequence that is longer than `room` has a row of its own.
SequenceRows packed_best_fit(std::vector<ScoredSequence> sequences, int64_t room) {
  if (room > 0) std::ranges::stable_sort(sequences, std::greater(), &ScoredSequence::size);
  SequenceRows rows;
  std::multimap<int64_t, size_t> by_room;
  for (ScoredSequence& sequence : sequences) {
    auto tightest = by_room.lower_bound(sequence.size());
    if (tightest == by_room.end()) {
      tightest = by_room.emplace(room, rows.size());
      rows.emplace_back();
    }
    const auto [left, row] = *tightest;
    by_room.erase(tightest);
    by_room.emplace(left - sequence.size(), row);
    rows[row].push_back(std::move(sequence));
  }
  return rows;
}

}  // namespace

struct ConversationRows::Impl {
  SequenceRows rows;
  int64_t width = 0;
  bool has_pairs = false;
  std::vector<Example> examples;
};

std::vector<Option> ConversationOptions::describe() {
  return {
      {"max_seq_len",
       max_seq_len,
       "The tokens of a conversation beyond these are cut off",
       {.range = Range::between(2, 1 << 20), .aliases = {"max_length"}}},
      {"packed_tokens",
       packed_tokens,
       "Conversations share a row up to so many tokens; with 0 each has its own",
       {Range::between(0, 1 << 20)}},
      {"use_chat_template", use_chat_template,
       "A prompt and its completion are two messages; by default, if the model has a template"}};
}

ConversationRows::ConversationRows(const std::vector<Conversation>& conversations,
                                   const TokenizerPtr& tokenizer,
                                   const ConversationOptions& options) {
  constexpr size_t most_examples = 16;
  require<UsageError>(tokenizer != nullptr, "the tokenizer is null");
  require<UsageError>(!conversations.empty(), "there are no conversations");
  checked("conversations", options);
  const auto made = std::make_shared<Impl>();
  made->has_pairs = !conversations[0].rejected.empty();
  ConversationEncoder encoder(*tokenizer, options);
  Mishaps unscored;
  std::vector<ScoredSequence> singles;
  for (const Conversation& conversation : conversations) {
    require<UsageError>(conversation.rejected.empty() != made->has_pairs,
                        "{}: preference pairs and other examples cannot be mixed; see {}",
                        conversation.origin, conversations[0].origin);
    std::vector<ScoredSequence> sequences = encoder.encode(conversation);
    if (sequences.empty()) {
      unscored.add(conversation.origin);
      continue;
    }
    if (const auto example =
            made->examples.size() < most_examples ? encoder.example_of(conversation) : std::nullopt)
      made->examples.push_back(*example);
    if (made->has_pairs) {
      made->rows.push_back(std::move(sequences));
    } else {
      std::ranges::move(sequences, std::back_inserter(singles));
    }
  }
  encoder.cut.report(conversations.size(),
                     fmt::format("are cut at max_seq_len = {} tokens", options.max_seq_len));
  unscored.report(conversations.size(), "have no answer to learn, and are left out");
  if (!made->has_pairs) made->rows = packed_best_fit(std::move(singles), options.packed_tokens);
  require<UsageError>(
      !made->rows.empty(),
      "no conversation has an answer of the assistant's within max_seq_len = {} tokens",
      options.max_seq_len);
  for (const std::vector<ScoredSequence>& row : made->rows)
    made->width =
        std::max(made->width, std::transform_reduce(row.begin(), row.end(), int64_t{0}, std::plus(),
                                                    std::mem_fn(&ScoredSequence::size)));
  impl_ = made;
}

int64_t ConversationRows::size() const { return std::ssize(impl_->rows); }
std::string ConversationRows::name_of(int64_t index) const {
  return impl_->rows.at(index)[0].origin;
}
const std::vector<ConversationRows::Example>& ConversationRows::examples() const {
  return impl_->examples;
}

Sample ConversationRows::get(int64_t index, SampleRandom& /*random*/) const {
  require(index >= 0 && index < size(), "dataset: there is no sample {} among {}", index, size());
  std::vector<int64_t> inputs;
  std::vector<int64_t> targets;
  std::vector<int64_t> positions;
  for (const ScoredSequence& sequence : impl_->rows[index]) {
    inputs.insert(inputs.end(), sequence.inputs.begin(), sequence.inputs.end());
    targets.insert(targets.end(), sequence.targets.begin(), sequence.targets.end());
    positions.resize(inputs.size());
    std::iota(positions.end() - sequence.size(), positions.end(), 0);
  }
  const auto padded = [&](std::vector<int64_t> values, int64_t filler = 0) {
    values.resize(impl_->width, filler);
    return tensor(values);
  };
  Sample sample{padded(inputs),
                padded(targets, unscored_label),
                {{attention_mask_key, padded(std::vector<int64_t>(inputs.size(), 1))},
                 {position_ids_key, padded(positions)}}};
  if (impl_->has_pairs)
    sample.extras[is_chosen_key] = padded(std::vector<int64_t>(impl_->rows[index][0].size(), 1));
  return sample;
}

std::vector<int64_t> ConversationRows::known_labels() const {
  std::vector<int64_t> digests;
  digests.reserve(impl_->rows.size());
  for (const std::vector<ScoredSequence>& row : impl_->rows) {
    std::string bytes;
    for (const ScoredSequence& sequence : row)
      bytes.append(reinterpret_cast<const char*>(sequence.targets.data()),
                   std::span(sequence.targets).size_bytes());
    digests.push_back(std::stoll(hex_digest("xxh32", bytes), nullptr, 16));
  }
  return digests;
}

}  // namespace stretto::data
