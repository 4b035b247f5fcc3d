#include "held_out_data.h"

#include <cstdlib>
#include <set>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "data/sample_digests.h"
#include "data/split_names.h"

namespace stretto::recipes {
namespace {

constexpr const char* training_data_key = "training_data";
constexpr std::array options_of_the_split{"val_fraction", "stratify", "split_names", "extensions"};

/// What tells a run's own data from others, even once they have been sorted, saved again or added
/// to.
struct TrainingData {
  std::string sketch;  ///< The least digests of its samples, each followed by a space.
  std::map<std::string, std::string> split;  ///< Its options, as in Inheritance::recorded.

  data::HeldOutLimits::Digests limits{};

  void persist(const StateArchive& archive) {
    archive.keep("sketch", sketch);
    archive.keep("split", split);
    archive.keep("limits", limits);
  }
};

bool has_lines(const Component& dataset) {
  return dataset.info.reads_text || dataset.info.reads_table;
}

std::string sketch_of(const std::filesystem::path& datadir, bool is_text) {
  constexpr size_t most = 64;
  std::set<uint64_t> least;
  data::for_each_sample_digest(datadir, is_text, [&](uint64_t digest) {
    if (least.size() == most && digest >= *least.rbegin()) return;
    least.insert(digest);
    if (least.size() > most) least.erase(*least.rbegin());
  });
  std::string sketch;
  for (const uint64_t digest : least) sketch += fmt::format("{:x} ", digest);
  return sketch;
}

/// The share of the sketched samples that `datadir` has.
double overlap(const std::string& sketch, const std::filesystem::path& datadir, bool is_text) {
  std::set<uint64_t> missing;
  for (const std::string& digest : split(trimmed(sketch), ' '))
    missing.insert(std::strtoull(digest.c_str(), nullptr, 16));
  const auto total = static_cast<double>(missing.size());
  data::for_each_sample_digest(
      datadir, is_text, [&](uint64_t digest) { missing.erase(digest); }, true);
  return 1 - static_cast<double>(missing.size()) / total;
}

/// Nothing is held out of such data, which may be far too large to read for a sketch.
bool has_splits_or_shards(const std::filesystem::path& datadir, bool goes_by_words) {
  std::error_code ignored;
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(datadir, ignored))
    names.push_back(entry.path().filename().string());
  const std::vector<data::NamedSplit> splits = data::splits_named_by(names);
  return std::ranges::count(names, "index.json") > 0 ||
         std::filesystem::exists(datadir / "train/index.json", ignored) ||
         (goes_by_words &&
          std::ranges::count(splits, data::SplitWord::train, &data::NamedSplit::word) > 0 &&
          std::ranges::any_of(splits, &data::NamedSplit::is_for_evaluation));
}

/// The first release recorded only the place, in config.yaml, and held out only of texts.
std::optional<TrainingData> training_data_of_run(const std::filesystem::path& run,
                                                 const std::filesystem::path& datadir) {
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
  if (has_splits_or_shards(original, false)) return std::nullopt;
  TrainingData data{sketch_of(has_moved ? datadir : original, true),
                    {{"val_fraction", fraction->text}}};
  const std::string prefix = "train_dataset." + training[0].key + ".";
  for (const auto& [path, value] : first_release_values()) {
    if (path.starts_with(prefix)) data.split[path.substr(prefix.size())] = value;
  }
  return data;
}

std::optional<TrainingData> training_data_in(const nn::Metadata& weights) {
  Safetensors content{.metadata = weights};
  const StateArchive archive(content, StateArchive::Direction::load);
  if (!archive.contains(training_data_key)) return std::nullopt;
  TrainingData data;
  data.persist(archive.within(training_data_key));
  return data;
}

}  // namespace

void record_held_out_data(const Settings& settings, nn::Metadata& metadata) {
  const DatasetSettings& training = settings.train_dataset;
  if (!training.component || !training.shares_datadir || settings.options.make_train_dataset)
    return;
  OptionValues values = values_of(training.component->options);
  if (parse_number(join(values["val_fraction"])).value_or(0) == 0 ||
      has_splits_or_shards(training.datadir, join(values["split_names"]) != "exact"))
    return;
  TrainingData data{
      sketch_of(training.datadir, has_lines(*training.component)), {}, training.limits->found};
  for (const char* name : options_of_the_split) data.split[name] = join(values[name]);
  Safetensors content;
  data.persist(StateArchive(content, StateArchive::Direction::save).within(training_data_key));
  metadata.merge(content.metadata);
}

std::optional<OptionValues> split_of_own_data(const nn::Metadata& weights,
                                              const std::filesystem::path& folder,
                                              const DatasetSettings& dataset) {
  if (!dataset.component || !values_of(dataset.component->options).contains("val_fraction"))
    return std::nullopt;
  std::optional<TrainingData> own = training_data_in(weights);
  if (!own) own = training_data_of_run(folder, dataset.datadir);
  if (!own || own->sketch.empty() ||
      has_splits_or_shards(dataset.datadir, own->split["split_names"] != "exact"))
    return std::nullopt;

  const double share = overlap(own->sketch, dataset.datadir, has_lines(*dataset.component));
  if (share >= 0.8)
    return Inheritance{.recorded = own->split}.recorded_for("", dataset.component->options);
  if (share >= 0.2)
    warn(
        "{} has about {:.0f}% of the samples that the weights were trained on, so its scores will "
        "flatter them",
        dataset.datadir, 100 * share);
  return std::nullopt;
}

void keep_held_out_limits(const nn::Metadata& weights, Settings& settings) {
  const data::HeldOutLimits limits{training_data_in(weights).value_or(TrainingData()).limits};
  for (DatasetSettings* dataset : {&settings.train_dataset, &settings.val_dataset})
    dataset->limits = std::make_shared<data::HeldOutLimits>(limits);
  for (EvaluatorSettings& evaluator : settings.evaluators)
    evaluator.dataset.limits = std::make_shared<data::HeldOutLimits>(limits);
}

void hold_out_only_own_data(const nn::Metadata& weights, const std::filesystem::path& folder,
                            Settings& settings) {
  const auto decide = [&](DatasetSettings& dataset) {
    if (!dataset.component) return;
    const std::vector<Option>& options = dataset.component->options;
    if (!values_of(options).contains("val_fraction")) return;
    const std::optional<OptionValues> split = split_of_own_data(weights, folder, dataset);
    dataset.shares_datadir = split.has_value();
    for (const auto& [name, texts] : split.value_or(OptionValues()))
      std::ranges::find(options, name, &Option::name)->set(texts);
  };
  keep_held_out_limits(weights, settings);
  decide(settings.val_dataset);
  for (EvaluatorSettings& evaluator : settings.evaluators) decide(evaluator.dataset);
}

}  // namespace stretto::recipes
