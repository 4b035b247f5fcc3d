#pragma once

#include "stretto/algorithms/dpo.h"
#include "stretto/algorithms/lora.h"
#include "stretto/autograd/ops.h"
#include "stretto/data/bpe.h"
#include "stretto/data/conversations.h"
#include "stretto/trainer/trainer.h"
#include "testing/tiny_decoder.h"

namespace stretto::testing {

inline std::string as_json_lines(const json& rows) {
  std::string lines;
  for (const json& row : rows) lines += row.dump() + "\n";
  return lines;
}

/// One of the "runs" in the golden file, such as "sft, lora".
inline TrainerOptions finetuning_run(const std::string& name, int ranks = 1,
                                     int64_t packed_tokens = 0) {
  const TempDir folder;
  write_tiny_chat_model(folder);
  const bool is_dpo = name.starts_with("dpo");
  const auto file = folder.write(
      "rows.jsonl", as_json_lines(read_golden("finetuning")[is_dpo ? "pairs" : "conversations"]));
  const auto rows = std::make_shared<data::ConversationRows>(
      data::read_conversations(file, Split::train, {.val_fraction = 0}),
      data::load_bpe_tokenizer(folder.path()),
      data::ConversationOptions{.packed_tokens = packed_tokens});

  TrainerOptions options;
  options.model = tiny_decoder(json::parse(folder.read("config.json")));
  if (name.ends_with("lora")) {
    const nn::LoraOptions adapters{.r = 4, .lora_alpha = 8};
    nn::apply_lora(*options.model, adapters);
    const nn::Named<Tensor> both = nn::lora_parameters(*options.model);
    for (int64_t i = 0; i < std::ssize(both) / 2; ++i)
      copy_(both[2 * i].second.detach(), float_pattern(both[2 * i].second.shape(), i, -0.2, 0.2));
    options.algorithms = {algorithms::lora({adapters})};
  }
  if (is_dpo) options.algorithms.push_back(algorithms::dpo());
  options.train_dataloader = data::loader(
      rows, {.batch_size = packed_tokens > 0 ? rows->size() : 6 / ranks, .num_workers = 0});
  options.optimizer = optim::adamw(options.model->parameters(), {.lr = 0.01, .weight_decay = 0});
  options.max_duration = "10ba";
  options.grad_clip_norm = 1;
  options.device = Device::cpu();
  return options;
}

}  // namespace stretto::testing
