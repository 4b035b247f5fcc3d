#include "core/check.h"
#include "core/text.h"
#include "stretto/stretto.h"
#include "testing/language.h"
#include "testing/shell.h"

namespace stretto::testing {
namespace {

Outcome pretrain(const Shell& shell, const std::string& recipe, const std::string& run,
                 const Strings& more = {}) {
  shell.directory.write("story.txt", predictable_text(400));
  Strings arguments{"train",
                    "-f",
                    recipe,
                    "--datadir",
                    "story.txt",
                    "--run-dir",
                    run,
                    "model.bert_mlm.hidden_size=32",
                    "model.bert_mlm.num_hidden_layers=1",
                    "model.bert_mlm.intermediate_size=32",
                    "train_dataset.masked_text.max_seq_len=12",
                    "train_batch_size=16",
                    "max_duration=2ba"};
  arguments.insert(arguments.end(), more.begin(), more.end());
  return shell.run(arguments);
}

json prediction(const Outcome& outcome) {
  REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
  return json::parse(outcome.out);
}

}  // namespace

TEST_CASE("a text is learned, its blanks are filled, and its model is fine-tuned") {
  const Shell shell;
  const Outcome trained = pretrain(shell, "bert_tiny_mlm_sped_up", "story",
                                   {"max_duration=600ba", "optimizers.adamw.lr=0.01",
                                    "train_dataset.masked_text.mlm_probability=0.3"});
  REQUIRE_MESSAGE(trained.status == 0, trained.err);
  const json filled =
      prediction(shell.run({"predict", "-f", "story", "Foxes jump over [MASK] dogs and"}));
  CHECK(filled["output"] == "Foxes jump over lazy dogs and");
  CHECK_MENTIONS(shell.run({"predict", "-f", "story", "no blank"}).err, "has no [MASK]");

  shell.directory.write("reviews.csv", labelled_reviews(80));
  const Outcome tuned =
      shell.run({"train", "-f", "bert_finetune", "--datadir", "reviews.csv", "load_path=story",
                 "--run-dir", "tuned", "optimizers.adamw.lr=0.01", "max_duration=10ep"});
  REQUIRE_MESSAGE(tuned.status == 0, tuned.err);
  CHECK_MENTIONS(shell.directory.read("tuned/metrics.jsonl"), "F1Score", "MatthewsCorrCoef");
  fs::remove(shell.directory / "reviews.csv");
  CHECK(prediction(shell.run({"predict", "-f", "tuned", "foxes jump then"}))["class"] == "awake");
  CHECK(prediction(shell.run({"predict", "-f", "tuned", "foxes sleep then"}))["class"] == "asleep");
}

TEST_CASE("a run of a standard BERT is a Hugging Face model folder") {
  const Shell shell;
  REQUIRE(pretrain(shell, "bert_tiny_mlm", "run").status == 0);
  const nn::BertOptions options = nn::read_bert_config("run");
  CHECK(options.vocab_size ==
        std::ssize(split(trimmed(shell.directory.read("run/vocab.txt")), '\n')));
  CHECK(nn::load_weights(*nn::bert_mlm(options), "run/model.safetensors").missing.empty());
}

TEST_CASE("a run goes on with its own vocabulary, and never with one learned from other text") {
  const Shell shell;
  REQUIRE(pretrain(shell, "bert_tiny_mlm", "run", {"tokenizer.vocab_size=40"}).status == 0);
  const std::string vocabulary = shell.directory.read("run/vocab.txt");
  shell.directory.write("other.txt", labelled_reviews(400) + predictable_text(50));
  const Strings more{"tokenizer.vocab_size=40", "autoresume=true", "max_duration=3ba",
                     "train_dataset.masked_text.datadir=other.txt"};
  CHECK(pretrain(shell, "bert_tiny_mlm", "run", more).status == 0);
  CHECK(shell.directory.read("run/vocab.txt") == vocabulary);
  fs::remove(shell.directory / "run/vocab.txt");
  CHECK_MENTIONS(pretrain(shell, "bert_tiny_mlm", "run", more).err, "another vocabulary");

  shell.directory.write("published/config.json", "theirs");
  CHECK_MENTIONS(pretrain(shell, "bert_tiny_mlm", "published", {"autoresume=true"}).err,
                 "files that a run would replace");
  CHECK(shell.directory.read("published/config.json") == "theirs");
}

TEST_CASE("texts are held out only of a file that is also trained on") {
  const Shell shell;
  REQUIRE(pretrain(shell, "bert_tiny_mlm", "story").status == 0);
  for (const char* name : {"reviews.csv", "moved/reviews.csv"})
    shell.directory.write(name, labelled_reviews(40));
  const auto other_reviews = [](int rows) {
    std::string table = "text,label\n";
    for (int row = 0; row < rows; ++row) table += fmt::format("foxes jump {},awake\n", row);
    return table;
  };
  shell.directory.write("unseen.csv", other_reviews(41));
  const auto finetune = [&](const std::string& run, const std::string& override) {
    return prediction(
        shell.run({"train", "-f", "bert_finetune", "--datadir", "reviews.csv", "--run-dir", run,
                   "load_path=story", "max_duration=1ep", "train_batch_size=4", override}));
  };
  CHECK(finetune("shared", "seed=1")["time/batch"] == 9);
  CHECK(finetune("apart", "val_dataset.labelled_text.datadir=unseen.csv")["time/batch"] == 10);
  const auto evaluated = [&](const std::string& file) {
    return prediction(shell.run({"eval", "-f", "shared", "--datadir", file}))["samples"];
  };
  CHECK(evaluated("moved/reviews.csv") == 4);
  CHECK(evaluated("unseen.csv") == 41);
  shell.directory.write("later/reviews.csv", other_reviews(30));
  CHECK(evaluated("later/reviews.csv") == 30);
}

TEST_CASE("a model with one output gives its score") {
  const Shell shell;
  nn::BertOptions sizes = small_bert();
  sizes.num_labels = 1;
  const auto model = nn::bert_classification(sizes);
  fill_by_name(*model);
  model->save_pretrained("scorer");
  data::WordPiece({"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a"}).save("scorer");
  model->eval();
  const json scored = prediction(shell.run({"predict", "-f", "bert_finetune", "--weights", "scorer",
                                            "train_dataset.labelled_text.max_seq_len=16", "a"}));
  CHECK(scored["score"].get<double>() ==
        doctest::Approx(model->forward(tensor<int64_t>({2, 5, 3}, {1, 3})).item()));
}

TEST_CASE("texts reach predict as they were typed") {
  const Shell shell;
  REQUIRE(pretrain(shell, "bert_tiny_mlm", "run").status == 0);
  for (const std::string text : {"[MASK]", "[MASK], then [MASK]", " x=[MASK]"})
    CHECK(prediction(shell.run({"predict", "-f", "run", text}))["input"] == text);
  shell.directory.write("blanks.txt", "\nred [MASK]\n");
  CHECK(prediction(shell.run({"predict", "-f", "run", "blanks.txt"}))["source"] == "blanks.txt:2");
}

TEST_CASE("the language metrics can be watched, and what cannot work on text is refused at once") {
  const Shell shell;
  const auto run = [&](const std::string& name, const Strings& more) {
    return pretrain(shell, "bert_tiny_mlm", name, more);
  };
  CHECK(run("a", {"metrics=null", "save_best_metric=LanguagePerplexity"}).status == 0);
  for (const auto& [override, cause] :
       {std::pair("save_best_metric=CrossEntropy", "LanguageCrossEntropy"),
        {"algorithms=mixup", "mixup is for images"},
        {"algorithms=label_smoothing", "not bert_mlm"}}) {
    const Outcome refused = run("b", {override});
    CHECK(refused.status == 2);
    CHECK_MENTIONS(refused.err, cause);
  }
}

TEST_CASE("validation never falls back on other text than training's") {
  const Shell shell;
  const auto loaded = [](const Strings& overrides) {
    return recipes::Recipe::load("bert_tiny_mlm", {.overrides = overrides});
  };
  CHECK(fs::path(loaded({"train_dataset.masked_text.datadir=books"})
                     .get("val_dataset.masked_text.datadir"))
            .filename() == "books");
  data::WordPiece({"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"}).save("words");
  CHECK_REFUSED(
      loaded({"tokenizer.vocab=words", "train_dataset.masked_text.local=shards"}).for_training(),
      "give val_dataset a remote");
}

TEST_CASE("text without a vocabulary, and weights of another kind, are refused") {
  const Shell shell;
  CHECK_MENTIONS(pretrain(shell, "bert_tiny_mlm", "a", {"tokenizer.vocab_size=null"}).err,
                 "needs a vocabulary");
  shell.directory.write("gpt/config.json", R"({"architectures": ["GPT2LMHeadModel"]})");
  shell.directory.write("reviews.csv", labelled_reviews(8));
  const auto finetune = [&](const std::string& weights) {
    return shell.run(
        {"train", "-f", "bert_finetune", "--datadir", "reviews.csv", "load_path=" + weights});
  };
  CHECK_MENTIONS(finetune("gpt").err, "GPT2LMHeadModel");
  CHECK_MENTIONS(finetune("absent").err, "no weights at", "absent");
}

TEST_CASE("the published BERT-base knows the capital of France" *
          doctest::test_suite("published")) {
  const fs::path root = environment("STRETTO_PRETRAINED_DIR");
  if (root.empty()) return skip("STRETTO_PRETRAINED_DIR is not set");
  const json filled =
      prediction(Shell().run({"predict", "-f", "bert_base_mlm", "--weights",
                              root / "bert-base-uncased", "The capital of France is [MASK]."}));
  CHECK(filled["output"] == "The capital of France is paris.");
}

}  // namespace stretto::testing
