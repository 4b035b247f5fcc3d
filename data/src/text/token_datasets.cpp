#include <cmath>
#include <map>
#include <set>

#include "class_labels.h"
#include "core/check.h"
#include "core/memory/views.h"
#include "core/text.h"
#include "core/token_batch.h"
#include "stretto/data/loader.h"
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
        classes_(options.class_names.empty() ? texts->class_names() : options.class_names) {
    for (const std::string& name : classes_) {
      require<UsageError>(labels_.emplace(name, labels_.size()).second, "class_names has {} twice",
                          in_quotes(name));
    }
    for (const std::string& name : classes_)
      labels_.emplace(canonical_label(name), labels_.at(name));
    std::set<std::string> places;
    for (int64_t index = 0; !is_streamed() && index < TokenRows::size(); ++index) {
      const std::string label = text_at(source(), index).label;
      const int64_t place = label_of(label, index);
      if (!classes_.empty() && !labels_.contains(label) &&
          !labels_.contains(canonical_label(label)))
        places.insert(label + " = " + classes_[place]);
    }
    if (!places.empty())
      inform("the labels are taken as places among the classes: {}",
             on_one_line(first_few({places.begin(), places.end()})));
  }

  Sample get(int64_t index, SampleRandom& /*random*/) const override {
    const TokenRow tokens = row(index);
    Sample sample = sample_of(tokens);
    sample.target = tensor<int64_t>({label_of(tokens.label, index)}, {});
    return sample;
  }

  std::optional<int64_t> num_classes() const override {
    return classes_.empty() ? std::nullopt : std::optional(std::ssize(classes_));
  }
  std::vector<std::string> class_names() const override { return classes_; }
  std::vector<int64_t> known_labels() const override {
    std::vector<int64_t> labels(is_streamed() ? 0 : size());
    for (int64_t index = 0; index < std::ssize(labels); ++index)
      labels[index] = label_of(text_at(source(), index).label, index);
    return labels;
  }

 private:
  /// A number that is no class's name is a place among them.
  int64_t label_of(const std::string& label, int64_t index) const {
    if (const auto found = labels_.find(label); found != labels_.end()) return found->second;
    if (const auto found = labels_.find(canonical_label(label)); found != labels_.end())
      return found->second;
    const double number = parse_number(label).value_or(-1);
    const bool names_are_numbers = !classes_.empty() && parse_number(classes_[0]).has_value();
    const double limit = classes_.empty() ? 1e9 : static_cast<double>(classes_.size());
    if (!names_are_numbers && number >= 0 && number < limit && number == std::floor(number))
      return static_cast<int64_t>(number);
    const std::string name = TokenRows::name_of(index);
    require<UsageError>(!label.empty(), "{} has no label", name);
    require<UsageError>(!classes_.empty(),
                        "{}: the label {} is not 0, 1, 2 or so; give class_names", name,
                        in_quotes(label));
    fail<UsageError>("{}: the label {} is not among the classes: {}", name, in_quotes(label),
                     on_one_line(first_few(classes_)));
  }

  std::vector<std::string> classes_;
  std::map<std::string, int64_t> labels_;
};

class UnlabelledText : public TokenRows {
 public:
  UnlabelledText(const DatasetPtr& texts, const TokenizerPtr& tokenizer, int64_t length)
      : TokenRows(texts, tokenizer, length, false) {}

  Sample get(int64_t index, SampleRandom& /*random*/) const override {
    return sample_of(row(index));
  }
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
  return std::make_shared<LabelledText>(texts, tokenizer, checked("labelled_text", options));
}

DatasetPtr unlabelled_text(const DatasetPtr& texts, const TokenizerPtr& tokenizer,
                           int64_t max_seq_len) {
  check_options("unlabelled_text", {length_option(max_seq_len)});
  return std::make_shared<UnlabelledText>(texts, tokenizer, max_seq_len);
}

Batch Tokenizer::operator()(const std::vector<std::string>& texts,
                            std::optional<int64_t> max_length) const {
  require(!texts.empty(), "tokenizer: there are no texts");
  constexpr int64_t usual_length = 512;
  std::vector<Text> all(texts.size());
  for (size_t i = 0; i < all.size(); ++i) all[i].text = texts[i];
  const TokenizerPtr unowned(TokenizerPtr(), this);
  const Batch batch =
      loader(unlabelled_text(data::texts(std::move(all)), unowned,
                             max_length.value_or(model_max_length().value_or(usual_length))),
             {.batch_size = std::ssize(texts), .num_workers = 0})
          ->batch(0, 0);
  const std::vector<int64_t> mask = batch.extras.at("attention_mask").to_vector<int64_t>();
  int64_t longest = 0;
  for (int64_t i = 0; i < std::ssize(mask); ++i)
    longest = std::max(longest, mask[i] * (i % batch.inputs.size(1) + 1));
  return batch.map([&](const Tensor& rows) { return views::narrow(rows, 1, 0, longest); });
}

}  // namespace stretto::data
