#include "core/files.h"
#include "nn/folder_files.h"
#include "testing/classifiers.h"

// An architecture, a task and a tokenizer that a program adds.
namespace stretto::testing {
namespace {

/// A token for each letter of an alphabet, with no special token but the padding.
class Letters : public data::Tokenizer {
 public:
  explicit Letters(const std::string& alphabet) : alphabet_(alphabet) {
    for (const char letter : alphabet) tokens_.emplace_back(1, letter);
  }

  std::vector<int64_t> encode(std::string_view text) const override {
    std::vector<int64_t> ids;
    for (const char letter : text) {
      if (const size_t place = alphabet_.find(letter); place != std::string::npos)
        ids.push_back(static_cast<int64_t>(place) + 1);
    }
    return ids;
  }
  std::string decode(const std::vector<int64_t>& ids) const override {
    std::string text;
    for (const int64_t id : ids) text += tokens_.at(id);
    return text;
  }
  const Strings& tokens() const override { return tokens_; }
  void save(const fs::path& folder, std::optional<int64_t> /*length*/) const override {
    write_file(folder / "letters.txt", alphabet_);
  }

 private:
  std::string alphabet_;
  Strings tokens_{"<pad>"};
};

class LettersFormat : public data::TokenizerFormat {
 public:
  std::vector<Option> describe() override { return {{"leave_out", leave_out_, "Letters to skip"}}; }
  Strings file_names() const override { return {"letters.txt"}; }

  data::TokenizerPtr load(const fs::path& folder) const override {
    return std::make_shared<Letters>(read_file(folder / "letters.txt", 256));
  }
  data::TokenizerPtr learn(const data::Dataset& texts, int64_t /*size*/) const override {
    std::string alphabet;
    for (int64_t i = 0; i < texts.size(); ++i) {
      const data::Text text = data::text_at(texts, i);
      for (const char letter : text.text) {
        if ((alphabet + leave_out_).find(letter) == std::string::npos) alphabet += letter;
      }
    }
    return std::make_shared<Letters>(alphabet);
  }

 private:
  std::string leave_out_;
};

/// Sums the embeddings of a row's tokens, and maps that to its outputs.
class TokenSum : public nn::Module {
 public:
  TokenSum(int64_t tokens, int64_t width, int64_t outputs)
      : embedding_(add_module("embedding", nn::embedding({tokens, width}))),
        head_(add_module("head", nn::linear({width, outputs}))) {}

  Tensor forward(const Tensor& ids) override { return head_(sum(embedding_(ids), 1)); }

 private:
  nn::Child embedding_;
  nn::Child head_;
};

class TokenSumArchitecture : public tasks::Architecture {
 public:
  std::vector<Option> describe() override {
    return {{"width", width_, "Of the embeddings"}, {"outputs", outputs_, "Of the head"}};
  }
  std::string model_type() const override { return "token_sum"; }

  nn::ModelPtr make(const tasks::Context& context) const override {
    const int64_t outputs = outputs_.value_or(std::ssize(context.class_names));
    return tasks::model_for(std::make_shared<TokenSum>(context.tokenizer->size(), width_, outputs),
                            tasks::classification());
  }

 private:
  int64_t width_ = 8;
  std::optional<int64_t> outputs_;
};

/// A regression of the one output onto the label, which is a count.
class Counting : public tasks::Task {
 public:
  std::vector<Option> describe() override { return {{"unit", unit_, "What is counted"}}; }

  Tensor loss(const Tensor& outputs, const Batch& batch) const override {
    return mean(square(flatten(outputs) - batch.targets));
  }
  std::vector<MetricPtr> metrics() const override {
    const auto miss = [](const Tensor& outputs, const Batch& batch) {
      return abs(flatten(outputs) - batch.targets);
    };
    return {metrics::mean_of("Miss", miss, Comparison::less)};
  }
  tasks::Prediction predict(const Tensor& outputs,
                            const tasks::PredictionContext& /*context*/) const override {
    return tasks::Prediction().set(unit_, static_cast<int64_t>(std::llround(outputs.item())));
  }

