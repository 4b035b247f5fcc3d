#include "bpe/merging.h"

#include <algorithm>
#include <queue>
#include <tuple>

#include "core/check.h"
#include "core/text.h"
#include "text/words.h"

namespace stretto::data {
namespace {

const nlohmann::json& bpe_model_in(const TokenizerFiles& files) {
  const nlohmann::json& model = files.definition.at("model");
  if (const std::string type = model.value("type", "BPE");
      type != "BPE" || !model.contains("merges"))
    files.refuse(tokenizer_definition_name, "the model " + in_quotes(type));
  for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const nlohmann::json value = model.value(key, nlohmann::json());
    if (!value.is_null() && value != 0 && value.dump() != R"("")")
      files.refuse(tokenizer_definition_name, fmt::format("model.{}", key));
  }
  return model;
}

}  // namespace

BpeModel::BpeModel(const TokenizerFiles& files)
    : tokens_(
          vocabulary_in(bpe_model_in(files).at("vocab"), files.folder / tokenizer_definition_name)),
      fuses_unknowns_(bpe_model_in(files).value("fuse_unk", false)),
      has_byte_fallback_(bpe_model_in(files).value("byte_fallback", false)),
      ignores_merges_(bpe_model_in(files).value("ignore_merges", false)) {
  const nlohmann::json& model = bpe_model_in(files);
  for (int64_t id = 0; id < std::ssize(tokens_); ++id) ids_.emplace(tokens_[id], id);
  const auto known = [&](const std::string& token) {
    const auto found = ids_.find(token);
    if (found == ids_.end())
      fail<UsageError>("{}: the token {} is not in the vocabulary",
                       (files.folder / tokenizer_definition_name).string(), in_quotes(token));
    return found->second;
  };
  if (const auto token = model.value("unk_token", nlohmann::json()); !token.is_null())
    unknown_ = known(token);
  for (int64_t rank = 0; const nlohmann::json& merge : model.at("merges")) {
    const nlohmann::json pair =
        merge.is_string() ? nlohmann::json(split(merge.get<std::string>(), ' ')) : merge;
    const auto left = pair.at(0).get<std::string>();
    const auto right = pair.at(1).get<std::string>();
    merges_[pair_of(known(left), known(right))] = {rank++, known(left + right)};
  }
}

std::optional<int64_t> BpeModel::id_of(const std::string& token) const {
  const auto found = ids_.find(token);
  return found != ids_.end() ? std::optional(found->second) : std::nullopt;
}

/// Without an unknown token, a letter that the vocabulary lacks is dropped.
std::vector<int64_t> BpeModel::ids_of_letters(const std::string& word) const {
  std::vector<int64_t> ids;
  bool follows_unknown = false;
  for (auto start = word.begin(); start != word.end();) {
    const auto end = std::find_if(start + 1, word.end(), starts_a_letter);
    const std::string letter(std::exchange(start, end), end);
    std::vector<std::optional<int64_t>> own{id_of(letter)};
    if (!own[0] && has_byte_fallback_) {
      own.clear();
      for (const char byte : letter)
        own.push_back(id_of(fmt::format("<0x{:02X}>", static_cast<uint8_t>(byte))));
    }
    const bool is_unknown = std::ranges::count(own, std::optional<int64_t>()) > 0;
    if (is_unknown) own.assign(fuses_unknowns_ && follows_unknown ? 0 : 1, unknown_);
    for (const std::optional<int64_t>& id : own) {
      if (id) ids.push_back(*id);
    }
    follows_unknown = is_unknown;
  }
  return ids;
}

void BpeModel::encode(const std::string& word, std::vector<int64_t>& ids) const {
  if (const auto whole = ignores_merges_ ? id_of(word) : std::nullopt) return ids.push_back(*whole);
  constexpr int64_t gone = -1;
  std::vector<int64_t> parts = ids_of_letters(word);
  const int64_t count = std::ssize(parts);
  std::vector<int64_t> next(count);
  std::vector<int64_t> previous(count);
  for (int64_t i = 0; i < count; ++i) std::tie(previous[i], next[i]) = std::pair(i - 1, i + 1);
  const auto merge_at = [&](int64_t i) -> const Merge* {
    if (i < 0 || parts[i] == gone || next[i] == count) return nullptr;
    const auto found = merges_.find(pair_of(parts[i], parts[next[i]]));
    return found != merges_.end() ? &found->second : nullptr;
  };
  using Candidate = std::pair<int64_t, int64_t>;  // A rank and a place.
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto offer = [&](int64_t i) {
    if (const Merge* merge = merge_at(i)) candidates.emplace(merge->rank, i);
  };
  for (int64_t i = 0; i < count; ++i) offer(i);
  while (!candidates.empty()) {
    const auto [rank, i] = candidates.top();
    candidates.pop();
    const Merge* merge = merge_at(i);
    if (merge == nullptr || merge->rank != rank) continue;  // Its neighbours have changed.
    parts[i] = merge->id;
    parts[next[i]] = gone;
    next[i] = next[next[i]];
    if (next[i] < count) previous[next[i]] = i;
    offer(previous[i]);
    offer(i);
  }
  for (int64_t i = 0; i < count; i = next[i]) ids.push_back(parts[i]);
}

}  // namespace stretto::data
