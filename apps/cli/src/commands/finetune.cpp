// Writes the recipe for a model of images or an encoder of texts, from the model and the data.

#include "commands/finetune.h"

#include <algorithm>
#include <cmath>

#include "commands/data_choice.h"
#include "commands/data_facts.h"
#include "core/check.h"
#include "core/text.h"
#include "nn/outline.h"
#include "stretto/runtime/devices.h"
#include "stretto/runtime/ranks.h"
#include "tasks/models.h"
#include "tasks/options.h"
#include "tasks/yaml.h"

namespace stretto::recipes::commands {
namespace {

using RecipeText = nlohmann::json;

Recipe parsed(const RecipeText& recipe, const std::string& origin, const RecipeOptions& options) {
  return Recipe::parse(recipe.dump(2, ' ', false, RecipeText::error_handler_t::replace), origin,
                       options);
}

std::string known_task(const std::string& name, const Registry& registry) {
  const std::optional<Component> task = registry.tasks.find(name);
  if (!task)
    fail<UsageError>("unknown task {}; {}", in_quotes(name),
                     suggestion(name, registry.tasks.names()));
  return task->info.name;
}

/// Patterns for all that comes before the middle one of the model's numbered blocks.
std::vector<std::string> lower_half_of(const nn::Model& model) {
  std::vector<std::string> parts;
  std::vector<size_t> blocks;
  for (const auto& [name, module] : model.named_modules()) {
    const bool is_block = parse_number(name.substr(name.rfind('.') + 1)).has_value();
    const bool is_within = !parts.empty() && (name + '.').starts_with(parts.back() + '.');
    if (is_within || module->parameters().empty() || (!is_block && !module->children().empty()))
      continue;
    if (is_block) blocks.push_back(parts.size());
    parts.push_back(name);
  }
  parts.resize(blocks.size() < 4 ? 0 : blocks[blocks.size() / 2]);
  for (std::string& part : parts) part += ".*";
  // A gradient for any of the model's own tensors would have to pass through all the blocks.
  for (const auto& [name, parameter] :
       parts.empty() ? nn::Named<Tensor>() : model.named_parameters()) {
    if (name.starts_with(parts[0].substr(0, parts[0].size() - 1))) break;
    parts.push_back(name);
  }
  return parts;
}

class Planner {
 public:
  Planner(const FinetuneArguments& arguments, const tasks::ModelFolder& folder,
          const Component& own, RecipeOptions options)
      : arguments_(arguments),
        folder_(folder),
        options_(std::move(options)),
        reads_text_(folder.tokenizer() != nullptr),
        own_task_(tasks::task_name_of(folder, options_.registry)) {
    require<UsageError>(reads_text_ || folder.image_preprocessing() || own_task_ == "segmentation",
                        "{} has neither a tokenizer nor a preprocessing for images; write a "
                        "recipe, with it as load_path",
                        folder.name());
    data_ =
        choose_data(options_, reads_text_, Split::train,
                    arguments.task.empty() ? "" : known_task(arguments.task, options_.registry));
    options_.datadir = data_.datadir;
    model_ = tasks::model_for_task(own, data_.task, options_.registry);
    config_ = tasks::config_of(folder, model_);
    tasks::set_values(model_.options, config_.options);
  }

  Recipe plan() {
    recipe_ = {{"load_path", arguments_.model},
               {"load_weights_only", true},
               {"task", data_.task},
               {"seed", 17}};
    recipe_["model"][model_.info.name] = recipe_["val_dataset"][data_.dataset] =
        RecipeText::object();
    recipe_["optimizers"]["adamw"] = RecipeText::object();
    recipe_["schedulers"]["cosine_decay_with_warmup"]["t_warmup"] = "0.1dur";
    dataset() = data_.options;
    dataset()["drop_last"] = false;
    if (reads_text_) {
      dataset()["max_seq_len"] =
          std::min<int64_t>(tasks::max_tokens_of(folder_, config_).value_or(512), 512);
    } else if (!is("segmentation")) {
      dataset()["skip_corrupt"] = true;
    }
    facts_ = survey_data(parsed(recipe_, "finetune", without_model_overrides()), data_.task,
                         reads_text_);
    if (arguments_.task.empty() && !override_of(options_.overrides, "class_names"))
      refuse_ambiguity();
    require<UsageError>(facts_.lone_example.empty(),
                        "{}, which is too few to both learn and score it; add more, or remove it",
                        facts_.lone_example);
    if (data_.dataset == "image_folder") leave_out_folders_without_images();
    if (!reads_text_) plan_images();
    plan_head();
    plan_schedule();
    plan_optimizer();
    plan_scoring();
    const Recipe result = parsed(recipe_, "finetune", options_);
    inform(
        "fine-tuning {} for {} on {} examples{}, for {} in batches of {}{}; the run's config.yaml "
        "has the whole recipe",
        folder_.name(), data_.task, facts_.examples, size_note_, result.get("max_duration"),
        result.get("train_batch_size"),
        recipe_.contains("freeze") ? ", with its lower half frozen, which --full trains too" : "");
    if (facts_.imbalance() >= 3 && result.get("balance") == "none")
      inform(
          "the classes are imbalanced; balance=weights or balance=sampling makes the rare ones "
          "count more");
    return result;
  }

