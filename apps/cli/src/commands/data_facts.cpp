#include "commands/data_facts.h"

#include <algorithm>
#include <set>

#include "commands/quiet.h"
#include "core/check.h"
#include "core/text.h"
#include "stretto/autograd/ops.h"
#include "stretto/data/image_folder.h"

namespace stretto::recipes::commands {
namespace {

std::vector<int64_t> evenly_spread(int64_t size, int64_t most) {
  std::vector<int64_t> indices(std::min(size, most));
  for (int64_t i = 0; i < std::ssize(indices); ++i) indices[i] = i * size / std::ssize(indices);
  return indices;
}

void count_classes(const data::Dataset& training, const data::Dataset* validation,
                   DataFacts& facts) {
  const std::vector<int64_t> labels = training.known_labels();
  if (labels.empty() || facts.classes.empty()) return;
  facts.counts.resize(facts.classes.size());
  for (const int64_t label : labels) ++facts.counts.at(label);
  require<UsageError>(std::ranges::count(facts.counts, 0) + 1 < std::ssize(facts.counts),
                      "every example has the class {}; there must be at least two",
                      in_quotes(facts.classes[labels[0]]));
  if (validation == nullptr) return;
  const std::vector<std::string> names = validation->class_names();
  std::set<std::string> scored;
  for (const int64_t label : validation->known_labels()) scored.insert(names.at(label));
  for (int64_t i = 0; i < std::ssize(labels); ++i) {
    const std::string& name = facts.classes[labels[i]];
    if (facts.counts[labels[i]] > 1 || scored.contains(name)) continue;
    facts.lone_example = fmt::format("{}: this is the only example of the class {}",
                                     training.name_of(i), in_quotes(name));
    return;
  }
}

void measure_targets(const data::Dataset& training, DataFacts& facts) {
  Tensors targets;
  data::SampleRandom random(0);
  for (const int64_t index : evenly_spread(training.size(), 512))
    targets.push_back(training.get(index, random).target);
  const Tensor all = stack(targets).to(DType::float64);
  const auto rounded = [](const Tensor& x) {
    std::vector<double> values = x.to_vector<double>();
    for (double& value : values) value = parse_number(fmt::format("{:.6g}", value)).value_or(0);
    return values;
  };
  facts.mean = rounded(all.mean(0));
  facts.std = rounded((all - all.mean(0)).square().mean(0).sqrt());
  std::ranges::replace(facts.std, 0, 1);
}

Size2d median_image_size(const data::Dataset& training) {
  std::vector<Size2d> sizes;
  for (const int64_t index : evenly_spread(training.size(), 33))
    sizes.push_back(data::read_image_size(training.input_of(index)));
  std::ranges::sort(sizes, {}, [](Size2d size) { return size.height * size.width; });
  return sizes.at(sizes.size() / 2);
}

}  // namespace

double DataFacts::imbalance() const {
  if (counts.empty()) return 1;
  return static_cast<double>(std::ranges::max(counts)) /
         static_cast<double>(std::max<int64_t>(std::ranges::min(counts), 1));
}

DataFacts survey_data(const Recipe& recipe, const std::string& task, bool reads_text) {
  const Quiet quiet;
  const auto [training, validation] = recipe.datasets();
  DataFacts facts{training->size(), validation ? validation->size() : 0, training->class_names()};
  facts.scores_training_data = facts.held_out == facts.examples &&
                               training->name_of(0) == validation->name_of(0) &&
                               training->input_of(0) == validation->input_of(0);
  count_classes(*training, validation.get(), facts);
  if (task == "regression") measure_targets(*training, facts);
  if (!reads_text) facts.image_size = median_image_size(*training);
  for (const int64_t index : evenly_spread(reads_text ? training->size() : 0, 10'000)) {
    const std::string text = training->input_of(index);
    facts.longest_text = std::max(facts.longest_text, std::ssize(text));
    facts.has_pairs = facts.has_pairs || text.find(" [SEP] ") != std::string::npos;
  }
  return facts;
}

}  // namespace stretto::recipes::commands
