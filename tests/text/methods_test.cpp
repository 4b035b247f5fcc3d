#include "testing/methods.h"

#include "stretto/stretto.h"
#include "testing/language.h"
#include "testing/ranks.h"
#include "testing/resuming.h"

namespace stretto::testing {
namespace {

TrainerOptions run_with_language_methods(const Strings& names, const Time& max_duration) {
  TrainerOptions options = small_bert_run(max_duration);
  for (const std::string& name : names) {
    options.algorithms.push_back(make_method(name, language_options().at(name)));
    if (name.ends_with("layernorm")) options.precision = Precision::amp_bf16;
  }
  return options;
}

Strings language_method_names() {
  Strings names;
  for (const auto& [name, options] : language_options().items()) names.push_back(name);
  return names;
}

}  // namespace

TEST_CASE("a low-precision layer norm gives Composer's output, and a fused one the same") {
  const json expected = read_golden("bert_functions")["low_precision_layernorm"];
  for (const auto apply :
       {algorithms::apply_low_precision_layernorm, algorithms::apply_fused_layernorm}) {
    const auto model = nn::sequential({nn::layer_norm({48})});
    fill_by_name(*model);
    const Tensor x = float_pattern({7, 48}, 0, -1, 3);
    const Tensor plain = model->forward(x);
    CHECK(apply(*model) == 1);
    CHECK(relative_error(model->forward(x), plain) == 0);
    const Autocast autocast(DType::bfloat16);
    CHECK(model->forward(x).dtype() == DType::bfloat16);
    CHECK(fingerprint_error(model->forward(x), expected) < 1e-3);
  }
}

TEST_CASE("the language methods train together in any order, and their weights carry them") {
  Strings names = language_method_names();
  for (size_t turn = 0; turn < names.size(); ++turn) {
    std::ranges::rotate(names, names.begin() + 1);
    const Messages messages;
    Trainer trainer(run_with_language_methods(names, "4ep"));
    const double before = trainer.eval().at("LanguageCrossEntropy");
    trainer.fit();
    CHECK(trainer.state().eval_metric("LanguageCrossEntropy") < before);
    CHECK(messages.text.find("nothing") == std::string::npos);

    const TempDir directory;
    trainer.save_weights(directory / "weights");
    TrainerOptions plain = small_bert_run("1ep");
    plain.precision = Precision::amp_bf16;
    plain.load_path = directory / "weights";
    plain.load_weights_only = true;
    CHECK(Trainer(plain).eval() == trainer.eval());
  }
}

TEST_CASE("BERT resumes to the same bits, with dropout and with each method") {
  for (const std::string& name : language_method_names()) {
    INFO(name);
    const auto weights = [&](bool pauses) {
      const TempDir directory;
      for (int start = 0;; ++start) {
        seed_all(1);  // Gated layers start from new weights.
        TrainerOptions options = run_with_language_methods({name}, "3ep");
        options.run_directory = directory.path();
        options.save_folder = "saved";
        options.autoresume = true;
        if (pauses) pause_at(options, 4);
        Trainer trainer(options);
        trainer.fit();
        if (trainer.state().status == FitStatus::paused) continue;
        CHECK((start >= 2) == pauses);
        return all_weights(*options.model);
      }
    };
    CHECK(relative_error(weights(true), weights(false)) == 0);
  }
}

TEST_CASE("two ranks train BERT as one does, though their rows have other numbers of tokens") {
  const auto weights_on = [](const CommunicatorPtr& ranks) {
    TrainerOptions options = exact_bert_run("2ep");
    options.algorithms = {
        make_method("seq_length_warmup", language_options()["seq_length_warmup"])};
    options.train_dataloader = data::loader(options.train_dataloader->dataset(),
                                            {.batch_size = ranks ? 2 : 4, .shuffle = true});
    options.communicator = ranks;
    Trainer trainer(options);
    trainer.fit();
    const auto tokens = static_cast<double>(trainer.state().timestamp.token);
    return concatenate(
        {all_weights(*options.model),
         tensor(Doubles{trainer.state().eval_metric("LanguageCrossEntropy"), tokens / 100})});
  };
  const Tensor alone = weights_on(nullptr);
  on_threads(2, [&](const CommunicatorPtr& ranks) {
    CHECK(relative_error(weights_on(ranks), alone) < 1e-9);
  });
}

TEST_CASE("with ALiBi a model reads rows longer than it had positions for") {
  const auto model = nn::bert_mlm(small_bert());
  CHECK(algorithms::apply_alibi(*model) == 2);
  CHECK(model->forward(ones({1, 40}, {DType::int64})).shape() == Shape{1, 40, 150});

  const Messages messages;
  nn::load_state_dict(*nn::bert_mlm(small_bert()), model->state_dict());
  CHECK_MENTIONS(messages.text, "no positions", "apply_alibi");
}

TEST_CASE("the language methods say so when they meet images") {
  const Messages messages;
  const nn::ModelPtr network = network_for_methods();
  CHECK(algorithms::apply_alibi(*network) == 0);
  CHECK(algorithms::apply_gated_linear_units(*network) == 0);
  CHECK(algorithms::apply_low_precision_layernorm(*network) == 0);
  CHECK_MENTIONS(messages.text, "no nn::SelfAttention", "no feed-forward", "no layer norm");
  CHECK_REFUSED(Trainer(run_with_methods({algorithms::seq_length_warmup()}, "1ba")).fit(),
                "seq_length_warmup", "token ids");
  CHECK_REFUSED(algorithms::set_batch_sequence_length(token_batch(2, 3), 4, {.truncate = false}),
                "cannot be cut into other rows");
}

}  // namespace stretto::testing
