#include <cmath>
#include <map>

#include "class_labels.h"
#include "core/check.h"
#include "core/memory/views.h"
#include "core/text.h"
#include "core/token_batch.h"
#include "data/dataset_view.h"
#include "data/text/word_spans.h"
#include "io/digests.h"
#include "stretto/data/loader.h"
#include "text/label_kinds.h"
#include "text/records.h"
#include "text/token_rows.h"

// Rows of tokens, with the targets that a model is to learn from them.
namespace stretto::data {
namespace {

Option length_option(int64_t& length) {
  return {
      "max_seq_len",
      length,
      "Tokens in a row, with [CLS] and [SEP]",
      {.range = Range::between(4, 1 << 17), .aliases = {"max_seq_length", "max_sequence_length"}}};
}

class MaskedText : public TokenRows {
 public:
  MaskedText(const DatasetPtr& texts, const TokenizerPtr& tokenizer,
             const MaskedTextOptions& options)
      : TokenRows(texts, tokenizer, options.max_seq_len, options.concatenate),
        probability_(options.mlm_probability) {
    require<UsageError>(special().mask != SpecialTokens::none,
                        "masked_text: the tokenizer has no mask token");
  }

  Sample get(int64_t index, SampleRandom& random) const override {
    TokenRow tokens = row(index);
    std::vector<int64_t> labels(length(), unscored_label);
    for (const size_t place : choose(tokens, random)) {
      int32_t& id = tokens.ids[place];
      labels[place] = id;
      if (const double kind = random.uniform(); kind < 0.9) {
        id = static_cast<int32_t>(kind < 0.8 ? special().mask : random.below(tokenizer().size()));
      }
    }
    Sample sample = sample_of(tokens);
    sample.target = tensor(labels);
    return sample;
  }

 private:
  std::vector<size_t> choose(const TokenRow& tokens, SampleRandom& random) const {
    std::vector<size_t> words;
    std::vector<size_t> chosen;
    for (size_t place = 0; place < tokens.ids.size(); ++place) {
      if (special().contains(tokens.ids[place])) continue;
      words.push_back(place);
      if (random.uniform() < probability_) chosen.push_back(place);
    }
    if (chosen.empty() && !words.empty()) chosen.push_back(words[random.below(std::ssize(words))]);
    return chosen;
  }

  double probability_;
};

class LabelledText : public TokenRows {
 public:
  LabelledText(const DatasetPtr& texts, const TokenizerPtr& tokenizer,
               const LabelledTextOptions& options)
      : TokenRows(texts, tokenizer, options.max_seq_len, false),
        targets_(texts, options.label_kind, options.class_names) {
    if (!is_streamed()) targets_.check_all();
  }

  Sample get(int64_t index, SampleRandom& /*random*/) const override {
    const TokenRow tokens = row(index);
    Sample sample = sample_of(tokens);
    sample.target = targets_.target_of(tokens.label, index);
    return sample;
  }

  std::optional<int64_t> num_classes() const override { return targets_.class_count(); }
  std::vector<std::string> class_names() const override { return targets_.classes(); }
  std::vector<int64_t> known_labels() const override {
    return is_streamed() ? std::vector<int64_t>() : targets_.all_labels();
  }

 private:
  TargetMaker targets_;
};

/// Another dataset's texts, each changed as it is read.
class ChangedTexts : public DatasetView {
 public:
  using Change = void (*)(Text&);
  ChangedTexts(DatasetPtr texts, Change change) : DatasetView(std::move(texts)), change_(change) {}

  Sample get(int64_t index, SampleRandom& /*random*/) const override {
    Text text = text_at(source(), index);
    change_(text);
    return {.custom = std::move(text)};
  }

 private:
  DatasetPtr over(const DatasetPtr& other) const override {
    return std::make_shared<ChangedTexts>(other, change_);
  }

  Change change_;
};

/// Its words are joined by spaces, and so tokenized as a text to predict for will be.
class TaggedText : public LabelledText {
 public:
  TaggedText(const DatasetPtr& texts, const TokenizerPtr& tokenizer,
             const LabelledTextOptions& options)
      : LabelledText(std::make_shared<ChangedTexts>(
                         texts, [](Text& text) { text.text = join(list_items(text.text), " "); }),
                     tokenizer, options),
        words_(texts) {
    for (int64_t index = 0; index < texts->size(); ++index) {
      const Text text = text_at(*texts, index);
      const size_t words = list_items(text.text).size();
      const size_t tags = list_items(text.label).size();
      require<UsageError>(words == tags, "{}: there are {} words, but {} tags",
                          texts->name_of(index), words, tags);
    }
  }

  Sample get(int64_t index, SampleRandom& random) const override {
    Sample sample = LabelledText::get(index, random);
    const std::vector<int64_t> tags = sample.target.to_vector<int64_t>();
    const std::vector<std::string> words = list_items(text_at(*words_, index).text);
    const std::vector<WordSpan> spans = word_spans(tokenizer(), join(words, " "), false);
    const int64_t room = length() - (special().sep == SpecialTokens::none ? 0 : 1);
    std::vector<int64_t> labels(length(), unscored_label);
    auto span = spans.begin();
    for (size_t i = 0, begin = 0; i < words.size(); begin += words[i++].size() + 1) {
      while (span != spans.end() && span->begin < begin) ++span;
      if (span != spans.end() && span->begin < begin + words[i].size() && span->first_token < room)
        labels[span->first_token] = tags[i];
    }
    sample.target = tensor(labels);
    return sample;
  }

