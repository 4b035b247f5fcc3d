#include <algorithm>

#include "builtin.h"
#include "core/check.h"
#include "core/token_batch.h"
#include "data/text/word_spans.h"
#include "kinds/guesses.h"
#include "metrics/parts.h"

namespace stretto::tasks {
namespace {

struct Entity {
  std::string type;
  size_t first;
  size_t last;

  bool operator==(const Entity&) const = default;
};

/// As CoNLL's scorer finds them: an I- that follows none of its type starts one too. A tag without
/// such a prefix is an entity of one word.
std::vector<Entity> entities_among(const std::vector<int64_t>& labels,
                                   const std::vector<std::string>& names) {
  std::vector<Entity> entities;
  bool is_open = false;
  for (size_t i = 0; i < labels.size(); ++i) {
    const std::string& tag = names.at(labels[i]);
    const bool has_prefix = tag.size() > 2 && tag[1] == '-' &&
                            std::string_view("BIESLU").find(tag[0]) != std::string_view::npos;
    const char place = has_prefix ? tag[0] : 'S';
    const std::string type = has_prefix ? tag.substr(2) : tag;
    if (is_open && (place == 'I' || place == 'E' || place == 'L') && entities.back().type == type) {
      entities.back().last = i;
    } else if (tag != "O") {
      entities.push_back({type, i, i});
    }
    is_open = place == 'B' || place == 'I';
  }
  return entities;
}

class EntityF1 : public Metric, public NamesClasses {
 public:
  std::string name() const override { return "EntityF1Score"; }
  Comparison direction() const override { return Comparison::greater; }
  void reset() override { counts_ = {}; }
  std::vector<Tensor> totals() const override { return {counts_}; }

  void update(const Tensor& outputs, const Batch& batch) override {
    require<UsageError>(are_of_scored_tokens(outputs, batch),
                        "EntityF1Score needs a tag for each word");
    const std::vector<std::string> names = readable_names(class_names, outputs.size(1));
    const ScoredTokens scored(batch.targets);
    const std::vector<int64_t> guesses = argmax(outputs, 1).to(Device::cpu()).to_vector<int64_t>();
    const auto row_of = [&](int64_t i) { return scored.places[i] / batch.targets.size(1); };
    std::vector<double> counts(2);
    for (int64_t first = 0, end = 0; first < std::ssize(guesses); first = end) {
      while (end < std::ssize(guesses) && row_of(end) == row_of(first)) ++end;
      const auto wanted =
          entities_among({scored.labels.begin() + first, scored.labels.begin() + end}, names);
      const auto found = entities_among({guesses.begin() + first, guesses.begin() + end}, names);
      for (const Entity& entity : found)
        counts[0] += static_cast<double>(2 * std::ranges::count(wanted, entity));
      counts[1] += static_cast<double>(wanted.size() + found.size());
    }
    const Tensor added = tensor(counts).to(outputs.device()) + Classified(outputs, batch).taint();
    counts_ = counts_.defined() ? counts_ + added : added;
  }

  Tensor compute() const override {
    require(counts_.defined(), "EntityF1Score has seen no batch");
    return counts_.select(0, 0) / maximum(counts_.select(0, 1), 1);
  }

 private:
  Tensor counts_;
};

class Tagging : public Task {
 public:
  bool has_classes() const override { return true; }
  data::LabelKind label_kind() const override { return data::LabelKind::tags; }

  Tensor loss(const Tensor& outputs, const Batch& batch) const override {
    return masked_language_modeling()->loss(outputs, batch);
  }

  std::vector<MetricPtr> metrics() const override {
    return {metrics::entity_f1(), metrics::accuracy(), metrics::cross_entropy()};
  }

  /// A word has the tag of its first token. Places count letters, and not bytes.
  Prediction predict(const Tensor& logits, const PredictionContext& context) const override {
    require<UsageError>(context.tokenizer && logits.dim() == 2,
                        "tagging needs a tokenizer, and logits for each token");
    require_finite(logits, context);
    const std::string& text = context.input;
    std::vector<data::WordSpan> spans = data::word_spans(*context.tokenizer, text, true);
    const int64_t room =
        logits.size(0) - (context.tokenizer->special().sep == data::SpecialTokens::none ? 0 : 1);
    std::erase_if(spans, [&](const data::WordSpan& span) { return span.first_token >= room; });
    const std::vector<std::string> names = readable_names(context.class_names, logits.size(1));
    const std::vector<int64_t> guesses = argmax(logits, 1).to_vector<int64_t>();
    const std::vector<double> shares =
        softmax(logits.to(DType::float64), 1).max(1).to_vector<double>();

    const auto describe = [&](const Entity& part) {
      const auto letters_before = [&](size_t byte) {
        return static_cast<int64_t>(std::ranges::count_if(
            std::string_view(text).substr(0, byte),
            [](char one) { return (static_cast<uint8_t>(one) & 0xC0U) != 0x80U; }));
      };
      double total = 0;
      for (size_t i = part.first; i <= part.last; ++i) total += shares[spans[i].first_token];
      const size_t begin = spans[part.first].begin;
      const size_t end = spans[part.last].end;
      return Prediction()
          .set("text", text.substr(begin, end - begin))
          .set("class", part.type)
          .set("probability",
               rounded_share(total / static_cast<double>(part.last - part.first + 1)))
          .set("start", letters_before(begin))
          .set("end", letters_before(end));
    };
    std::vector<int64_t> labels;
    std::vector<Prediction> words;
    words.reserve(spans.size());
    for (size_t i = 0; i < spans.size(); ++i)
      words.push_back(describe({names[labels.emplace_back(guesses[spans[i].first_token])], i, i}));
    std::vector<Prediction> entities;
    for (const Entity& entity : entities_among(labels, names)) entities.push_back(describe(entity));
    return Prediction().set("entities", entities).set("words", words);
  }

  bool can_judge() const override { return true; }
  std::optional<Outcome> judge(const Tensor& logits, const Tensor& target) const override {
    const Tensor places = tensor(ScoredTokens(target).places);
    if (places.numel() == 0) return std::nullopt;
    const Tensor wanted = target.index_select(0, places);
    const Tensor shares = softmax(logits.index_select(0, places), 1);
    const Tensor guesses = argmax(shares, 1);
    return Outcome{Outcome::Kind::tags, wanted, guesses,
                   where(wanted != guesses, shares.max(1), 0).max().item()};
  }
};

}  // namespace

TaskPtr tagging() { return std::make_shared<Tagging>(); }

void add_tagging(Registry& registry) {
  registry.tasks.add<Tagging>(
      {"tagging", "A tag for each word, as for named entities", {"token_classification", "ner"}});
}

}  // namespace stretto::tasks

stretto::MetricPtr stretto::metrics::entity_f1() { return std::make_shared<tasks::EntityF1>(); }
