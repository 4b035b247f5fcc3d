#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>

#include "commands/data_choice.h"
#include "commands/finetune.h"
#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "data/text/packing.h"
#include "nn/config_file.h"
#include "nn/frozen_weights.h"
#include "stretto/algorithms/lora.h"
#include "stretto/data/conversations.h"
#include "stretto/runtime/ranks.h"
#include "tasks/models.h"
#include "tasks/surgery.h"

namespace stretto::recipes::commands {
namespace {

enum class DataKind : uint8_t { conversations, pairs, running_text };

/// What the schedule depends on. Tokens are reckoned from bytes, so that nothing is tokenized
/// twice.
struct DataSurvey {
  DataKind kind = DataKind::conversations;
  int64_t examples = 0;
  int64_t tokens = 0;
  int64_t longest = 0;  ///< Of one example.
  bool can_hold_out = true;
};

constexpr int64_t bytes_per_token = 4;
constexpr int64_t running_row_tokens = 512;

int64_t tokens_in(const std::vector<data::ChatMessage>& messages) {
  constexpr int64_t of_a_header = 16;
  int64_t tokens = 0;
  for (const data::ChatMessage& message : messages)
    tokens += of_a_header + std::ssize(message.content) / bytes_per_token;
  return tokens;
}

DataSurvey survey(const std::filesystem::path& path, const data::TextFileOptions& files) {
  DataSurvey found;
  if (data::holds_running_text(path, files)) {
    const data::DatasetPtr passages = data::documents(path, Split::train, files);
    for (int64_t i = 0; i < passages->size(); ++i)
      found.tokens += std::ssize(data::text_at(*passages, i).text) / bytes_per_token;
    return {DataKind::running_text, ceil_div(found.tokens + 1, running_row_tokens), found.tokens,
            running_row_tokens, passages->size() >= 10};
  }
  const std::vector<data::Conversation> all = data::read_conversations(path, Split::train, files);
  for (const data::Conversation& one : all) {
    const int64_t tokens =
        tokens_in(one.messages) + tokens_in(one.rejected) + std::ssize(one.text) / bytes_per_token;
    found.tokens += tokens;
    found.longest = std::max(found.longest, tokens);
  }
  found.kind = all[0].rejected.empty() ? DataKind::conversations : DataKind::pairs;
  found.examples = std::ssize(all);
  found.can_hold_out = all.size() >= 10;
  return found;
}

int64_t power_of_two_between(int64_t value, int64_t least, int64_t most) {
  return static_cast<int64_t>(
      std::bit_floor(static_cast<uint64_t>(std::clamp(value, least, most))));
}

/// Small data get small batches, since what is learned goes with the number of steps.
void plan_batches(const DataSurvey& data, int64_t context, bool is_on_gpu, nlohmann::json& recipe) {
  constexpr int64_t steps_in_epoch = 12;
  constexpr int64_t microbatch_tokens = 1024;
  const int64_t ranks = launched_ranks()->world_size();
  const int64_t batch_tokens = power_of_two_between(data.tokens / steps_in_epoch, 256, 8192);
  const int64_t row_tokens = data.kind == DataKind::conversations
                                 ? std::min<int64_t>(batch_tokens, 512)
                                 : data.tokens / data.examples + 1;
  const int64_t rows = data.kind == DataKind::pairs
                           ? power_of_two_between(data.examples / steps_in_epoch, 2, 32)
                           : std::max<int64_t>(batch_tokens / row_tokens, 1);
  const int64_t rows_at_once =
      std::max<int64_t>(microbatch_tokens / std::max(row_tokens, data.longest), 1);
  recipe["train_batch_size"] = round_up(rows, ranks);
  recipe["eval_batch_size"] = rows_at_once * ranks;
  // A GPU says when it is out of memory, while a host may kill the process.
  recipe["device_train_microbatch_size"] =
      is_on_gpu ? nlohmann::json("auto") : nlohmann::json(rows_at_once);
  recipe["max_duration"] = data.tokens > 2'000'000 ? "1ep" : data.tokens > 200'000 ? "2ep" : "3ep";

  const bool is_running = data.kind == DataKind::running_text;
  nlohmann::json dataset{
      {"drop_last", false},
      {"max_seq_len", std::min(context, is_running ? running_row_tokens
                                                   : data::ConversationOptions().max_seq_len)},
      {"val_fraction",
       data.can_hold_out ? std::min(0.1, 500.0 / static_cast<double>(data.examples)) : 0}};
  if (data.kind == DataKind::conversations) dataset["packed_tokens"] = row_tokens;
  const char* name = is_running ? "packed_text" : "conversations";
  recipe["train_dataset"][name] = dataset;
  if (!data.can_hold_out) return inform("there are too few examples to hold any out for scoring");
  recipe["val_dataset"][name] = nlohmann::json::object();
  if (!is_running) recipe["callbacks"].push_back("sample_answers");
}

}  // namespace

Recipe language_model_recipe(const FinetuneArguments& arguments, const tasks::ModelFolder& folder,
                             const Component& model, const RecipeOptions& options) {
  const DataSurvey data =
      survey(expand_home(options.datadir.value_or("")), file_options_among(options.overrides));
  const bool is_on_gpu = will_use_gpu(options);
  algorithms::LoraOptions lora{{.r = 16, .lora_alpha = 32}};
  bool has_adapters = false;
  for (const tasks::SavedComponent& surgery : tasks::recorded_surgeries(folder.metadata())) {
    if (surgery.name != nn::lora_surgery_name) continue;
    tasks::set_values(lora.describe(), surgery.options);
    has_adapters = true;
  }
  require<UsageError>(!has_adapters || !arguments.is_full,
                      "{} has adapters; for --full, export it as huggingface first", folder.name());

  const bool has_pairs = data.kind == DataKind::pairs;
  const double rate =
      (arguments.is_full ? 5e-5 : 1e-3) / (has_pairs ? 5 : 1) / (data.tokens > 200'000 ? 3 : 1);
  nlohmann::json recipe{{"load_path", arguments.model},
                        {"load_weights_only", true},
                        {"grad_clip_norm", 1},
                        {"seed", 17}};
  recipe["model"][model.info.name] = nlohmann::json::object();
  recipe["optimizers"]["adamw"] = {{"lr", rate}, {"weight_decay", 0}};
  recipe["schedulers"]["cosine_decay_with_warmup"]["t_warmup"] = "0.05dur";
  recipe["algorithms"] = nlohmann::json::array();
  if (!arguments.is_full)
    recipe["algorithms"].push_back({{"lora", nn::config_of_options(lora.describe())}});
  if (has_pairs) recipe["algorithms"].push_back("dpo");
  plan_batches(data, tasks::config_of(folder, model).max_tokens.value_or(INT64_MAX), is_on_gpu,
               recipe);

  const Recipe result = Recipe::parse(recipe.dump(2), "finetune", options);
  // A weight, its gradient and Adam's two moments.
  if (arguments.is_full && !is_on_gpu && result.get("zero_stage") != "3")
    tasks::check_decoder_fits(folder.directory(), 4 * sizeof(float));
  inform(
      "fine-tuning {} on {}, {}{}, for {} in batches of {} rows; the run's config.yaml has the "
      "whole recipe",
      folder.name(),
      data.kind == DataKind::running_text
          ? "running text"
          : fmt::format("{} {}", data.examples, has_pairs ? "preference pairs" : "conversations"),
      arguments.is_full ? "in all its weights"
      : has_adapters    ? "in the adapters that it has"
                        : "with LoRA",
      has_pairs ? ", by DPO" : "", result.get("max_duration"), result.get("train_batch_size"));
  return result;
}

}  // namespace stretto::recipes::commands
