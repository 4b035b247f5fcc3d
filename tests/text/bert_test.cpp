#include "stretto/nn/bert.h"

#include "core/files.h"
#include "core/text.h"
#include "stretto/stretto.h"
#include "testing/files.h"
#include "testing/language.h"
#include "testing/on_any_device.h"
#include "testing/training.h"

namespace stretto::testing {
namespace {

/// [real tokens, vocab_size]
Tensor real_logits(nn::Bert& model, Batch batch) {
  const NoGrad no_grad;
  model.eval();
  batch.targets = where(batch.extras.at("attention_mask") == 1, batch.inputs, -100);
  return model.forward_batch(batch);
}

std::shared_ptr<nn::Bert> masked_model_in(const fs::path& folder) {
  std::shared_ptr<nn::Bert> model = nn::bert_mlm(nn::read_bert_config(folder));
  nn::load_weights(*model, folder);
  return model;
}

}  // namespace

TEST_CASE("BERT trains as transformers does under Composer, with each method") {
  for (const json& expected : read_golden("bert_runs")) {
    for (const DType dtype : {DType::float64, DType::float32})
      check_bert_run(expected, Device::cpu(), dtype);
  }
}

TEST_CASE("a folder that transformers wrote loads unchanged, and is written back") {
  const json expected = read_golden("bert_functions")["saved_folder"];
  const auto model = masked_model_in(golden_path("bert"));
  CHECK(fingerprint_error(real_logits(*model, token_batch(3)), expected) < 1e-5);

  const TempDir directory;
  model->save_pretrained(directory / "again");
  CHECK(fingerprint_error(real_logits(*masked_model_in(directory / "again"), token_batch(3)),
                          expected) < 1e-5);
  const json theirs = json::parse(read_file(golden_path("bert/config.json"), 1 << 20));
  const json ours = json::parse(directory.read("again/config.json"));
  for (const auto& [key, value] : ours.items())
    CHECK_MESSAGE((key == "architectures" || value == theirs.at(key)), key);

  algorithms::apply_alibi(*model);
  CHECK_REFUSED(model->save_pretrained(directory / "changed"), "surgery");
}

TEST_CASE("the published BERT-base gives transformers' logits" * doctest::test_suite("published")) {
  const fs::path root = environment("STRETTO_PRETRAINED_DIR");
  if (root.empty()) return skip("STRETTO_PRETRAINED_DIR is not set");
  const fs::path folder = root / "bert-base-uncased";
  const auto sentences = read_golden("tokens")["sentences"].get<Strings>();
  const auto rows = data::unlabelled_text(data::texts({{sentences[0]}, {sentences[1]}}),
                                          data::WordPiece::load(folder), 32);
  const Tensor logits =
      real_logits(*masked_model_in(folder), data::loader(rows, {.batch_size = 2})->batch(0, 0));
  const auto expected = load_safetensors(golden_path("bert_base_logits.safetensors")).tensors;
  const Tensor some = slice(logits, 1, 0, logits.size(1), 61);
  CHECK(max(abs(some - expected.at("some"))).item() < 1e-3);
  CHECK(max(abs(topk(logits, 1).values - unsqueeze(expected.at("greatest"), 1))).item() < 1e-3);
}

TEST_CASE("another architecture is refused by name") {
  const TempDir directory;
  const auto read = [&](const std::string& settings) {
    directory.write("config.json", R"({"hidden_size": 8, )" + settings + "}");
    return nn::read_bert_config(directory.path());
  };
  CHECK(read(R"("hidden_act": "swish")").hidden_act == nn::Activation::silu);
  CHECK_REFUSED(read(R"("architectures": ["GPT2LMHeadModel"])"), "config.json", "GPT2LMHeadModel");
  CHECK_REFUSED(read(R"("model_type": "deberta")"), "deberta");
  CHECK_REFUSED(read(R"("position_embedding_type": "relative_key")"), "relative_key");

  CHECK_REFUSED(read(R"("hidden_act": "mish")"), "hidden_act", "mish");
  CHECK_REFUSED(read(R"("num_hidden_layers": 1000000000)"), "num_hidden_layers");
  CHECK_REFUSED(read(R"("a": )"), "config.json is not a model's configuration");
}

TEST_CASE("padding changes nothing, and only scored tokens reach the vocabulary") {
  const auto model = nn::bert_mlm(small_bert());
  fill_by_name(*model);
  model->eval();
  const Batch batch = token_batch(3);
  const Tensor scored = model->forward_batch(batch);
  CHECK(scored.shape() == Shape{sum(batch.targets != -100).item<int64_t>(), 150});

  Batch spoilt = batch;
  spoilt.inputs = where(batch.extras.at("attention_mask") == 1, batch.inputs, 9999);
  CHECK(relative_error(model->forward_batch(spoilt), scored) == 0);

  spoilt.targets = {};
  const Tensor every = reshape(model->forward_batch(spoilt), {-1, 150});
  Integers places;
  for (int64_t place = 0; const int64_t label : batch.targets.to_vector<int64_t>()) {
    if (label != -100) places.push_back(place);
    ++place;
  }
  CHECK(relative_error(index_select(every, 0, tensor(places)), scored) < 1e-5);
}

TEST_CASE("a batch with nothing to score has a loss of 0, and bad ids are named") {
  const auto model = nn::bert_mlm(small_bert());
  Batch batch = token_batch(2);
  batch.targets = batch.targets * 0 - 100;
  const Tensor loss = model->loss(model->forward_batch(batch), batch);
  loss.backward();
  CHECK(loss.item() == 0);
  CHECK_FAILS(model->forward(tensor<int64_t>({1, 150}, {1, 2})), "150", "vocab_size");
  CHECK_FAILS(model->forward(ones({1, 17}, {DType::int64})), "17", "max_position_embeddings");
  CHECK_FAILS(model->forward(ones({1, 4})), "integer token ids");
}

TEST_CASE("what attention keeps for its gradient grows linearly with the length") {
  const auto bytes_at = [](int64_t length) {
    const Tensor x = float_pattern({1, length, 1, 16}, 0).set_requires_grad();
    const int64_t before = memory_stats().allocated_bytes;
    const Tensor y = attention(x, x, x, {.alibi_slopes = alibi_slopes(1), .dropout = 0.1});
    return memory_stats().allocated_bytes - before;
  };
  const int64_t shorter = bytes_at(512);
  CHECK(shorter > 512 * 16 * 4);
  CHECK(bytes_at(2048) <= 4 * shorter);
}

TEST_CASE("durations and throughput count the real tokens") {
  const auto real = sum(token_batch(12).extras.at("attention_mask")).item<int64_t>();
  TrainerOptions options = small_bert_run(Time(std::to_string(2 * real) + "tok"));
  const auto log = in_memory_logger();
  options.loggers = {log};
  options.callbacks = {callbacks::speed_monitor({.window_size = 2})};
  Trainer trainer(options);
  trainer.fit();
  CHECK(trainer.state().timestamp.batch == 6);
  CHECK(trainer.state().timestamp.token == 2 * real);
  const std::string rate = "throughput/tokens_per_sec";
  CHECK(log->get_timeseries(rate)[rate].at(0) > 0);
}

TEST_CASE("microbatches weighed by their tokens give the whole batch's step") {
  const auto weights = [](int64_t microbatch) {
    TrainerOptions options = exact_bert_run("3ba");
    options.device_train_microbatch_size = microbatch;
    Trainer(options).fit();
    return all_weights(*options.model);
  };
  CHECK(relative_error(weights(1), weights(4)) < 1e-12);
}

TEST_CASE("an embedding's padding row gets no gradient") { check_padding_index(Device::cpu()); }

}  // namespace stretto::testing
