#include "report/review.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "commands/quiet.h"
#include "core/token_batch.h"
#include "data/images/encoders.h"
#include "data/text/word_spans.h"
#include "io/digests.h"
#include "nn/config_file.h"
#include "stretto/autograd/ops.h"
#include "stretto/data/masks.h"

namespace stretto::recipes {
namespace {

using Kind = tasks::Outcome::Kind;

constexpr int64_t most_reviewed = 5'000;
constexpr size_t longest_text_shown = 600;

/// Evenly spread samples of another dataset.
class ReviewedSamples : public data::Dataset {
 public:
  ReviewedSamples(data::DatasetPtr all, int64_t most)
      : all_(std::move(all)), size_(std::min(all_->size(), most)) {}

  int64_t size() const override { return size_; }
  data::Sample get(int64_t index, data::SampleRandom& random) const override {
    return all_->get(place(index), random);
  }
  std::string name_of(int64_t index) const override { return all_->name_of(place(index)); }
  std::string input_of(int64_t index) const override { return all_->input_of(place(index)); }

 private:
  int64_t place(int64_t index) const { return index * all_->size() / size_; }

  data::DatasetPtr all_;
  int64_t size_;
};

std::string embedded_jpeg(const Tensor& pixels) {
  return data::to_base64(data::jpeg_file_of(pixels.round().clamp(0, 255).to(DType::uint8)));
}

Size2d thumbnail_size(Size2d image, int64_t side) {
  const int64_t longer = std::max({image.height, image.width, side});
  return {std::max<int64_t>(image.height * side / longer, 1),
          std::max<int64_t>(image.width * side / longer, 1)};
}

/// float32 [C, H, W], from 0 to 255: of the file if there is one, or else of what the model got.
Tensor thumbnail(const std::string& file, const Tensor& input, int64_t side) {
  const Tensor shown = input.narrow(0, 0, input.size(0) == 3 ? 3 : 1).to(DType::float32);
  const Tensor pixels =
      nn::is_file(file) ? data::read_image(file)
                        : ((shown - shown.min()) / maximum(shown.max() - shown.min(), 1e-6) * 255)
                              .to(DType::uint8);
  data::SampleRandom unused(0);
  return data::resize(thumbnail_size({pixels.size(1), pixels.size(2)}, side))(pixels, unused)
      .to(DType::float32);
}

Tensor overlaid(const Tensor& image, const Tensor& mask) {
  std::vector<float> palette;
  for (int64_t label = 0; label < 256; ++label)
    std::ranges::copy(data::mask_colour(label), std::back_inserter(palette));
  const Tensor labels = interpolate(mask.to(DType::float32).unsqueeze(0).unsqueeze(0),
                                    {.size = Size2d(image.size(1), image.size(2))})
                            .reshape({image.size(1), image.size(2)});
  const Tensor colours = embedding(labels.clamp(0, 255).to(DType::int64), tensor(palette, {256, 3}))
                             .permute({2, 0, 1});
  return where(labels >= 0, 0.4 * image + 0.6 * colours, image);
}

class Reviewer {
 public:
  Reviewer(const data::Dataset& samples, std::vector<std::string> classes)
      : samples_(samples), classes_(std::move(classes)) {}

  void add(int64_t index, const Tensor& input, const tasks::Outcome& outcome) {
    kind_ = outcome.kind;
    ++count_;
    tally(outcome);
    if (outcome.severity <= 0) return;
    const size_t most = kind_ == Kind::mask ? 6 : 24;
    if (worst_.size() == most && outcome.severity <= worst_.begin()->first) return;
    worst_.emplace(outcome.severity, Mistake{index, input.clone(), outcome});
    if (worst_.size() > most) worst_.erase(worst_.begin());
  }

  bool is_empty() const { return count_ == 0; }

  nn::Config to_json(const data::TokenizerPtr& tokenizer) const {
    static constexpr std::array kinds{"class", "tags", "mask", "classes", "numbers", "pair"};
    nn::Config review{{"kind", kinds.at(static_cast<size_t>(kind_))},
                      {"samples", count_},
                      {"classes", nn::Config::array()},
                      {"confusions", nn::Config::array()},
                      {"mistakes", nn::Config::array()}};
    for (const auto& [label, counts] : by_class_)
      review["classes"].push_back({{"label", label},
                                   {"name", name_of(label)},
                                   {"wanted", counts[0]},
                                   {"predicted", counts[1]},
                                   {"right", counts[2]}});
    for (const auto& [cell, count] : confusions_)
      review["confusions"].push_back({cell.first, cell.second, count});
    for (const auto& [severity, mistake] : worst_ | std::views::reverse)
      review["mistakes"].push_back(described(mistake, tokenizer));
    return review;
  }

 private:
  struct Mistake {
    int64_t index;
    Tensor input;
    tasks::Outcome outcome;
  };

  std::string name_of(int64_t label) const {
    return label < std::ssize(classes_) ? classes_[label] : std::to_string(label);
  }

  void tally(const tasks::Outcome& outcome) {
    if (kind_ == Kind::numbers || kind_ == Kind::pair) return;
    const std::vector<int64_t> wanted = outcome.wanted.to_vector<int64_t>();
    const std::vector<int64_t> predicted = outcome.predicted.to_vector<int64_t>();
    if (kind_ == Kind::classes) {
      for (int64_t i = 0; i < std::ssize(wanted); ++i) {
        std::array<int64_t, 3>& counts = by_class_[i];
        counts = {counts[0] + wanted[i], counts[1] + predicted[i],
                  counts[2] + wanted[i] * predicted[i]};
      }
      return;
    }
    // Neighbouring pixels are mostly alike.
    for (size_t first = 0, end = 0; first < wanted.size(); first = end) {
      while (end < wanted.size() && wanted[end] == wanted[first] &&
             predicted[end] == predicted[first])
        ++end;
      if (wanted[first] < 0) continue;
      const auto count = static_cast<int64_t>(end - first);
      confusions_[{wanted[first], predicted[first]}] += count;
      by_class_[wanted[first]][0] += count;
      by_class_[predicted[first]][1] += count;
      if (wanted[first] == predicted[first]) by_class_[wanted[first]][2] += count;
    }
  }

