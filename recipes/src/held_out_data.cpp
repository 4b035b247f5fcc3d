#include "held_out_data.h"

#include "split_names.h"
#include "support/check.h"
#include "support/digests.h"
#include "support/files.h"
#include "support/text.h"

namespace stretto::recipes {
namespace {

constexpr const char* training_data_key = "training_data";

/// What tells a run's own data from others.
struct TrainingData {
  std::string content;  ///< Digests; empty if it is not known.
  std::string place;
  std::string val_fraction;
};

const Option* fraction_option(const DatasetSettings& dataset) {
  if (!dataset.component) return nullptr;
  const auto found = std::ranges::find(dataset.component->options, "val_fraction", &Option::name);
  return found != dataset.component->options.end() ? &*found : nullptr;
}

std::string digest_of_place(const std::string& datadir) {
  std::error_code ignored;
  return data::hex_digest("xxh64", std::filesystem::weakly_canonical(datadir, ignored).string());
}

/// Empty for what nothing is held out of, which may be far too large to read for this.
std::string digest_of_content(const DatasetSettings& dataset,
                              const std::filesystem::path& datadir) {
  std::error_code ignored;
  if (!std::filesystem::exists(datadir, ignored)) return "";
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(datadir, ignored))
    names.push_back(entry.path().filename().string());
  const std::vector<data::NamedSplit> splits = data::splits_named_by(names);
  const bool goes_by_words =
      dataset.component &&
      values_of(dataset.component->options)["split_names"] != std::vector<std::string>{"exact"};
  const bool has_splits =
      goes_by_words &&
      std::ranges::count(splits, data::SplitWord::train, &data::NamedSplit::word) > 0 &&
      std::ranges::any_of(splits, &data::NamedSplit::is_for_evaluation);
  return has_splits || std::ranges::count(names, "index.json") > 0 ? ""
                                                                   : data::content_digest(datadir);
}

/// The first release recorded only the place, in config.yaml.
std::optional<TrainingData> training_data_of_run(const std::filesystem::path& run,
                                                 const DatasetSettings& dataset) {
  const std::filesystem::path datadir = dataset.datadir;
  std::error_code ignored;
  if (run.empty() || !std::filesystem::exists(run / "config.yaml", ignored)) return std::nullopt;
  const Node config =
      parse_document(read_file(run / "config.yaml", largest_document), "config.yaml");
  const std::vector<Node> training = entries_of(config.find("train_dataset"));
  if (config.find("resume_with_changes") != nullptr || training.size() != 1) return std::nullopt;
  const Node* place = training[0].find("datadir");
  const Node* fraction = training[0].find("val_fraction");
  if (place == nullptr || fraction == nullptr) return std::nullopt;
  const std::filesystem::path original = place->text;
  const bool has_moved =
      !std::filesystem::exists(original, ignored) && original.filename() == datadir.filename();
  return TrainingData{digest_of_content(dataset, has_moved ? datadir : original),
                      digest_of_place(place->text), fraction->text};
}

void hold_out_if_own(const nn::Metadata& weights, const Settings& settings,
                     DatasetSettings& dataset) {
  const Option* fraction = fraction_option(dataset);
  if (fraction == nullptr) return;
  std::optional<TrainingData> own;
  if (const auto found = weights.find(training_data_key); found != weights.end()) {
    if (const auto parts = split(found->second, ' '); parts.size() == 3)
      own = {parts[0], parts[1], parts[2]};
  } else {
    own = training_data_of_run(settings.weights->folder(), dataset);
  }
  // The recipe's own data are still the run's after they have been added to.
  const bool is_in_place =
      own && !settings.options.datadir && own->place == digest_of_place(dataset.datadir);
  dataset.shares_datadir =
      is_in_place ||
      (own && !own->content.empty() && own->content == digest_of_content(dataset, dataset.datadir));
  if (own && dataset.shares_datadir) fraction->set({own->val_fraction});
}

}  // namespace

void record_held_out_data(const Settings& settings, nn::Metadata& metadata) {
  const DatasetSettings& training = settings.train_dataset;
  const Option* fraction = fraction_option(training);
  if (fraction == nullptr || !training.shares_datadir || parse_number(fraction->get().at(0)) == 0)
    return;
  metadata[training_data_key] =
      fmt::format("{} {} {}", digest_of_content(training, training.datadir),
                  digest_of_place(training.datadir), fraction->get().at(0));
}

void hold_out_only_own_data(const nn::Metadata& weights, Settings& settings) {
  hold_out_if_own(weights, settings, settings.val_dataset);
  for (EvaluatorSettings& evaluator : settings.evaluators)
    hold_out_if_own(weights, settings, evaluator.dataset);
}

}  // namespace stretto::recipes
