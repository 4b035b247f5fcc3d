#include "host_data.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/token_batch.h"
#include "nn/config_file.h"
#include "nn/folder_files.h"
#include "nn/outline.h"
#include "recipes/usual_datasets.h"
#include "status.h"
#include "stretto/autograd/ops.h"
#include "stretto/data/conversations.h"
#include "tasks/models.h"
#include "tasks/options.h"

namespace stretto::capi {
namespace {

constexpr int64_t most_classes = 1'000'000;

const std::vector<std::string>* texts_named(const Arrays& arrays, const char* name) {
  const auto found = arrays.texts.find(name);
  return found != arrays.texts.end() ? &found->second : nullptr;
}

/// The class of each row, if the targets are names, or one integer for each.
struct RowClasses {
  RowClasses(const Arrays& arrays, const std::vector<std::string>& known) {
    const Tensor& targets = arrays.numbers.targets;
    if (const auto* given = texts_named(arrays, "target")) {
      names = *given;
      std::ranges::sort(names);
      names.erase(std::ranges::unique(names).begin(), names.end());
      for (const std::string& name : *given)
        labels.push_back(std::ranges::lower_bound(names, name) - names.begin());
    } else if (targets.defined() && targets.dim() == 1 && !is_floating(targets.dtype())) {
      labels = targets.to_vector<int64_t>();
      const auto [least, most] = std::ranges::minmax(labels);
      require<UsageError>(least >= 0 && most < most_classes, "a label must be from 0 to {}, not {}",
                          most_classes - 1, least < 0 ? least : most);
      // Other labels are for other classes than those that the model has.
      if (std::ssize(known) == most + 1) names = known;
      for (int64_t label = std::ssize(names); label <= most; ++label)
        names.push_back(std::to_string(label));
    }
  }

  std::vector<std::string> names;
  std::vector<int64_t> labels;
};

class HostRows : public data::Dataset {
 public:
  HostRows(Batch rows, RowClasses classes) : rows_(std::move(rows)), classes_(std::move(classes)) {
    if (!classes_.labels.empty()) rows_.targets = tensor(classes_.labels);
  }

  int64_t size() const override { return rows_.size(); }
  std::vector<std::string> class_names() const override { return classes_.names; }
  std::vector<int64_t> known_labels() const override { return classes_.labels; }
  std::optional<int64_t> num_classes() const override {
    return classes_.names.empty() ? std::nullopt : std::optional(std::ssize(classes_.names));
  }

  data::Sample get(int64_t index, data::SampleRandom& /*random*/) const override {
    const Batch row = rows_.map([&](const Tensor& all) {
      const Tensor one = select(all, 0, index);
      const DType type = one.dtype();
      return to(one, type == DType::float64 ? DType::float32
                     : type == DType::int32 ? DType::int64
                                            : type);
    });
    return {row.inputs, row.targets, row.extras};
  }