 private:
  bool is(const char* task) const { return data_.task == task; }
  RecipeText& dataset() { return recipe_["train_dataset"][data_.dataset]; }
  bool has_batch_norms() const { return !network_->named_buffers().empty(); }
  bool has_option(const char* name) const {
    return tasks::values_of(model_.options).contains(name);
  }

  /// Those that are for parts which the recipe does not have yet would be refused.
  RecipeOptions without_model_overrides() const {
    RecipeOptions options = options_;
    std::erase_if(options.overrides, [](const std::string& given) {
      return given.starts_with("parameter_groups") || given.starts_with("autoresume") ||
             given.starts_with("task.");
    });
    return options;
  }

  void refuse_ambiguity() const {
    const std::vector<std::string>& classes = facts_.classes;
    const bool are_ranks =
        is("classification") && data_.dataset != "image_folder" && classes.size() > 2 &&
        (classes[0] != "0" || classes.back() != std::to_string(classes.size() - 1)) &&
        std::ranges::all_of(classes,
                            [](const std::string& name) { return parse_number(name).has_value(); });
    require<UsageError>(
        !are_ranks || (own_task_ == data_.task && classes == folder_.class_names()),
        "the labels {} could be classes or scores; add --task classification or --task regression",
        on_one_line(first_few(classes)));
    require<UsageError>(own_task_ != "embedding" || is("embedding") || !facts_.has_pairs,
                        "{} makes embeddings, and the pairs have labels; to judge each pair as a "
                        "whole, add --task {}, "
                        "or keep only the pairs that belong together, without their labels",
                        folder_.name(), data_.task);
  }

  /// The folder "runs" will be one, if the data is in the working directory.
  void leave_out_folders_without_images() {
    std::error_code ignored;
    if (override_of(options_.overrides, "class_names") ||
        (std::ranges::count(facts_.counts, 0) == 0 &&
         !std::filesystem::equivalent(data_.datadir, ".", ignored)))
      return;
    std::vector<std::string> classes;
    for (size_t i = 0; i < facts_.counts.size(); ++i) {
      if (facts_.counts[i] > 0) classes.push_back(facts_.classes[i]);
    }
    std::erase(facts_.counts, 0);
    dataset()["class_names"] = facts_.classes = classes;
  }

