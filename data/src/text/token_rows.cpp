#include "text/token_rows.h"

#include <algorithm>
#include <new>

#include "core/check.h"
#include "core/token_batch.h"
#include "text/records.h"

namespace stretto::data {
namespace {

/// The shorter keeps what it can of its half, as in Hugging Face's "longest_first".
void truncate_pair(std::vector<int64_t>& first, std::vector<int64_t>& second, size_t room) {
  const bool first_is_longer = first.size() > second.size();
  std::vector<int64_t>& shorter = first_is_longer ? second : first;
  std::vector<int64_t>& longer = first_is_longer ? first : second;
  shorter.resize(std::min(shorter.size(), room / 2));
  longer.resize(room - shorter.size());
}

/// 1, or 0 for a special token that the tokenizer lacks.
int64_t width_of(int64_t id) { return id == SpecialTokens::none ? 0 : 1; }

void append_special(std::vector<int32_t>& ids, int64_t id) {
  if (id != SpecialTokens::none) ids.push_back(static_cast<int32_t>(id));
}

bool is_power_of_ten(int64_t count) {
  while (count % 10 == 0) count /= 10;
  return count == 1;
}

}  // namespace

TokenRows::TokenRows(DatasetPtr texts, TokenizerPtr tokenizer, int64_t length,
                     std::optional<bool> concatenate, bool is_quiet)
    : texts_(std::move(texts)),
      tokenizer_(std::move(tokenizer)),
      length_(length),
      is_streamed_(dynamic_cast<const StreamingDataset*>(texts_.get()) != nullptr) {
  require<UsageError>(texts_ != nullptr, "the dataset of texts is null");
  require<UsageError>(tokenizer_ != nullptr, "the tokenizer is null");
  special_ = tokenizer_->special();
  require<UsageError>(!is_streamed_ || !concatenate.value_or(false),
                      "streamed texts cannot be concatenated; store them in pieces of about "
                      "max_seq_len tokens");
  if (!is_streamed_) make_rows(concatenate, is_quiet);
}

std::vector<int64_t> TokenRows::encode(const std::string& text, int64_t index) const try {
  return tokenizer_->encode(text);
} catch (const Error& error) {
  fail("{}: {}", texts_->name_of(index), error.what());
}

TokenRow TokenRows::row_of(const Text& text, int64_t index) const {
  std::vector<int64_t> first = encode(text.text, index);
  std::vector<int64_t> second = encode(text.pair, index);
  const size_t room = length_ - width_of(special_.cls) -
                      width_of(special_.sep) * (text.pair.empty()      ? 1
                                                : special_.repeats_sep ? 3
                                                                       : 2);
  TokenRow row{.label = text.label, .is_truncated = first.size() + second.size() > room};
  if (row.is_truncated) truncate_pair(first, second, room);
  append_special(row.ids, special_.cls);
  row.ids.insert(row.ids.end(), first.begin(), first.end());
  append_special(row.ids, special_.sep);
  if (text.pair.empty()) return row;
  if (special_.repeats_sep) append_special(row.ids, special_.sep);
  if (tokenizer_->marks_pairs()) row.pair_start = row.ids.size();
  row.ids.insert(row.ids.end(), second.begin(), second.end());
  append_special(row.ids, special_.sep);
  return row;
}

void TokenRows::make_rows(std::optional<bool> concatenate, bool is_quiet) try {
  require<UsageError>(texts_->size() <= INT32_MAX, "there are too many texts to hold; stream them");
  const int64_t sep = special_.sep;
  std::vector<int32_t> open;
  uint32_t opening_text = 0;
  const auto close = [&] {
    if (open.empty()) return;
    if (open.back() != sep) append_special(open, sep);
    rows_.push_back({opening_text, static_cast<int32_t>(joined_.size())});
    joined_.push_back(open);
    open.clear();
  };
  const auto append = [&](int64_t id, uint32_t index) {
    if (open.empty()) {
      append_special(open, special_.cls);
      opening_text = index;
    }
    open.push_back(static_cast<int32_t>(id));
    if (std::ssize(open) == length_ - width_of(sep)) close();
  };
  int64_t truncated = 0;
  int64_t first_truncated = 0;
  for (uint32_t index = 0; index < texts_->size(); ++index) {
    const Text text = text_at(*texts_, index);
    if (!concatenate.value_or(text.is_running)) {
      rows_.push_back({index, -1});
      if (!is_quiet && row_of(text, index).is_truncated && truncated++ == 0)
        first_truncated = index;
      continue;
    }
    for (const int64_t id : encode(text.text + ' ' + text.pair, index)) append(id, index);
    if (!text.is_running && !open.empty() && sep != SpecialTokens::none) append(sep, index);
  }
  close();

  if (truncated == 0) return;
  warn("{} of {} texts have more than max_seq_len = {} tokens, and are truncated; the first is {}",
       truncated, texts_->size(), length_, texts_->name_of(first_truncated));
} catch (const std::bad_alloc&) {
  joined_ = {};
  fail<OutOfMemory>(
      "out of memory while tokenizing the texts from {} on; stream them as MDS shards",
      texts_->name_of(0));
}

TokenRow TokenRows::row(int64_t index) const {
  require(index >= 0 && index < size(), "dataset: there is no sample {} among {}", index, size());
  if (!is_streamed_) {
    const auto [text, joined] = rows_[index];
    return joined < 0 ? row_of(text_at(*texts_, text), text) : TokenRow{.ids = joined_[joined]};
  }
  TokenRow row = row_of(text_at(*texts_, index), index);
  const int64_t read = ++streamed_;
  if (const int64_t count = row.is_truncated ? ++truncated_ : 0;
      count > 0 && is_power_of_ten(count)) {
    warn("{} of the {} texts read so far have more than max_seq_len = {} tokens, and are truncated",
         count, read, length_);
  }
  return row;
}

Sample TokenRows::sample_of(const TokenRow& row) const {
  std::vector<int64_t> ids(length_, special_.pad);
  std::vector<int64_t> mask(length_);
  std::vector<int64_t> types(length_);
  for (size_t i = 0; i < row.ids.size(); ++i) {
    ids[i] = row.ids[i];
    mask[i] = 1;
    types[i] = i >= row.pair_start ? 1 : 0;
  }
  return {.input = tensor(ids),
          .extras = {{attention_mask_key, tensor(mask)}, {token_type_ids_key, tensor(types)}}};
}

}  // namespace stretto::data
