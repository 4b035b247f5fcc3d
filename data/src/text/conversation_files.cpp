#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "held_out.h"
#include "io/digests.h"
#include "stretto/data/conversations.h"
#include "text/records.h"
#include "text/split_files.h"

namespace stretto::data {
namespace {

using Record = nlohmann::json;
using ChatMessages = std::vector<ChatMessage>;

/// Keys are matched whatever their case. Exports write null for one that a row lacks.
const Record* field_of(const Record& object, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    for (auto entry = object.begin(); entry != object.end(); ++entry) {
      if (!entry->is_null() && lowercase(entry.key()) == name) return &*entry;
    }
  }
  return nullptr;
}

void refuse_fields(const Record& object, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    const Record* value = field_of(object, {name});
    require<UsageError>(value == nullptr || value->empty() || *value == Record(std::string()),
                        "{} is not supported; write it into the content of the messages",
                        in_quotes(name));
  }
}

std::string content_of(const Record& content) {
  if (content.is_string()) return content.get<std::string>();
  if (content.is_number()) return content.dump();
  require<UsageError>(content.is_array(), "a message's content must be text, not {}",
                      content.type_name());
  std::string text;
  for (const Record& part : content) {
    require<UsageError>(part.is_object() && part.value("text", Record()).is_string(),
                        "a message has a part that is not text");
    text += part.at("text").get<std::string>();
  }
  return text;
}

std::string role_of(const Record& role) {
  static const std::map<std::string, std::string> roles{
      {"system", "system"},       {"developer", "developer"},
      {"user", "user"},           {"human", "user"},
      {"assistant", "assistant"}, {"gpt", "assistant"},
      {"model", "assistant"},     {"tool", "tool"}};
  const std::string given = role.is_string() ? role.get<std::string>() : role.dump();
  const auto found = roles.find(lowercase(trimmed(given)));
  require<UsageError>(found != roles.end(),
                      "the role {} is none of system, user, assistant and tool", in_quotes(given));
  return found->second;
}

bool is_yes(const Record& flag) { return flag == 1 || flag == true; }
bool is_no(const Record& flag) { return flag == 0 || flag == false; }

/// `value` is a list of messages, or the text of one with that `role`.
void append_messages(const Record& value, const char* role, ChatMessages& messages,
                     std::vector<int64_t>& unscored) {
  if (!value.is_array()) return messages.push_back({role, content_of(value)});
  for (const Record& message : value) {
    require<UsageError>(message.is_object(),
                        "a message must be an object, with a role and a content");
    refuse_fields(message, {"tool_calls", "function_call", "reasoning_content"});
    const Record* own_role = field_of(message, {"role", "from"});
    const Record* content = field_of(message, {"content", "value"});
    require<UsageError>(own_role != nullptr && content != nullptr, "message {} has no {}",
                        messages.size() + 1, own_role == nullptr ? "role" : "content");
    if (const Record* weight = field_of(message, {"weight"});
        weight != nullptr && !is_yes(*weight)) {
      require<UsageError>(is_no(*weight), "a message's weight must be 0 or 1, not {}",
                          on_one_line(weight->dump()));
      unscored.push_back(std::ssize(messages));
    }
    messages.push_back({role_of(*own_role), content_of(*content)});
  }
}

void leave_unscored(Conversation& conversation, int64_t first_messages) {
  for (int64_t i = 0; i < first_messages; ++i) conversation.unscored.push_back(i);
}

/// Only what follows the messages that both have in common is compared.
void complete_pair(const Record& chosen, const Record& rejected, Conversation& pair) {
  const auto is_same = [](const ChatMessage& a, const ChatMessage& b) {
    return a.role == b.role && a.content == b.content;
  };
  // Some files have a prompt, and repeat it in both lists.
  const auto repeats_it = [](const Record& list) {
    return list.is_array() && list.size() > 1 && list[0].is_object() &&
           list[0].value("role", Record()) != "assistant";
  };
  if (repeats_it(chosen) && repeats_it(rejected)) {
    const bool has_system = chosen[0].value("role", Record()) == "system";
    std::erase_if(pair.messages, [&](const ChatMessage& message) {
      return has_system || message.role != "system";
    });
    pair.unscored.clear();
  }
  pair.is_plain = pair.is_plain && !chosen.is_array() && !rejected.is_array();
  pair.rejected = pair.messages;
  std::vector<int64_t> ignored;
  append_messages(chosen, "assistant", pair.messages, ignored);
  append_messages(rejected, "assistant", pair.rejected, ignored);
  require<UsageError>(std::ranges::count(pair.messages, "user", &ChatMessage::role) > 0,
                      "a preference pair needs a 'prompt', or a user's message in both lists");
  leave_unscored(pair, std::ranges::mismatch(pair.messages, pair.rejected, is_same).in1 -
                           pair.messages.begin());
}

