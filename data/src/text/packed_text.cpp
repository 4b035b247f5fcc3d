#include <algorithm>
#include <deque>

#include "core/check.h"
#include "core/files.h"
#include "core/memory/views.h"
#include "core/text.h"
#include "core/token_batch.h"
#include "data/text/packing.h"
#include "held_out.h"
#include "io/digests.h"
#include "stretto/runtime/factories.h"
#include "text/records.h"
#include "text/split_files.h"

// What a language model is pre-trained on.
namespace stretto::data {
namespace {

/// Pieces of about `bytes` that end with a line. All but the last are running.
void add_passages(std::string_view text, size_t bytes, std::vector<Text>& passages) {
  while (!text.empty()) {
    // Blank lines stay with the passage before them.
    const size_t end =
        std::min(text.find_first_not_of(" \t\n", text.find('\n', bytes)), text.size());
    const size_t cut = end < text.size() ? text.rfind('\n', end) + 1 : end;
    passages.push_back({.text = std::string(text.substr(0, cut)), .is_running = cut < text.size()});
    text.remove_prefix(cut);
  }
}

bool are_all_plain(const SplitFiles& found, const TextFileOptions& options) {
  return std::ranges::all_of(found.files, [&](const TextFile& file) {
    return (options.format == TextFormat::automatic ? format_by_name(file.path) : options.format) ==
           TextFormat::plain;
  });
}

Sample with_next_tokens(const Tensor& ids) {
  const int64_t length = ids.numel() - 1;
  return {views::narrow(ids, 0, 0, length), views::narrow(ids, 0, 1, length)};
}

class PackedText : public Dataset {
 public:
  PackedText(const Dataset& texts, const Tokenizer& tokenizer, int64_t length) {
    for_each_packed_text(texts, tokenizer, [&](std::span<const int64_t> ids) {
      ids_.insert(ids_.end(), ids.begin(), ids.end());
    });
    require<UsageError>(ids_.size() > 1, "there are no tokens to predict");
    length_ = std::min(length, std::ssize(ids_) - 1);
    inform("{} tokens make {} rows of {}", ids_.size(), PackedText::size(), length_);
  }

  int64_t size() const override { return (std::ssize(ids_) - 1) / length_; }

  Sample get(int64_t index, SampleRandom& /*random*/) const override {
    require(index >= 0 && index < size(), "dataset: there is no sample {} among {}", index, size());
    const auto first = ids_.begin() + index * length_;
    return with_next_tokens(tensor(std::vector<int64_t>(first, first + length_ + 1)));
  }

 private:
  std::deque<int32_t> ids_;  // It grows without a copy.
  int64_t length_ = 0;
};

}  // namespace

void for_each_packed_text(const Dataset& texts, const Tokenizer& tokenizer,
                          const std::function<void(std::span<const int64_t>)>& visit) {
  const int64_t start = tokenizer.special().cls;
  const int64_t end = tokenizer.end_of_text().value_or(tokenizer.special().sep);
  bool goes_on = false;
  for (int64_t index = 0; index < texts.size(); ++index) {
    const Text text = text_at(texts, index);
    std::vector<int64_t> ids;
    try {
      ids = tokenizer.encode(text.pair.empty() ? text.text : text.text + '\n' + text.pair);
    } catch (const Error& error) {
      fail<UsageError>("{}: {}", texts.name_of(index), error.what());
    }
    if (!goes_on && start != SpecialTokens::none) ids.insert(ids.begin(), start);
    goes_on = text.is_running;
    if (!goes_on && end != SpecialTokens::none) ids.push_back(end);
    visit(ids);
  }
}

bool holds_running_text(const std::filesystem::path& path, const TextFileOptions& options) {
  const SplitFiles found = files_of_split(expand_home(path), Split::train, options);
  const auto holds_json = [&](const TextFile& file) {
    return options.format == TextFormat::automatic && starts_as_json(file.path, options);
  };
  return are_all_plain(found, options) && std::ranges::none_of(found.files, holds_json);
}

DatasetPtr documents(const std::filesystem::path& path, Split split,
                     const TextFileOptions& options) {
  const SplitFiles found = files_of_split(expand_home(path), split, checked("documents", options));
  if (!are_all_plain(found, options)) return text_files(path, split, options);

  std::vector<std::string> contents;
  size_t bytes = 0;
  for (const TextFile& file : found.files) {
    try {
      check_text_size(file.path);
      TextReader reader(file.path, {options.encoding, "train_dataset.packed_text.encoding"});
      bytes +=
          contents.emplace_back(std::istreambuf_iterator(&reader), std::istreambuf_iterator<char>())
              .size();
    } catch (const NotText&) {
      if (file.must_be_text) throw;
      warn("{} is not text, and is passed over", on_one_line(file.path.string()));
    }
  }
  std::vector<Text> passages;
  for (std::string& content : contents)
    add_passages(std::exchange(content, {}), std::min<size_t>(bytes / 200, 1 << 14), passages);
  require<UsageError>(!passages.empty(), "there is no text in {}", path.string());
  if (!found.is_shared || options.val_fraction == 0) return texts(std::move(passages));

  std::vector<uint64_t> digests;
  digests.reserve(passages.size());
  for (const Text& passage : passages)
    digests.push_back(std::stoull(hex_digest("xxh64", passage.text), nullptr, 16));
  const std::vector<bool> is_held = held_out(digests, options.val_fraction);
  std::vector<Text> chosen;
  for (size_t i = 0; i < passages.size(); ++i) {
    if (is_held[i] == (split == Split::test)) chosen.push_back(std::move(passages[i]));
  }
  require<UsageError>(!chosen.empty(),
                      "{} has too little text to hold some out; set val_fraction to 0",
                      path.string());
  return texts(std::move(chosen));
}

std::vector<Option> PackedTextOptions::describe() {
  return {{"max_seq_len", max_seq_len, "Tokens in a row", {Range::between(1, 1 << 20)}}};
}

DatasetPtr packed_text(const DatasetPtr& texts, const TokenizerPtr& tokenizer,
                       const PackedTextOptions& options) {
  require<UsageError>(texts != nullptr && tokenizer != nullptr,
                      "packed_text: the texts or the tokenizer are null");
  return std::make_shared<PackedText>(*texts, *tokenizer,
                                      checked("packed_text", options).max_seq_len);
}

DatasetPtr mds_tokens(const StreamingOptions& source, const PackedTextOptions& options) {
  const int64_t length = checked("packed_text", options).max_seq_len;
  return streaming_dataset(source, [length](const MDSSample& record, SampleRandom&) {
    const MDSField& field = record[tokens_column];
    Tensor stored;
    if (field.encoding() == "bytes") {
      require<UsageError>(field.bytes().size() % sizeof(int64_t) == 0,
                          "the bytes of the column 'tokens' are not int64");
      stored = Tensor::on_host({std::ssize(field.bytes()) / size_of(DType::int64)}, DType::int64);
      std::ranges::copy(field.bytes(), static_cast<char*>(stored.mutable_raw_data()));
    } else {
      stored = field.tensor();
    }
    std::vector<int64_t> ids = stored.to_vector<int64_t>();
    require<UsageError>(std::ssize(ids) == length || std::ssize(ids) == length + 1,
                        "a sample has {} tokens; set max_seq_len to the length that the shards "
                        "were made for, not {}",
                        ids.size(), length);
    ids.resize(length + 1,
               unscored_label);  // Where no token follows the last, that one is not scored.
    return with_next_tokens(tensor(ids));
  });
}

}  // namespace stretto::data
