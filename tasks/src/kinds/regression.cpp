#include "builtin.h"
#include "core/check.h"
#include "kinds/guesses.h"
#include "stretto/autograd/ops.h"

namespace stretto::tasks {
namespace {

class Regression : public Task {
 public:
  Tensor loss(const Tensor& outputs, const Batch& batch) const override {
    require<UsageError>(
        batch.targets.defined() && is_floating(batch.targets.dtype()),
        "regression needs floating-point targets; a class's label is only an index");
    require<UsageError>(batch.targets.numel() == outputs.numel(),
                        "regression: outputs of shape {} do not fit targets of shape {}",
                        outputs.shape(), batch.targets.shape());
    return mse_loss(flatten(outputs), flatten(batch.targets));
  }

  Prediction predict(const Tensor& outputs, const PredictionContext& context) const override {
    require_finite(outputs, context);
    return outputs.numel() == 1 ? Prediction().set("score", outputs.item())
                                : Prediction().set("scores", outputs.to_vector<double>());
  }
};

}  // namespace

TaskPtr regression() { return std::make_shared<Regression>(); }

void add_regression(Registry& registry) {
  registry.tasks.add<Regression>({"regression", "Numbers for each input, by the squared error"});
}

}  // namespace stretto::tasks