Conversation conversation_of(const Record& object) {
  refuse_fields(object, {"tools", "functions", "history"});
  const Record* messages = field_of(object, {"messages", "conversations", "conversation"});
  const Record* prompt = field_of(object, {"prompt", "instruction", "question", "input"});
  const Record* completion = field_of(object, {"completion", "response", "output", "answer"});
  const Record* chosen = field_of(object, {"chosen"});
  const Record* rejected = field_of(object, {"rejected"});
  const Record* text = field_of(object, {"text"});
  require<UsageError>((chosen == nullptr) == (rejected == nullptr),
                      "a preference pair needs both 'chosen' and 'rejected'");
  const Record* label = field_of(object, {"label"});
  require<UsageError>(label == nullptr || completion == nullptr || !is_no(*label),
                      "its label marks the answer as bad; leave it out, or give it as 'rejected' "
                      "beside a 'chosen'");
  if (prompt == nullptr && chosen != nullptr) prompt = messages;

  Conversation result;
  if (const Record* system = field_of(object, {"system"});
      system != nullptr && !content_of(*system).empty())
    result.messages.push_back({"system", content_of(*system)});
  if (messages != nullptr && chosen == nullptr) {
    require<UsageError>(messages->is_array(), "'messages' must be a list, not {}",
                        messages->type_name());
    append_messages(*messages, "", result.messages, result.unscored);
    return result;
  }
  if (prompt != nullptr && (completion != nullptr || chosen != nullptr)) {
    result.is_plain = !prompt->is_array();
    append_messages(*prompt, "user", result.messages, result.unscored);
    if (const Record* input = field_of(object, {"input", "context"});
        input != nullptr && input != prompt && result.is_plain && !content_of(*input).empty())
      result.messages.back().content.append("\n\n").append(content_of(*input));
    leave_unscored(result, std::ssize(result.messages));
    if (chosen == nullptr) {
      result.is_plain = result.is_plain && !completion->is_array();
      append_messages(*completion, "assistant", result.messages, result.unscored);
      return result;
    }
  }
  if (chosen != nullptr) {
    complete_pair(*chosen, *rejected, result);
    return result;
  }
  if (text != nullptr) return {.text = content_of(*text)};
  std::vector<std::string> keys;
  for (const auto& [key, value] : object.items())
    keys.push_back(in_quotes(key) + (value.is_null() ? " (null)" : ""));
  fail<UsageError>(
      "an example needs 'messages', or 'prompt' and 'completion', or 'chosen' and 'rejected', or "
      "'text'; this one has {}",
      keys.empty() ? "no keys" : on_one_line(first_few(keys)));
}

/// A row's label is its system message, if there is such a column.
void for_each_prompt_in_table(const std::filesystem::path& file, const TextEncoding& encoding,
                              const TextColumns& given, char delimiter,
                              const RecordSource::Visit& visit) {
  TextColumns columns{given.text_column.empty() ? "prompt" : given.text_column,
                      given.pair_column.empty() ? "completion" : given.pair_column, "system"};
  columns.has_labels =
      lowercase(table_records(file, encoding, columns, delimiter).columns).find("'system'") !=
      std::string::npos;
  const RecordSource table = table_records(file, encoding, columns, delimiter);
  if (const size_t unused = table.columns.find("unused"); unused != std::string::npos)
    inform("{}: {}", file.string(), table.columns.substr(unused));
  table.read(visit);
}

void read_conversation_file(const std::filesystem::path& file, const TextFileOptions& options,
                            std::vector<Conversation>& all) {
  check_text_size(file);
  const TextEncoding encoding{options.encoding, "train_dataset.conversations.encoding"};
  const TextFormat format =
      options.format == TextFormat::automatic ? format_by_name(file) : options.format;
  const auto origin = [&](int64_t line) { return fmt::format("{}:{}", file.string(), line); };
  if (format == TextFormat::csv || format == TextFormat::tsv) {
    for_each_prompt_in_table(file, encoding, options.columns,
                             format == TextFormat::csv ? ',' : '\t',
                             [&](const Text& row, int64_t line) {
                               if (row.text.empty() && row.pair.empty()) return;
                               Conversation& one = all.emplace_back(Conversation{
                                   .messages = {{"user", row.text}, {"assistant", row.pair}},
                                   .is_plain = true,
                                   .origin = origin(line)});
                               if (!row.label.empty())
                                 one.messages.insert(one.messages.begin(), {"system", row.label});
                             });
    return;
  }
  for_each_object(file, encoding, [&](const Record& object, int64_t line) {
    try {
      all.push_back(conversation_of(object));
    } catch (const UsageError& error) {
      fail<UsageError>("{}: {}", origin(line), error.what());
    }
    all.back().origin = origin(line);
    return true;
  });
}

/// Of what is asked, so that all the answers to one question fall on one side.
uint64_t question_digest(const Conversation& conversation) {
  std::string asked = conversation.text;
  for (const auto& [role, content] : conversation.messages) {
    if (role != "assistant") asked.append(content).push_back('\n');
  }
  return std::stoull(hex_digest("xxh64", asked), nullptr, 16);
}

}  // namespace

std::vector<Conversation> read_conversations(const std::filesystem::path& path, Split split,
                                             const TextFileOptions& options) {
  checked("conversations", options);
  const SplitFiles found = files_of_split(expand_home(path), split, options);
  std::vector<Conversation> all;
  for (const TextFile& file : found.files) {
    const bool is_beside_them = found.files.size() > 1 && options.format == TextFormat::automatic &&
                                format_by_name(file.path) == TextFormat::plain;
    if (is_beside_them && !starts_as_json(file.path, options)) {
      warn("{} holds no JSON and is no table, so it is passed over",
           on_one_line(file.path.string()));
    } else {
      read_conversation_file(file.path, options, all);
    }
  }
  require<UsageError>(!all.empty(), "there are no conversations in {}", path.string());
  if (!found.is_shared || options.val_fraction == 0) return all;

  std::vector<uint64_t> digests(all.size());
  std::ranges::transform(all, digests.begin(), question_digest);
  const std::vector<bool> is_held = held_out(digests, options.val_fraction);
  std::vector<Conversation> chosen;
  for (size_t i = 0; i < all.size(); ++i) {
    if (is_held[i] == (split == Split::test)) chosen.push_back(std::move(all[i]));
  }
  require<UsageError>(
      !chosen.empty(),
      "{} has too few questions to hold some out; set train_dataset.conversations.val_fraction=0",
      path.string());
  return chosen;
}

}  // namespace stretto::data
