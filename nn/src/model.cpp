#include "stretto/nn/model.h"

#include "stretto/autograd/ops.h"
#include "support/check.h"

namespace stretto::nn {
namespace {

class Classifier : public Model {
 public:
  Classifier(ModulePtr network, ClassifierLoss loss)
      : network_(add_module("", std::move(network))), loss_(loss) {
    allow_capture();
  }

  Tensor forward(const Tensor& x) override { return network_(x); }

  Tensor loss(const Tensor& outputs, const Batch& batch) override {
    return loss_ == ClassifierLoss::soft_cross_entropy
               ? soft_cross_entropy(outputs, batch.targets)
               : one_vs_all_cross_entropy(outputs, batch.targets);
  }

 private:
  Child network_;
  ClassifierLoss loss_;
};

}  // namespace

Tensor MultiLossModel::loss(const Tensor& outputs, const Batch& batch) {
  return total_loss(losses(outputs, batch));
}

Tensor total_loss(const std::map<std::string, Tensor>& parts) {
  require(!parts.empty(), "the model gave no losses");
  if (parts.contains("total")) return mean(parts.at("total"));
  Tensor total;
  for (const auto& [name, part] : parts) total = total.defined() ? total + mean(part) : mean(part);
  return total;
}

Tensor soft_cross_entropy(const Tensor& logits, const Tensor& targets) {
  if (!is_floating(targets.dtype())) return cross_entropy(logits, targets);
  return cross_entropy(logits, targets, {.reduction = Reduction::sum}) / sum(targets);
}

Tensor one_vs_all_cross_entropy(const Tensor& logits, const Tensor& targets) {
  const Tensor dense =
      is_floating(targets.dtype()) ? targets : one_hot(targets, logits.size(1), logits.dtype());
  return binary_cross_entropy_with_logits(logits, dense, Reduction::sum) / logits.size(0);
}

std::vector<std::string> enum_names(ClassifierLoss /*any*/) {
  return {"soft_cross_entropy", "binary_cross_entropy_with_logits"};
}

ModelPtr classifier(ModulePtr network, ClassifierLoss loss) {
  return std::make_shared<Classifier>(std::move(network), loss);
}

}  // namespace stretto::nn
