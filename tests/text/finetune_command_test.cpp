#include "stretto/tasks/export.h"
#include "stretto/tasks/generation.h"
#include "testing/finetuning.h"
#include "testing/shell.h"

namespace stretto::testing {
namespace {

/// With a model in "base", and its data in "sft.jsonl" and "dpo.jsonl".
class FinetuningShell : public Shell {
 public:
  FinetuningShell() {
    const TempDir model;
    write_tiny_chat_model(model);
    fs::copy(model.path(), "base");
    const json golden = read_golden("finetuning");
    directory.write("sft.jsonl", as_json_lines(golden["conversations"]));
    directory.write("dpo.jsonl", as_json_lines(golden["pairs"]));
  }

  Outcome finetune(const std::string& model, const std::string& data,
                   const std::string& run_directory, Strings more = {}) const {
    more.insert(more.begin(),
                {"finetune", "-m", model, "--datadir", data, "--run-dir", run_directory,
                 "device=cpu", "callbacks=[{sample_answers: {max_tokens: 3}}]"});
    return run(more);
  }
};

Tensor logits_from(const std::string& path) {
  return Predictor({.load_path = path, .device = Device::cpu()})(label_pattern({2, 9}, 0, 340));
}

}  // namespace

TEST_CASE("a fine-tuned run keeps only its adapters, and every export gives its logits") {
  const FinetuningShell shell;
  const Outcome trained = shell.finetune("base", "sft.jsonl", "run", {"save_interval=1ep"});
  REQUIRE_MESSAGE(trained.status == 0, trained.err);
  CHECK_MENTIONS(trained.err, "12 conversations, with LoRA");
  CHECK_MENTIONS(trained.out, "metrics/eval/LanguagePerplexity");
  CHECK_MENTIONS(shell.directory.read("run/report.html"), "Held-out answers",
                 "<th>Before<th>After");
  for (const char* file : {"run/weights.safetensors", "run/checkpoints/latest-rank0.safetensors"}) {
    for (const auto& entry : load_safetensors(file).tensors)
      CHECK_MESSAGE((entry.first.find("lora_") != std::string::npos ||
                     entry.first.find("model.") == std::string::npos),
                    entry.first);
  }
  const Tensor expected = logits_from("run");
  CHECK(relative_error(logits_from("base"), expected) > 0.01);
  for (const char* format : {"huggingface", "peft"}) {
    REQUIRE(shell.run({"export", "-m", "run", "--format", format, "-o", format}).status == 0);
    CHECK(relative_error(logits_from(format), expected) < 1e-5);
    CHECK(shell.run({"generate", "-m", format, "--max-tokens", "5", "a"}).out ==
          shell.run({"generate", "-m", "run", "--max-tokens", "5", "a"}).out);
    CHECK_MENTIONS(shell.run({"export", "-m", "run", "--format", format, "-o", format}).err,
                   "not an empty folder");
  }
  CHECK(json::parse(shell.directory.read("huggingface/config.json"))["model_type"] == "llama");
  CHECK_MENTIONS(shell.run({"export", "-m", "base", "--format", "peft", "-o", "new"}).err,
                 "not trained with LoRA");
  CHECK_MENTIONS(shell.run({"export", "-m", "run", "--format", "gguf", "-o", "sft.jsonl"}).err,
                 "is no GGUF file");
  CHECK(shell.run({"eval", "-f", "run"}).status == 0);

  // Preferences go on from those adapters, on the same base.
  REQUIRE(
      shell.finetune("peft", "dpo.jsonl", "preferred", {"algorithms.lora.frozen_bits=32"}).status ==
      0);
  fs::remove_all("run");
  fs::remove_all("peft");
  const Tensor preferred = logits_from("preferred");
  CHECK(relative_error(preferred, expected) > 1e-4);
  CHECK(relative_error(preferred, expected) < relative_error(preferred, logits_from("base")));

  {
    const Variable place("STRETTO_BASE_MODEL", "huggingface");
    CHECK(relative_error(logits_from("preferred"), preferred) == 0);
  }
  fs::rename("base", "moved");
  CHECK_REFUSED(logits_from("preferred"), "holds only what was trained", "/base",
                "STRETTO_BASE_MODEL");
  {
    const Variable place("STRETTO_BASE_MODEL", "moved");
    CHECK(relative_error(logits_from("preferred"), preferred) == 0);
  }
  fs::rename("huggingface", "base");
  CHECK_REFUSED(logits_from("preferred"), "are others");
}

TEST_CASE("a run that held nothing out is scored on the data that it is given") {
  const FinetuningShell shell;
  const json rows = read_golden("finetuning")["conversations"];
  shell.directory.write("few.jsonl", as_json_lines(json::array({rows[0], rows[1]})));
  CHECK_MENTIONS(shell.finetune("base", "few.jsonl", "run", {"max_duration=1ba"}).err,
                 "too few examples");
  const auto loss_of = [&](const char* data) {
    const Outcome outcome = shell.run({"eval", "-m", "run", "--datadir", data});
    REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
    return json::parse(outcome.out)["metrics/eval/LanguagePerplexity"].get<double>();
  };
  CHECK(loss_of("few.jsonl") != loss_of("sft.jsonl"));
}

TEST_CASE("a fine-tuning that has stopped goes on to the same bits") {
  const FinetuningShell shell;
  int count = 0;
  for (Strings how :
       {Strings{"sft.jsonl", "algorithms=[{lora: {lora_dropout: 0.2, frozen_bits: 8}}]"},
        Strings{"dpo.jsonl"}, Strings{"dpo.jsonl", "--full"}}) {
    const std::string data = how[0];
    const std::string run = fmt::format("run{}", ++count);
    how[0] = "autoresume=true";
    how.insert(how.end(),
               {"max_duration=6ba", "save_interval=3ba", "save_filename=ba{batch}.safetensors"});
    const Outcome whole = shell.finetune("base", data, run, how);
    REQUIRE_MESSAGE(whole.status == 0, whole.err);
    const Tensor expected = logits_from(run);
    for (const char* file : {"weights.safetensors", "model.safetensors",
                             "checkpoints/ba6.safetensors", "checkpoints/latest-rank0.safetensors"})
      fs::remove(fs::path(run) / file);
    CHECK_MENTIONS(shell.finetune("base", data, run, how).err, "after 3 batches");
    CHECK(relative_error(logits_from(run), expected) == 0);
  }
}

TEST_CASE("PEFT's adapters give PEFT's logits, or are refused by name") {
  const json adapters = read_golden("finetuning")["adapters"];
  for (const auto& entry : adapters.items()) {
    INFO(entry.key());
    const TempDir base;
    json config = read_golden("decoders")[entry.key()]["config"];
    config["vocab_size"] = 340;
    base.write("config.json", config.dump());
    nn::save_weights(*tiny_decoder(config), base / "model.safetensors");
    const TempDir adapter;
    StateDict tensors;
    for (const json& tensor : entry.value()["shapes"]) {
      const Tensor values =
          float_pattern({tensor[1][0].get<int64_t>(), tensor[1][1].get<int64_t>()},
                        std::ssize(tensors), -0.2, 0.2);
      tensors[tensor[0]] = values;
    }
    save_safetensors(adapter / "adapter_model.safetensors", tensors);
    const auto logits_with = [&](const json& patch) {
      json settings = entry.value()["config"];
      settings["base_model_name_or_path"] = base.path();
      settings.merge_patch(patch);
      adapter.write("adapter_config.json", settings.dump());
      return logits_from(adapter.path());
    };
    CHECK(fingerprint_error(logits_with(json::object()), entry.value()["logits"]) < 1e-5);
    CHECK_REFUSED(logits_with({{"use_dora", true}}), "use_dora");
    CHECK_REFUSED(logits_with({{"alpha_pattern", {{"q_proj", 2}}}}), "alpha_pattern");
    CHECK_REFUSED(logits_with({{"init_lora_weights", "pissa"}}), "pissa");
    CHECK_REFUSED(logits_with({{"base_model_name_or_path", "/nowhere"}}), "/nowhere");
  }
}

TEST_CASE("the tiny recipes learn a vocabulary and a text, and their runs generate") {
  const Shell shell;
  std::string text;
  for (int i = 0; i < 400; ++i) text += fmt::format("{} little pigs went to market.\n", i % 50);
  shell.directory.write("book.txt", text);
  for (const char* recipe : {"gpt_tiny", "gpt_tiny_sped_up"}) {
    const Outcome trained =
        shell.run({"train", "-f", recipe, "--datadir", "book.txt", "--run-dir", recipe,
                   "device=cpu", "max_duration=60ba", "model.gpt2.n_layer=1",
                   "model.gpt2.n_embd=32", "model.gpt2.vocab_size=300", "tokenizer.vocab_size=300",
                   "train_dataset.packed_text.max_seq_len=16", "optimizers.adamw.lr=0.02"});
    REQUIRE_MESSAGE(trained.status == 0, trained.err);
    CHECK(shell.run({"generate", "-m", recipe, "--max-tokens", "4", "7 little pigs"}).out ==
          " went to market.\n");
  }
  CHECK_MENTIONS(
      shell.run({"export", "-m", "gpt_tiny_sped_up", "--format", "gguf", "-o", "a.gguf"}).err,
      "QkNorm");
  CHECK(shell
            .run({"finetune", "-m", "gpt_tiny_sped_up", "--datadir", "book.txt", "--run-dir",
                  "more", "max_duration=2ba", "device=cpu"})
            .status == 0);
  // A run may be trained on, so it is no base to depend on.
  fs::remove_all("gpt_tiny_sped_up");
  CHECK(shell.run({"generate", "-m", "more", "--max-tokens", "1", "7"}).status == 0);
}

}  // namespace stretto::testing
