#include "nn/decoder_configs.h"
#include "stretto/autograd/ops.h"
#include "stretto/tasks/predictor.h"
#include "testing/checks.h"
#include "testing/on_any_device.h"
#include "testing/tiny_decoder.h"

namespace stretto::testing {

TEST_CASE("decoders have the names, the logits and the gradients of those in transformers") {
  const json golden = read_golden("decoders");
  for (const auto& entry : golden.items()) {
    const json& expected = entry.value();
    // Written by hand, and as transformers saves that.
    for (const char* form : {"config", "saved"}) {
      INFO(entry.key(), ", ", std::string(form));
      const auto model = tiny_decoder(expected[form]);
      const Batch batch{label_pattern({2, 9}, 0, 50),
                        label_pattern({2, 9}, 1, 50),
                        {{"attention_mask", ones({2, 9}, {DType::int64})}}};
      batch.targets[{0, indexing::Slice(0, 4)}] = -100;
      batch.extras.at("attention_mask")[{1, 2}] = 0;
      const Tensor logits = model->forward_batch(batch);
      CHECK(fingerprint_error(logits, expected["logits"]) < 1e-5);
      model->loss(logits, batch).backward();
      Strings names;
      Tensors gradients;
      for (const auto& [name, parameter] : model->named_parameters()) {
        names.push_back(name);
        gradients.push_back(parameter.grad().flatten());
      }
      CHECK(names == expected["names"].get<Strings>());
      CHECK(fingerprint_error(concatenate(gradients), expected["gradients"]) < 1e-5);
    }
  }
}

TEST_CASE("a cache gives the logits of a whole pass") {
  const json golden = read_golden("decoders");
  for (const auto& entry : golden.items()) {
    INFO(entry.key());
    check_cached_logits(*tiny_decoder(entry.value()["config"]), Device::cpu(), 70);
  }
}

TEST_CASE("a decoder's folder loads, with the configuration that Stretto writes too") {
  const json golden = read_golden("decoders");
  const Tensor tokens = label_pattern({1, 9}, 0, 50);
  for (const auto& entry : golden.items()) {
    INFO(entry.key());
    const TempDir folder;
    const auto model = tiny_decoder(entry.value()["config"]);
    nn::save_weights(*model, folder / "model.safetensors");
    folder.write("config.json", entry.value()["saved"].dump());
    nn::write_config(folder.path(), entry.key() == "gpt2"
                                        ? nn::config_of(nn::read_gpt2_config(folder.path()))
                                        : nn::config_of(nn::read_llama_config(folder.path())));
    CHECK(relative_error(Predictor({.load_path = folder.path()})(tokens),
                         Predictor({.model = model})(tokens)) == 0);
  }
}

TEST_CASE("the first files of GPT-2 load, and a tied head must equal the embeddings") {
  const auto model = tiny_decoder(read_golden("decoders")["gpt2"]["config"]);
  StateDict bare{{"h.0.attn.bias", ones({1, 1, 4, 4})}};
  for (const auto& [name, value] : model->state_dict())
    bare[name.substr(name.find('.') + 1)] = value * 2;
  bare["lm_head.weight"] = bare.at("wte.weight").clone();
  nn::load_state_dict(*model, bare);
  CHECK(relative_error(model->state_dict().at("transformer.h.0.attn.c_attn.bias"),
                       bare.at("h.0.attn.c_attn.bias")) == 0);
  bare["lm_head.weight"] += 1;
  CHECK_REFUSED(nn::load_state_dict(*model, bare), "unexpected: lm_head.weight");
  CHECK_REFUSED((*model)(zeros({1, 1025}, {DType::int64})), "1025 tokens", "n_positions, 1024");
}

TEST_CASE("a configuration that Stretto cannot follow is refused by name") {
  const json usual = read_golden("decoders")["llama"]["config"];
  const TempDir folder;
  nn::save_weights(*tiny_decoder(usual), folder / "model.safetensors");
  const auto write = [&](const char* patch) {
    json config = usual;
    config.merge_patch(json::parse(patch));
    folder.write("config.json", config.dump());
  };
  for (const auto& [patch, cause] : std::map<std::string, std::string>{
           {R"({"rope_scaling": {"type": "dynamic", "factor": 2}})", "the rope_type 'dynamic'"},
           {R"({"partial_rotary_factor": 0.5})", "partial_rotary_factor"},
           {R"({"hidden_act": "gelu"})", "hidden_act"},
           {R"({"quantization_config": {"bits": 4}})", "quantization_config"},
           {R"({"architectures": ["LlamaForSequenceClassification"]})",
            "LlamaForSequenceClassification"},
           {R"({"model_type": "gemma"})", "the architecture 'gemma'"},
           {R"({"num_key_value_heads": 2})", "no multiple"},
           {R"({"hidden_size": 0})", "hidden_size"},
           {R"({"hidden_size": 3000000, "num_hidden_layers": 1000})", "GB of memory"}}) {
    write(patch.c_str());
    const std::string& expected = cause;
    CHECK_REFUSED(Predictor({.load_path = folder.path()}), expected);
  }
  write(R"({"rope_theta": 7})");
  CHECK_REFUSED(nn::load_weights(*tiny_decoder(usual), folder.path()), "rope_theta = 7.0", "50.0");
}

}  // namespace stretto::testing