  void plan_images() {
    const std::optional<std::string> given = override_of(options_.overrides, "image_size");
    if (is("segmentation")) {
      const double scale = std::min(
          1.0,
          512 / static_cast<double>(std::max(facts_.image_size.height, facts_.image_size.width)));
      const auto side = [&](int64_t full) {
        return std::max<int64_t>(std::llround(static_cast<double>(full) * scale), 32);
      };
      dataset()["image_size"] = {side(facts_.image_size.height), side(facts_.image_size.width)};
      if (!given)
        size_note_ = fmt::format(" of {} by {} pixels", side(facts_.image_size.width),
                                 side(facts_.image_size.height));
      if (own_task_ != "segmentation") return;
      const Recipe earlier = Recipe::of_model(arguments_.model, {.registry = options_.registry});
      for (const char* key : {"mean", "std"}) {
        const yaml::Node values =
            yaml::parse_document(earlier.get(fmt::format("val_dataset.image_masks.{}", key)), key);
        for (const yaml::Node& value : values.children) dataset()[key].push_back(value.text);
      }
      return;
    }
    // Enlarging a small image much further costs time, and shows the model nothing more.
    const int64_t own = folder_.image_preprocessing().value_or(tasks::ImagePreprocessing()).size;
    const int64_t shorter = std::min(facts_.image_size.height, facts_.image_size.width);
    int64_t size =
        std::min(own > 384 ? 224 : own, std::max<int64_t>(round_up(2 * shorter, 32), 128));
    if (has_option("patch_size"))
      size -= size % std::stoll(tasks::values_of(model_.options).at("patch_size").at(0));
    dataset()["crop_size"] = size;
    if (has_option("image_size")) recipe_["model"][model_.info.name]["image_size"] = size;
    if (!given && !override_of(options_.overrides, "crop_size"))
      size_note_ = fmt::format(" of {} pixels", size);
    dataset()["crop_scale"] = {is("classification") && shorter >= 128 ? 0.35 : 0.7, 1};
    if (is("classification")) return;
    // What a label or a number is about may lie anywhere, and a flip may change a number.
    dataset().update({{"squash", true}, {"resize_size", size}, {"augment", !is("regression")}});
    recipe_["val_dataset"][data_.dataset] = {{"crop_size", size}, {"resize_size", size}};
  }

  void plan_head() {
    const int64_t outputs = is("regression") ? std::ssize(facts_.mean) : std::ssize(facts_.classes);
    if (is("regression")) {
      recipe_["task"] = {{"regression", {{"mean", facts_.mean}, {"std", facts_.std}}}};
      recipe_["precision"] = "fp32";  // An output in 16 bits has only three digits.
    }
    // The classes of texts size the head themselves.
    if (outputs > 0 && (!reads_text_ || is("regression")))
      recipe_["model"][model_.info.name]["num_classes"] = outputs;
    if (!reads_text_)
      tasks::set_values(model_.options, {{"num_classes", {std::to_string(outputs)}}});
    const nn::Outline outline;
    network_ =
        tasks::make_model(model_, std::nullopt,
                          {.tokenizer = folder_.tokenizer(), .model_folder = folder_.directory()});
    const std::optional<std::string> head = network_->head();
    if (head && (own_task_ != data_.task || (is("regression") && config_.num_outputs != outputs)))
      recipe_["load_ignore_keys"] = {fmt::format("model/{}*", *head)};
  }

  void plan_schedule() {
    const int64_t examples = facts_.examples;
    const int64_t ranks = launched_ranks()->world_size();
    const int64_t usual_batch = is("segmentation")                   ? 8
                                : is("embedding") || examples > 5000 ? 32
                                                                     : 16;
    const std::string given =
        override_of(options_.overrides, "batch_size")
            .value_or(override_of(options_.overrides, "train_batch_size").value_or(""));
    const auto batch =
        static_cast<int64_t>(std::clamp(parse_number(given).value_or(usual_batch), 1.0, 1e9));
    recipe_["train_batch_size"] = round_up(batch, ranks);
    if (is("embedding") && examples >= 4 * batch) dataset()["drop_last"] = true;
    // A batch norm cannot train on a last batch of one.

    if (has_batch_norms() && examples >= 4 * batch) dataset()["drop_last"] = true;
    if (reads_text_ && !is("embedding") && !will_use_gpu(options_))
      recipe_["device_train_microbatch_size"] = std::clamp<int64_t>(
          4096 / std::clamp<int64_t>(facts_.longest_text / 4, 1, 512), 1, batch);

    const bool is_slow = is("multi_label") || is("tagging");
    const int64_t usual_epochs = is("segmentation") ? 15 : reads_text_ ? (is_slow ? 4 : 3) : 5;
    const int64_t least_steps = is("segmentation") ? 400 : is_slow ? 150 : reads_text_ ? 60 : 100;
    const int64_t epochs = examples > 20'000 ? ceil_div(usual_epochs, 2)
                                             : std::clamp(ceil_div(least_steps * batch, examples),
                                                          usual_epochs, 4 * usual_epochs);
    recipe_["max_duration"] = fmt::format("{}ep", epochs);
  }

