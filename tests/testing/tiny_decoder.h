#pragma once

#include "stretto/nn/decoders.h"
#include "stretto/nn/weights.h"
#include "testing/files.h"
#include "testing/golden.h"
#include "testing/numbers.h"

namespace stretto::testing {

/// From a config.json, in evaluation mode, with patterns for weights.
inline std::shared_ptr<nn::Decoder> tiny_decoder(const json& config) {
  const TempDir folder;
  folder.write("config.json", config.dump());
  auto model = config.at("model_type") == "gpt2" ? nn::gpt2(nn::read_gpt2_config(folder.path()))
                                                 : nn::llama(nn::read_llama_config(folder.path()));
  fill_with_patterns(*model);
  model->eval();
  return model;
}

/// Makes `folder` that of a small Llama with a byte-level tokenizer and a chat template.
inline void write_tiny_chat_model(const TempDir& folder) {
  json config = read_golden("decoders")["llama"]["config"];
  config.update({{"vocab_size", 340}, {"max_position_embeddings", 200}});
  folder.write("config.json", config.dump());
  nn::save_weights(*tiny_decoder(config), folder / "model.safetensors");
  folder.write("tokenizer.json",
               read_golden("bpe")["small"]["as Llama 3's and Qwen's"]["definition"].dump());
  folder.write("tokenizer_config.json", R"({"eos_token": "[SEP]", "padding_side": "left"})");
  folder.write("chat_template.jinja",
               "{% for m in messages %}[CLS]{{ m.role }}: {{ m.content | trim }}{{ eos_token }}"
               "{% endfor %}{% if add_generation_prompt %}[CLS]assistant:{% endif %}");
}

}  // namespace stretto::testing