  std::string in_words(const Tensor& values) const {
    std::vector<std::string> words;
    for (int64_t i = 0; const double value : values.to_vector<double>()) {
      if (kind_ == Kind::numbers) words.push_back(fmt::format("{:.6g}", value));
      if (kind_ == Kind::classes && value > 0) words.push_back(name_of(i));
      if (kind_ == Kind::one_class) words.push_back(name_of(static_cast<int64_t>(value)));
      ++i;
    }
    return words.empty() ? "none" : join(words);
  }

  /// The words that are wrong, each with its tag.
  std::string tags_in_words(const Mistake& mistake, const Tensor& tags,
                            const data::Tokenizer& tokenizer) const {
    const std::string text = samples_.input_of(mistake.index);
    const std::vector<data::WordSpan> spans = data::word_spans(tokenizer, text, false);
    const std::vector<int64_t> wrong =
        (mistake.outcome.wanted != mistake.outcome.predicted).to_vector<int64_t>();
    const std::vector<int64_t> labels = tags.to_vector<int64_t>();
    std::vector<std::string> words;
    for (size_t i = 0; i < std::min(spans.size(), labels.size()); ++i) {
      if (wrong[i] != 0)
        words.push_back(fmt::format("{} ({})",
                                    text.substr(spans[i].begin, spans[i].end - spans[i].begin),
                                    name_of(labels[i])));
    }
    return first_few(words);
  }

  nn::Config described(const Mistake& mistake, const data::TokenizerPtr& tokenizer) const {
    const tasks::Outcome& outcome = mistake.outcome;
    const std::string input = samples_.input_of(mistake.index);
    nn::Config entry{{"source", samples_.name_of(mistake.index)}, {"severity", outcome.severity}};
    if (tokenizer) {
      entry["text"] = input.size() > longest_text_shown
                          ? input.substr(0, std::min(input.rfind(' ', longest_text_shown),
                                                     longest_text_shown)) +
                                " \u2026"
                          : input;
    } else if (mistake.input.dim() == 3) {
      const Tensor image = thumbnail(input, mistake.input, kind_ == Kind::mask ? 320 : 160);
      entry["images"].push_back(embedded_jpeg(image));
      if (kind_ == Kind::mask) {
        for (const Tensor& mask : {outcome.wanted, outcome.predicted})
          entry["images"].push_back(embedded_jpeg(overlaid(image, mask)));
      }
    }
    if (kind_ == Kind::mask || kind_ == Kind::pair) return entry;
    for (const auto& [key, values] :
         {std::pair("wanted", outcome.wanted), {"predicted", outcome.predicted}})
      entry[key] = kind_ == Kind::tags && tokenizer ? tags_in_words(mistake, values, *tokenizer)
                                                    : in_words(values);
    return entry;
  }

  const data::Dataset& samples_;
  std::vector<std::string> classes_;
  Kind kind_{};
  int64_t count_ = 0;
  std::map<int64_t, std::array<int64_t, 3>> by_class_;  // Wanted, predicted and right.
  std::map<std::pair<int64_t, int64_t>, int64_t> confusions_;
  std::multimap<double, Mistake> worst_;
};

}  // namespace

void write_review(const std::filesystem::path& run, const Recipe& recipe, const State& state) {
  std::error_code ignored;
  std::filesystem::remove(run / review_name, ignored);  // It would be of earlier weights.
  const tasks::TaskPtr task = tasks::task_of(*state.model);
  if (!task || state.evaluators.empty() || !task->can_judge()) return;
  const Evaluator& evaluator = state.evaluators[0];
  const data::Loader& own = *evaluator.dataloader;
  if (own.dataset()->order({}) != nullptr) return;  // A stream cannot be read here and there.

  const commands::Quiet quiet;
  const int64_t batch_size =
      std::min<int64_t>(own.options().batch_size, state.device.is_cpu() ? 32 : 256);
  const int64_t subset = evaluator.subset_num_batches.value_or(-1);
  const auto samples = std::make_shared<ReviewedSamples>(
      own.dataset(),
      subset > 0 ? std::min(most_reviewed, subset * own.options().batch_size) : most_reviewed);
  const Recipe finished = Recipe::of_run(run, {.overrides = {"device=" + recipe.get("device")},
                                               .registry = recipe.registry(),
                                               .communicator = single_rank()});
  const Predictor predictor = finished.predictor();
  Reviewer reviewer(*samples, state.class_names);
  int64_t index = 0;
  for (const Batch& whole :
       data::loader(samples, {.batch_size = batch_size, .pin_memory = false})->epoch(0)) {
    const Batch batch = cut_to_longest(whole);
    if (!batch.targets.defined()) return;
    const Tensor outputs = predictor(Batch{.inputs = batch.inputs, .extras = batch.extras});
    for (int64_t i = 0; i < batch.size(); ++i, ++index) {
      if (const auto outcome = task->judge(outputs.select(0, i), batch.targets.select(0, i)))
        reviewer.add(index, batch.inputs.select(0, i), *outcome);
    }
  }
  if (reviewer.is_empty()) return;
  write_file(run / review_name,
             reviewer.to_json(finished.tokenizer())
                     .dump(-1, ' ', false, nn::Config::error_handler_t::replace) +
                 "\n");
}

}  // namespace stretto::recipes
