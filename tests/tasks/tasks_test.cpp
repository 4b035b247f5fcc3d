#include "testing/classifiers.h"
#include "testing/language.h"

namespace stretto::testing {
namespace {

/// It has a loss of its own, and names a task or none.
class OwnLoss : public nn::Model {
 public:
  explicit OwnLoss(std::string task) : task_(std::move(task)) {}

  Tensor forward(const Tensor& x) override { return layer_(flatten(x, 1)); }
  Tensor loss(const Tensor& outputs, const Batch& batch) override {
    return 2 * cross_entropy(outputs, batch.targets);
  }
  std::string task() const override { return task_; }

 private:
  std::string task_;
  nn::Child layer_ = add_module("layer", nn::linear({3 * 12 * 12, 3}));
};

}  // namespace

TEST_CASE("the task that a model names gives its metrics") {
  const auto scores = [](const std::string& task) {
    const auto rows = data::tensors(float_pattern({4, 3, 12, 12}, 0), label_pattern({4}, 1, 3));
    return Trainer({.model = std::make_shared<OwnLoss>(task),
                    .eval_dataloader = data::loader(rows, {})})
        .eval();
  };
  CHECK(scores("classification").contains("Accuracy"));
  const MetricValues unnamed = scores("");
  CHECK((unnamed.size() == 1 && unnamed.contains("Loss")));
  CHECK_REFUSED(scores("guessing"), "'guessing'", "model_for");
}

TEST_CASE("each bundled task has the loss of the bundled models that name it") {
  nn::BertOptions sizes = small_bert();
  const Tensor ids = label_pattern({2, 4}, 0, sizes.vocab_size);
  const auto check_loss = [&](const nn::ModelPtr& model, const Tensor& targets) {
    model->eval();
    const Batch batch{.inputs = ids, .targets = targets};
    const nn::ModelPtr wrapped = tasks::model_for(model, tasks::task_of(*model));
    CHECK(wrapped->state_dict().size() == model->state_dict().size());
    CHECK(wrapped->loss((*wrapped)(batch).main, batch).item() ==
          doctest::Approx(model->loss((*model)(batch).main, batch).item()).epsilon(1e-6));
  };
  check_loss(nn::bert_mlm(sizes), tensor<int64_t>({-100, 3, 1, -100, -100, -100, 2, -100}, {2, 4}));
  check_loss(nn::bert_classification(sizes), tensor<int64_t>({1, 0}));
  sizes.num_labels = 1;
  check_loss(nn::bert_classification(sizes), tensor({0.5F, -2.F}));
  CHECK_REFUSED(tasks::regression()->loss(zeros({2, 3}), {.targets = zeros({2})}), "[2, 3]");
}

TEST_CASE("a prediction keeps the order of its values, and names one that it lacks") {
  const tasks::Prediction guess = tasks::classification()->predict(
      log(tensor({0.25, 0.75})), {.class_names = {"no", "yes"}, .top = 1});
  CHECK(
      guess.to_json() ==
      R"({"class": "yes", "index": 1, "probability": 0.75, "top": [{"class":"yes","index":1,"probability":0.75}]})");
  CHECK_REFUSED(guess.at("score"), "'score'", "probability");
  CHECK(tasks::regression()->predict(tensor({1.5, 2.0}), {}).to_json() ==
        R"({"scores": [1.5,2.0]})");
  CHECK_FAILS(tasks::regression()->predict(tensor({NAN}), {.input = "a.png"}), "a.png",
              "not finite");
}

TEST_CASE("predict guesses no task from the shape of a model's outputs") {
  PhotoShell shell;
  shell.registry.models.add({"own"},
                            [](recipes::NoOptions) { return std::make_shared<OwnLoss>(""); });
  result_of(shell.train_on_photos("run", {"model=own"}));
  const std::string photo =
      shell.directory.write("a.png", shell.directory.read("photos/val/dark/0.png"));
  CHECK(result_of(shell.run({"predict", "-f", "run", photo}))["top"].size() == 3);

  // Now neither the weights nor the data name any class.
  nn::save_weights(OwnLoss(""), "run/weights.safetensors");
  fs::remove_all("photos");
  CHECK_MENTIONS(shell.run({"predict", "-f", "run", photo}).err, "task=classification");
  CHECK(result_of(shell.run({"predict", "-f", "run", "task=regression", photo}))["scores"].size() ==
        3);
}

}  // namespace stretto::testing
