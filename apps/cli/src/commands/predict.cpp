#include <algorithm>

#include "commands/commands.h"
#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "data/text/decoding.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernel_policy.h"
#include "tasks/preprocessing.h"

namespace stretto::recipes::commands {
namespace {

using ClassNames = std::vector<std::string>;

bool is_override(const std::string& argument) {
  const size_t end = argument.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_.");
  std::error_code ignored;
  return end > 0 && end != std::string::npos && argument[end] == '=' &&
         !std::filesystem::exists(argument, ignored);
}

ClassNames read_class_list(const std::string& path) {
  ClassNames names;
  for (const std::string& line : split(data::read_text(expand_home(path)), '\n')) {
    if (!trimmed(line).empty()) names.emplace_back(trimmed(line));
  }
  return names;
}

/// The first list that fits, from the most to the least trustworthy.
ClassNames class_names_for(size_t outputs, const std::string& file, const Predictor& predictor,
                           const data::Dataset& inputs) {
  if (!file.empty()) {
    ClassNames given = read_class_list(file);
    require<UsageError>(given.size() == outputs,
                        "{} has {} names, one on each line, but the model has {} outputs", file,
                        given.size(), outputs);
    return given;
  }
  if (!predictor.class_names().empty()) return predictor.class_names();
  if (ClassNames of_data = inputs.class_names(); of_data.size() == outputs) {
    inform("the weights name no classes, so they are taken to be those of the recipe's dataset");
    return of_data;
  }
  warn("nothing names the {} classes, so they are numbered; --classes gives names", outputs);
  return {};
}

/// For a model that names no task, classes that the user, the weights or the data name settle it.
tasks::TaskPtr task_for(const PredictArguments& arguments, const Predictor& predictor,
                        const data::Dataset& inputs) {
  if (tasks::TaskPtr task = predictor.task()) return task;
  require<UsageError>(
      !arguments.classes.empty() || !predictor.class_names().empty() ||
          !inputs.class_names().empty(),
      "the model does not say what its outputs mean; add task=classification, task=regression or "
      "another from 'list tasks'");
  return tasks::classification();
}

class OneSample : public data::Dataset {
 public:
  explicit OneSample(data::Sample sample) : sample_(std::move(sample)) {}
  int64_t size() const override { return 1; }
  data::Sample get(int64_t /*index*/, data::SampleRandom& /*random*/) const override {
    return sample_;
  }

 private:
  data::Sample sample_;
};

/// Nothing, after a warning, if it cannot be read.
std::optional<Batch> batch_of_input(const data::Dataset& inputs, int64_t index) try {
  data::SampleRandom random(0);
  return tasks::whole_batch(std::make_shared<OneSample>(inputs.get(index, random)));
} catch (const Error& error) {
  warn("{}", error.what());
  return std::nullopt;
}

KernelPolicy kernel_policy_of(const Recipe& recipe) {
  KernelPolicy policy = kernel_policy();
  policy.deterministic = policy.deterministic || recipe.get("deterministic_mode") == "true";
  policy.direct_convolution =
      policy.direct_convolution || recipe.get("direct_convolution") == "true";
  policy.autotune = recipe.get("autotune") == "true";
  policy.workspace_bytes = std::stoll(recipe.get("workspace_mib")) << 20;
  return policy;
}

}  // namespace

void predict(const std::string& source, RecipeOptions options, PredictArguments arguments,
             const Print& print) {
  std::vector<std::string> given;
  for (const std::string& argument : arguments.inputs)
    (is_override(argument) ? options.overrides : given).push_back(argument);
  given.insert(given.end(), arguments.literal_inputs.begin(), arguments.literal_inputs.end());
  const Recipe recipe = trained_recipe(source, options, arguments.weights);
  std::vector<std::string> inputs;
  std::vector<std::string> sources;
  for (const std::string& argument : given) {
    for (Input& input : recipe.inputs_in(argument)) {
      inputs.push_back(std::move(input.value));
      sources.push_back(std::move(input.source));
    }
  }
  const data::DatasetPtr dataset = recipe.dataset_of(inputs);
  const Predictor predictor = recipe.predictor();
  const tasks::TaskPtr task = task_for(arguments, predictor, *dataset);
  const KernelPolicyScope policy(kernel_policy_of(recipe));

  tasks::PredictionContext context{.tokenizer = recipe.tokenizer(),
                                   .class_names = predictor.class_names(),
                                   .top = arguments.top};
  int64_t unread = 0;
  for (int64_t i = 0; i < std::ssize(inputs); ++i) {
    const std::optional<Batch> batch = batch_of_input(*dataset, i);
    if (!batch) {
      ++unread;
      continue;
    }
    const Tensor outputs = select(predictor(*batch), 0, 0);
    if (i == unread && task->has_classes() && outputs.numel() > 1)  // The first outputs.
      context.class_names =
          class_names_for(outputs.size(0), arguments.classes, predictor, *dataset);
    context.input = inputs[i];
    context.prepared = select(batch->inputs, 0, 0);
    tasks::Prediction line;
    line.set("input", inputs[i]);
    if (!sources[i].empty()) line.set("source", sources[i]);
    print(line.update(task->predict(outputs, context)).to_json() + '\n');
  }
  require(unread == 0, "{} of the {} inputs could not be read", unread, inputs.size());
}

}  // namespace stretto::recipes::commands