 private:
  DatasetPtr words_;
};

class UnlabelledText : public TokenRows {
 public:
  UnlabelledText(const DatasetPtr& texts, const TokenizerPtr& tokenizer, int64_t length,
                 bool is_quiet)
      : TokenRows(texts, tokenizer, length, false, is_quiet), marks_truncated_(is_quiet) {}

  Sample get(int64_t index, SampleRandom& /*random*/) const override {
    const TokenRow tokens = row(index);
    Sample sample = sample_of(tokens);
    if (tokens.is_truncated && marks_truncated_) sample.custom = Truncated();
    return sample;
  }

 private:
  bool marks_truncated_;
};

class TextPairs : public Dataset {
 public:
  TextPairs(const DatasetPtr& texts, const TokenizerPtr& tokenizer, int64_t length)
      : texts_(texts),
        firsts_(unlabelled_text(
            std::make_shared<ChangedTexts>(texts, [](Text& text) { text.pair.clear(); }), tokenizer,
            length)),
        seconds_(unlabelled_text(
            std::make_shared<ChangedTexts>(
                texts, [](Text& text) { text.text = std::exchange(text.pair, {}); }),
            tokenizer, length)) {}

  int64_t size() const override { return texts_->size(); }
  std::string name_of(int64_t index) const override { return texts_->name_of(index); }
  std::string input_of(int64_t index) const override {
    return firsts_->input_of(index) + " [SEP] " + seconds_->input_of(index);
  }

  Sample get(int64_t index, SampleRandom& random) const override {
    const Sample first = firsts_->get(index, random);
    const Sample second = seconds_->get(index, random);
    const std::string digest = hex_digest("xxh64", seconds_->input_of(index)).substr(0, 13);
    return {first.input,
            tensor<int64_t>({std::stoll(digest, nullptr, 16)}, {}),
            {{attention_mask_key, first.extras.at(attention_mask_key)},
             {pair_ids_key, second.input},
             {pair_mask_key, second.extras.at(attention_mask_key)}}};
  }

 private:
  DatasetPtr texts_;
  DatasetPtr firsts_;
  DatasetPtr seconds_;
};

}  // namespace

std::vector<Option> MaskedTextOptions::describe() {
  return {length_option(max_seq_len),
          {"mlm_probability",
           mlm_probability,
           "The share of the tokens to predict",
           {.range = Range::between(0, 1)}},
          {"concatenate", concatenate,
           "Fill each row with one text after another; by default for plain text only"}};
}

std::vector<Option> LabelledTextOptions::describe() {
  return {length_option(max_seq_len),
          {"class_names", class_names,
           "In the order of their labels; by default those of the training texts, sorted"}};
}

DatasetPtr masked_text(const DatasetPtr& texts, const TokenizerPtr& tokenizer,
                       const MaskedTextOptions& options) {
  return std::make_shared<MaskedText>(texts, tokenizer, checked("masked_text", options));
}

DatasetPtr labelled_text(const DatasetPtr& texts, const TokenizerPtr& tokenizer,
                         const LabelledTextOptions& options) {
  checked("labelled_text", options);
  if (options.label_kind == LabelKind::tags)
    return std::make_shared<TaggedText>(texts, tokenizer, options);
  return std::make_shared<LabelledText>(texts, tokenizer, options);
}

DatasetPtr text_pairs(const DatasetPtr& texts, const TokenizerPtr& tokenizer, int64_t max_seq_len) {
  require<UsageError>(texts != nullptr, "the dataset of texts is null");
  return std::make_shared<TextPairs>(texts, tokenizer, max_seq_len);
}

DatasetPtr unlabelled_text(const DatasetPtr& texts, const TokenizerPtr& tokenizer,
                           int64_t max_seq_len, bool is_quiet) {
  check_options("unlabelled_text", {length_option(max_seq_len)});
  return std::make_shared<UnlabelledText>(texts, tokenizer, max_seq_len, is_quiet);
}

Batch Tokenizer::operator()(const std::vector<std::string>& texts,
                            std::optional<int64_t> max_length) const {
  require(!texts.empty(), "tokenizer: there are no texts");
  constexpr int64_t usual_length = 512;
  std::vector<Text> all(texts.size());
  for (size_t i = 0; i < all.size(); ++i) all[i].text = texts[i];
  const TokenizerPtr unowned(TokenizerPtr(), this);
  return cut_to_longest(
      loader(unlabelled_text(data::texts(std::move(all)), unowned,
                             max_length.value_or(model_max_length().value_or(usual_length))),
             {.batch_size = std::ssize(texts), .num_workers = 0})
          ->batch(0, 0));
}

}  // namespace stretto::data