 private:
  Batch rows_;
  RowClasses classes_;
};

data::DatasetPtr conversations_of(const Arrays& arrays, const tasks::Context& context,
                                  const tasks::OptionValues& values) {
  const std::vector<std::string>& inputs = arrays.texts.at("input");
  const std::vector<std::string>* answers = texts_named(arrays, "target");
  require<UsageError>(!arrays.numbers.targets.defined(),
                      "a language model's targets for texts are texts too");
  std::vector<data::Conversation> all(inputs.size());
  for (size_t i = 0; i < all.size(); ++i) {
    all[i] =
        answers != nullptr
            ? data::Conversation{.messages = {{"user", inputs[i]}, {"assistant", (*answers)[i]}},
                                 .is_plain = true}
            : data::Conversation{.text = inputs[i]};
    all[i].origin = fmt::format("row {}", i);
  }
  data::ConversationOptions options;
  tasks::set_values(options.describe(), values);
  return std::make_shared<data::ConversationRows>(all, context.tokenizer, options);
}

data::DatasetPtr labelled_texts_of(const Arrays& arrays, const RowClasses& classes,
                                   const tasks::Context& context,
                                   const tasks::OptionValues& values) {
  const Tensor& targets = arrays.numbers.targets;
  require<UsageError>(
      !classes.labels.empty() || (targets.defined() && targets.numel() == arrays.rows),
      "texts need a 'target' with one label or number for each");
  const std::vector<double> numbers =
      classes.labels.empty() ? targets.to_vector<double>() : std::vector<double>();
  const std::vector<std::string>* pairs = texts_named(arrays, "pair");
  std::vector<data::Text> texts;
  texts.reserve(arrays.rows);
  for (int64_t i = 0; i < arrays.rows; ++i) {
    texts.push_back(
        {arrays.texts.at("input")[i], pairs != nullptr ? (*pairs)[i] : "",
         numbers.empty() ? classes.names[classes.labels[i]] : fmt::to_string(numbers[i])});
  }
  data::LabelledTextOptions options;
  tasks::set_values(options.describe(), values);
  options.class_names = classes.names;
  options.label_kind = context.label_kind;
  return data::labelled_text(data::texts(std::move(texts)), context.tokenizer, options);
}

/// Sizes the head for the targets, and has it learn faster than the rest.
void plan_head(const tasks::ModelFolder& folder, const tasks::Component& own, const Arrays& arrays,
               const recipes::Registry& registry, nlohmann::json& recipe) {
  const RowClasses classes(arrays, folder.class_names());
  const Tensor& targets = arrays.numbers.targets;
  const bool is_regression = classes.labels.empty();
  require<UsageError>(
      !is_regression || (targets.defined() && is_floating(targets.dtype()) && targets.dim() <= 2),
      "fine-tuning needs a 'target' with a label, a class's name or numbers for each row");
  const std::string task = is_regression ? "regression" : "classification";
  const int64_t outputs = is_regression ? targets.numel() / arrays.rows : std::ssize(classes.names);
  require<UsageError>(is_regression || outputs > 1, "the targets have only one class");
  const tasks::Component model = tasks::model_for_task(own, task, registry);
  tasks::set_values(model.options, tasks::config_of(folder, model).options);
  // Without a config.json, only a run's recipe has the sizes.
  if (!nn::describes_model(folder.directory()))
    recipe["model"][model.info.name] = nn::config_of_options(model.options);
  recipe["model"][model.info.name]["num_classes"] = outputs;
  recipe["task"] = task;
  double scale = 1;
  if (is_regression) {
    const Tensor columns = to(targets, DType::float64).reshape({arrays.rows, outputs});
    const Tensor spread = (columns - columns.mean(0)).square().mean(0).sqrt();
    const Tensor deviations = where(spread > 0, spread, 1);
    scale = deviations.min().item();
    recipe["task"] = {
        {task,
         {{"mean", columns.mean(0).to_vector<double>()}, {"std", deviations.to_vector<double>()}}}};
    recipe["precision"] = "fp32";
  }

  const nn::Outline outline;
  const nn::ModelPtr network = tasks::make_model(
      model, std::nullopt, {.tokenizer = folder.tokenizer(), .model_folder = folder.directory()});
  const bool has_batch_norms = !network->named_buffers().empty();
  recipe["optimizers"]["adamw"] = {{"lr", has_batch_norms ? 1e-3 : 5e-5}, {"weight_decay", 0.01}};
  if (!has_batch_norms) recipe["grad_clip_norm"] = 1;
  // A batch norm cannot train on a last batch of one.
  recipe["train_dataset"][recipes::usual_dataset(task, folder.tokenizer() != nullptr)]
        ["drop_last"] = has_batch_norms && arrays.rows >= 64;
  const std::optional<std::string> head = network->head();
  if (!head) return;
  recipe["parameter_groups"].push_back(
      {{"match", {*head + "*"}},
       {"optimizers",
        {{"adamw", {{"lr", (has_batch_norms ? 3e-3 : 1e-3) * scale}, {"weight_decay", 0}}}}}});
  if (is_regression || tasks::task_name_of(folder, registry) != task)
    recipe["load_ignore_keys"] = {fmt::format("model/{}*", *head)};
}

}  // namespace

recipes::DatasetMaker dataset_of(const Arrays& arrays,
                                 const std::vector<std::string>& class_names) {
  return [=](const tasks::Context& context, const tasks::OptionValues& values) -> data::DatasetPtr {
    if (!arrays.texts.contains("input"))
      return std::make_shared<HostRows>(arrays.numbers, RowClasses(arrays, class_names));
    require<UsageError>(context.tokenizer != nullptr,
                        "the inputs are texts, and the model has no tokenizer");
    if (values.contains("packed_tokens")) return conversations_of(arrays, context, values);
    return labelled_texts_of(arrays, RowClasses(arrays, class_names), context, values);
  };
}

recipes::Recipe recipe_for(const std::string& model, const Arrays& arrays,
                           recipes::RecipeOptions options) {
  const tasks::ModelFolder folder(model, options.registry);
  if (folder.directory().empty()) folder.metadata();  // It says best what is wrong with a path.
  const tasks::Component own = tasks::architecture_with_values(folder, options.registry);
  nlohmann::json recipe{{"load_path", model},
                        {"load_weights_only", true},
                        {"seed", 17},
                        {"max_duration", "3ep"},
                        {"train_batch_size", 16}};
  recipe["schedulers"]["cosine_decay_with_warmup"]["t_warmup"] = "0.1dur";
  if (own.info.is_language_model) {
    recipe["model"][own.info.name] = nlohmann::json::object();
    recipe["algorithms"].push_back({{"lora", {{"r", 16}, {"lora_alpha", 32}}}});
    recipe["optimizers"]["adamw"] = {{"lr", 1e-3}, {"weight_decay", 0}};
    recipe["train_dataset"]["conversations"] = {{"drop_last", false}, {"packed_tokens", 256}};
    recipe.update({{"train_batch_size", 1}, {"grad_clip_norm", 1}});
  } else {
    plan_head(folder, own, arrays, options.registry, recipe);
  }
  // The run's folder then prepares image files as the host has prepared its own.
  if (const Tensor& images = arrays.numbers.inputs; !folder.tokenizer() && images.defined()) {
    require<UsageError>(images.dim() == 4 && is_floating(images.dtype()),
                        "the model takes normalized images [N, C, H, W], not {} of shape {}",
                        images.dtype(), images.shape());
    if (images.size(2) == images.size(3))
      recipe["train_dataset"]["image_folder"]["crop_size"] = images.size(2);
  }
  options.make_train_dataset = dataset_of(arrays, folder.class_names());
  return recipes::Recipe::parse(
      recipe.dump(2, ' ', false, nlohmann::json::error_handler_t::replace), "fine-tuning", options);
}

}  // namespace stretto::capi