 private:
  std::string unit_ = "count";
};

/// Its table has every word of five letters a and b, labelled with its number of a's.
class ToyShell : public Shell {
 public:
  ToyShell() {
    registry.models.add<TokenSumArchitecture>({"token_sum"});
    registry.tasks.add<Counting>({"counting"});
    registry.tokenizers.add<LettersFormat>({"letters"});
    std::string table = "text,label\n";
    for (int word = 0; word < 32; ++word) {
      std::string text;
      for (int place = 0; place < 5; ++place) text += word / (1 << place) % 2 == 0 ? 'a' : 'b';
      table += fmt::format("{}!,{}\n", text, std::ranges::count(text, 'a'));
    }
    directory.write("words/train.csv", table);
    directory.write("words/val.csv", table);
    directory.write("toy.yaml", R"(
model: {token_sum: {width: 4, outputs: 1}}
task: {counting: {unit: letters_a}}
tokenizer: {type: letters, vocab_size: 16, leave_out: "!"}
train_dataset: {labelled_text: {datadir: words, max_seq_len: 5}}
val_dataset: labelled_text
optimizers: {adam: {lr: 0.05}}
max_duration: 60ep
eval_interval: 30ep
save_interval: 30ep
train_batch_size: 16
seed: 1
progress_bar: false
)");
  }

