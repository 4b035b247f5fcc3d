#include "builtin.h"
#include "core/check.h"
#include "kinds/guesses.h"
#include "metrics/parts.h"

namespace stretto::tasks {
namespace {

class Regression : public Task {
 public:
  explicit Regression(const RegressionOptions& options) : options_(checked("regression", options)) {
    require<UsageError>(!options.mean.empty() && !options.std.empty(),
                        "regression: mean and std need a value");
  }

  std::vector<Option> describe() override { return options_.describe(); }
  data::LabelKind label_kind() const override { return data::LabelKind::numbers; }

  Tensor loss(const Tensor& outputs, const Batch& batch) const override {
    check_dense_targets("regression", outputs, batch);
    if (options_.std == std::vector{1.0}) return mse_loss(flatten(outputs), flatten(batch.targets));
    const Tensor errors =
        (outputs - batch.targets.reshape(outputs.shape())).reshape({outputs.size(0), -1});
    return (errors / by_output(options_.std, errors, errors.size(1))).square().mean();
  }

  void start_head(const Tensor& weight, const Tensor& bias) const override {
    copy_(weight, weight * by_output(options_.std, weight, weight.size(0)).unsqueeze(1));
    if (bias.defined()) copy_(bias, bias + by_output(options_.mean, bias, bias.size(0)));
  }

  Prediction predict(const Tensor& outputs, const PredictionContext& context) const override {
    require_finite(outputs, context);
    return outputs.numel() == 1 ? Prediction().set("score", outputs.item())
                                : Prediction().set("scores", outputs.to_vector<double>());
  }

  bool can_judge() const override { return true; }
  std::optional<Outcome> judge(const Tensor& outputs, const Tensor& target) const override {
    if (outputs.dim() > 1 || target.numel() != outputs.numel()) return std::nullopt;
    return Outcome{Outcome::Kind::numbers, target, outputs,
                   (outputs.flatten() - target.flatten()).abs().mean().item()};
  }

 private:
  static Tensor by_output(const std::vector<double>& values, const Tensor& like, int64_t outputs) {
    require<UsageError>(
        values.size() == 1 || std::ssize(values) == outputs,
        "regression: mean and std need one value, or one for each of the {} outputs", outputs);
    return tensor(values).to(like.dtype()).to(like.device());
  }

  RegressionOptions options_;
};

}  // namespace

std::vector<Option> RegressionOptions::describe() {
  return {{"mean", mean, "Of the targets, where a new head's outputs start"},
          {"std",
           std,
           "Of the targets: it scales a new head's weights, and divides the errors",
           {Range::above(0)}}};
}

TaskPtr regression(const RegressionOptions& options) {
  return std::make_shared<Regression>(options);
}

void add_regression(Registry& registry) {
  registry.tasks.add<RegressionOptions>(
      {"regression", "Numbers for each input, by the squared error"}, regression);
}

}  // namespace stretto::tasks