  void plan_optimizer() {
    const bool freezes =
        !has_batch_norms() && !arguments_.is_full && facts_.examples < 5000 && network_->head();
    if (const std::vector<std::string> lower = lower_half_of(*network_); freezes && !lower.empty())
      recipe_["freeze"] = lower;
    double parameters = 0;
    for (const Tensor& parameter : network_->parameters())
      parameters += static_cast<double>(parameter.numel());
    double rate = has_batch_norms() ? 1e-3 : reads_text_ && freezes ? 1e-4 : 5e-5;
    if (parameters > 2e8) rate /= 3;
    recipe_["optimizers"]["adamw"] = {{"lr", rate}, {"weight_decay", 0.01}};
    if (!has_batch_norms()) recipe_["grad_clip_norm"] = 1;
    if (const std::optional<std::string> head = network_->head()) {
      // Adam's steps have the size of the rate, so a regression's head needs one in its own units.
      const double scale = is("regression") ? std::ranges::min(facts_.std) : 1;
      const RecipeText rule{{"lr", (has_batch_norms() ? 3e-3 : 1e-3) * scale}, {"weight_decay", 0}};
      recipe_["parameter_groups"].push_back(
          {{"match", {*head + "*"}}, {"optimizers", {{"adamw", rule}}}});
    }
    if (is("regression") && std::ranges::min(facts_.std) > 1)
      recipe_["parameter_groups"][0]["optimizers"]["adamw"]["eps"] =
          1e-8 / std::ranges::max(facts_.std);
  }

  /// On a few examples, a count of right answers says less than the loss does.
  void plan_scoring() {
    if (facts_.held_out == 0) return;
    if (!metrics_for(data_.task).empty()) recipe_["metrics"] = metrics_for(data_.task);
    const bool marks_entities = std::ranges::any_of(
        facts_.classes, [](const std::string& tag) { return tag.find('-') == 1; });
    if (is("tagging") && !marks_entities) {
      recipe_["metrics"] = metrics_for("classification");
      inform(
          "no tag is like B-PER, so each word is scored by itself; if the tags are numbers, "
          "'class_names=[O, B-PER, I-PER]' names them");
    }
    if (facts_.scores_training_data)
      return warn(
          "nothing is held out, so the scores are those of the training data, and the last weights "
          "are kept");
    const bool are_many = facts_.held_out >= 200;
    const std::map<std::string, std::string> best{
        {"classification", !are_many                 ? "CrossEntropy"
                           : facts_.imbalance() >= 3 ? "BalancedAccuracy"
                                                     : "Accuracy"},
        {"multi_label", are_many ? "MicroF1Score" : "BinaryCrossEntropy"},
        {"regression", "RootMeanSquaredError"},
        {"tagging", are_many && marks_entities ? "EntityF1Score" : "CrossEntropy"},
        {"embedding", "MeanReciprocalRank"},
        {"segmentation", "MeanIoU"}};
    if (best.contains(data_.task) && !override_of(options_.overrides, "metrics"))
      recipe_["save_best_metric"] = best.at(data_.task);
  }

  const FinetuneArguments& arguments_;
  const tasks::ModelFolder& folder_;
  RecipeOptions options_;
  bool reads_text_;
  std::string own_task_;
  DataChoice data_;
  Component model_;
  tasks::ModelConfig config_;
  nn::ModelPtr network_;  // Without values.
  DataFacts facts_;
  RecipeText recipe_;
  std::string size_note_;
};

}  // namespace

bool will_use_gpu(const RecipeOptions& options) {
  return override_of(options.overrides, "device") != "cpu" && !best_device().is_cpu();
}

Recipe finetuning_recipe(const FinetuneArguments& arguments, const RecipeOptions& options) {
  require_datadir(options);
  const tasks::ModelFolder folder(arguments.model, options.registry);
  if (folder.directory().empty()) folder.metadata();  // It says best what is wrong with a path.
  const Component model = tasks::architecture_with_values(folder, options.registry);
  if (!model.info.is_language_model)
    return Planner(arguments, folder, model, with_columns_of(arguments.model, folder, options))
        .plan();
  require<UsageError>(arguments.task.empty() || known_task(arguments.task, options.registry) ==
                                                    "causal_language_modeling",
                      "{} is a language model, which learns from conversations or text; for {}, "
                      "start from an encoder, "
                      "such as answerdotai/ModernBERT-base",
                      folder.name(), arguments.task);
  return language_model_recipe(arguments, folder, model, options);
}

}  // namespace stretto::recipes::commands