  Outcome train_toy(const Strings& more = {}) const {
    Strings arguments{"train", "-f", "toy.yaml", "--run-dir", "run"};
    arguments.insert(arguments.end(), more.begin(), more.end());
    return run(arguments);
  }
};

}  // namespace

TEST_CASE("a program's own architecture, task and tokenizer train, and predict from the run") {
  const ToyShell shell;
  const json trained = result_of(shell.train_toy({"save_best_metric=Miss"}));
  CHECK(trained["metrics/eval/Miss"] < 0.1);
  CHECK(!trained.contains("metrics/eval/Accuracy"));
  CHECK(shell.directory.read("run/letters.txt") == "ab");
  CHECK(result_of(shell.run({"eval", "-f", "run"}))["metrics/eval/Miss"] ==
        trained["metrics/eval/Miss"]);

  fs::remove_all("words");
  CHECK(shell.run({"predict", "-f", "run", "abaab", "bbbba"}).out ==
        "{\"input\": \"abaab\", \"letters_a\": 3}\n{\"input\": \"bbbba\", \"letters_a\": 1}\n");
  const Predictor predictor({.load_path = "run", .registry = shell.registry});
  CHECK(predictor.predict("aabaa").get<int64_t>("letters_a") == 4);

  // The weights record the task, and config.json the width.
  CHECK(result_of(shell.run({"predict", "-f", "toy.yaml", "--weights", "run", "task=null",
                             "babab"}))["letters_a"] == 2);
  fs::remove("run/config.yaml");
  const Predictor from_config({.load_path = "run", .registry = shell.registry});
  const Tensor ids = tensor<int64_t>({1, 1, 2, 1, 2}, {1, 5});
  CHECK(from_config(ids).item() == predictor(ids).item());
  CHECK(from_config.task()->metrics().at(0)->name() == "Miss");
}

TEST_CASE("a program's own architecture classifies by its own task, with the data's classes") {
  const ToyShell shell;
  const json trained = result_of(shell.train_toy(
      {"task=null", "model.token_sum.outputs=null", "max_duration=2ep", "eval_interval=2ep"}));
  CHECK(trained.contains("metrics/eval/Accuracy"));
  const json guess = result_of(shell.run({"predict", "-f", "run", "--top", "9", "aabab"}));
  CHECK(guess["top"].size() == 6);
  const Predictor predictor({.load_path = "run", .registry = shell.registry});
  CHECK(predictor.predict("aabab").get<double>("probability") == guess["probability"]);
}

TEST_CASE("a program's own task takes the place of a bundled architecture's") {
  const ToyShell shell;
  const Strings bert{
      "model={bert_classification: {hidden_size: 8, num_hidden_layers: 1, num_attention_heads: 1, "
      "intermediate_size: 8, num_labels: 1}}",
      "max_duration=1ep", "eval_interval=1ep"};
  const double miss = result_of(shell.train_toy(bert))["metrics/eval/Miss"];
  // Its one output is not one of the six labels, which the weights name.
  CHECK(nn::read_class_names("run").empty());
  CHECK(result_of(shell.run({"eval", "-f", "run"}))["metrics/eval/Miss"] == miss);
  const Strings elsewhere{"eval", "-f",        "bert_finetune", "--weights",
                          "run",  "--datadir", "words",         "metrics=null"};
  CHECK(result_of(shell.run(elsewhere))["metrics/eval/Miss"].get<double>() ==
        doctest::Approx(miss));
  CHECK(result_of(shell.run({"predict", "-f", "run", "ab"})).contains("letters_a"));

  // A program that lacks the task must not answer with another.
  CHECK_REFUSED(Predictor({.load_path = "run"}), "task 'counting'", "regression");
}

TEST_CASE("what a registry lacks, or a task cannot do, is refused by name") {
  const ToyShell shell;
  for (const auto& [override, cause] :
       {std::pair("task=countng", "'counting'"),
        {"tokenizer.type=leters", "'letters'"},
        {"tokenizer.do_lower_case=true", "do_lower_case"},
        {"algorithms=label_smoothing", "not counting"},
        {"save_best_metric=Accuracy", "Miss"},
        {"task=embedding", "pairs"},
        {"train_dataset={masked_text: {datadir: words}}", "no mask token"}}) {
    const Outcome refused = shell.train_toy({override});
    CHECK_MESSAGE(refused.status != 0, override);
    CHECK_MENTIONS(refused.err, cause);
    fs::remove_all("run");
  }
  CHECK_MENTIONS(shell.run({"list"}).out, "token_sum", "counting", "letters");

  result_of(shell.train_toy({"max_duration=1ba"}));
  CHECK_REFUSED(Predictor({.load_path = "run"}), "'token_sum'", "registry");
  fs::remove("run/config.yaml");
  shell.directory.write("run/config.json", R"({"model_type": "other"})");
  CHECK_REFUSED(Predictor({.load_path = "run", .registry = shell.registry}), "'other'",
                "token_sum");
  CHECK_MENTIONS(shell.run({"predict", "-f", "toy.yaml", "--weights", "run", "a"}).err,
                 "model_type is 'other'");
}

TEST_CASE("rows have only the special tokens that their tokenizer has") {
  const data::DatasetPtr rows = data::unlabelled_text(
      data::texts({{"ab"}, {"abbbbb"}, {"a", "bb"}}), std::make_shared<Letters>("ab"), 4);
  const Batch batch = data::loader(rows, {.batch_size = 3})->batch(0, 0);
  CHECK(batch.inputs.to_vector<int64_t>() == Integers{1, 2, 0, 0, 1, 2, 2, 2, 1, 2, 2, 0});
  CHECK(batch.extras.at("attention_mask").to_vector<int64_t>() ==
        Integers{1, 1, 0, 0, 1, 1, 1, 1, 1, 1, 1, 0});
}

TEST_CASE("a recipe saves a whole model folder anywhere, which loads from a URI too") {
  const ToyShell shell;
  const recipes::Recipe recipe = recipes::Recipe::load(
      "toy.yaml",
      {.overrides = {"max_duration=1ba", "save_interval=1ep"}, .registry = shell.registry});
  Trainer trainer = recipe.trainer();
  trainer.fit();
  recipe.save_model(trainer, "saved");
  const Tensor ids = tensor<int64_t>({1, 2, 2, 0, 0}, {1, 5});
  for (const std::string& path :
       {std::string("saved"), "file://" + fs::absolute("saved").string()}) {
    const Predictor predictor({.load_path = path, .registry = shell.registry});
    CHECK(predictor(ids).item() == (*trainer.state().model)(ids).item());
    CHECK(predictor.folder().tokenizer()->encode("ba") == Integers{2, 1});
  }
}

}  // namespace stretto::testing
