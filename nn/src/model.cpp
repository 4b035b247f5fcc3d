#include "stretto/nn/model.h"

#include <algorithm>

#include "core/check.h"
#include "core/text.h"
#include "core/type_name.h"
#include "nn/losses.h"
#include "stretto/autograd/ops.h"

namespace stretto::nn {
namespace {

Tensor dense_for(const Tensor& logits, const Tensor& targets) {
  if (logits.size(1) == 1 && !is_floating(targets.dtype()))
    return to(reshape(targets, logits.shape()), logits.dtype());  // The label 1 is "yes".
  return is_floating(targets.dtype()) ? targets : one_hot(targets, logits.size(1), logits.dtype());
}

/// `scored` has a flag for each row, and only those count.
Tensor mean_one_vs_all(const Tensor& logits, const Tensor& dense, const Tensor& scored) {
  const Tensor losses = binary_cross_entropy_with_logits(logits, dense, Reduction::none);
  return sum(where(reshape(scored, {-1, 1}), reshape(losses, {logits.size(0), -1}), 0)) /
         maximum(sum(scored), 1);
}

class Classifier : public Model {
 public:
  Classifier(ModulePtr network, ClassifierLoss loss)
      : network_(add_module("", std::move(network))), loss_(loss) {
    allow_capture();
  }

  Tensor forward(const Tensor& x) override { return network_(x); }

  StateDict adapt_weights(StateDict weights) const override {
    return network_->adapt_weights(std::move(weights));
  }
  void check_config(const std::filesystem::path& folder) const override {
    network_->check_config(folder);
  }

  std::optional<std::string> classifier_head() const override {
    const Named<Tensor> all = named_parameters();
    const std::string last = all.empty() ? "" : all.back().first;
    return last.substr(0, last.rfind('.') + 1);
  }

  Tensor loss_weight(const Batch& batch) const override {
    const bool is_dense = batch.targets.defined() && is_floating(batch.targets.dtype());
    return is_dense && loss_ == ClassifierLoss::soft_cross_entropy ? sum(batch.targets)
                                                                   : Model::loss_weight(batch);
  }

  Tensor loss(const Tensor& outputs, const Batch& batch) override {
    require<UsageError>(
        loss_ != ClassifierLoss::soft_cross_entropy || outputs.dim() < 2 || outputs.size(1) > 1,
        "the cross-entropy of one logit is always 0; give the model two outputs, or the loss "
        "binary_cross_entropy_with_logits");
    const Tensor& targets = batch.targets;
    if (loss_ == ClassifierLoss::soft_cross_entropy) return soft_cross_entropy(outputs, targets);
    // Among a user's own dense targets, a row of zeros says "none of these classes".
    if (!batch.has_softened_labels) return one_vs_all_cross_entropy(outputs, targets);
    return mean_one_vs_all(outputs, targets, any(reshape(targets, {targets.size(0), -1}), 1));
  }

  Tensor sample_losses(const Tensor& outputs, const Batch& batch) override {
    const Tensor losses =
        loss_ == ClassifierLoss::soft_cross_entropy
            ? cross_entropy(outputs, batch.targets, {.reduction = Reduction::none})
            : binary_cross_entropy_with_logits(outputs, dense_for(outputs, batch.targets),
                                               Reduction::none);
    return sum(reshape(losses, {outputs.size(0), -1}), 1);
  }

 private:
  Child network_;
  ClassifierLoss loss_;
};

}  // namespace

const Tensor& Outputs::at(const std::string& name) const {
  if (const auto found = named.find(name); found != named.end()) return found->second;
  std::vector<std::string> names;
  names.reserve(named.size());
  for (const auto& entry : named) names.push_back(entry.first);
  fail("the model has no output named {}; it has: {}", in_quotes(name),
       names.empty() ? "only the main one" : join(names));
}

Outputs Outputs::map(const std::function<Tensor(const Tensor&)>& function) const {
  Outputs result{main.defined() ? function(main) : main, named};
  for (auto& [name, value] : result.named) value = value.defined() ? function(value) : value;
  return result;
}

Tensor Model::loss(const Tensor& /*outputs*/, const Batch& /*batch*/) {
  fail<UsageError>("the model {} defines no loss; override loss or named_losses",
                   type_name(typeid(*this)));
}

Outputs Model::operator()(const Batch& batch) {
  return call_as(*this, [this](const Batch& given) { return named_outputs(given); }, batch);
}

Tensor Model::sample_losses(const Tensor& outputs, const Batch& batch) {
  return losses_one_by_one(*this, {outputs}, batch);
}

Tensor losses_one_by_one(Model& model, const Outputs& outputs, const Batch& batch) {
  const bool are_of_whole_batch =
      !outputs.main.defined() && std::ranges::all_of(outputs.named, [](const auto& entry) {
        return entry.second.defined() && entry.second.dim() == 0;
      });
  std::vector<Tensor> losses;
  losses.reserve(batch.size());
  for (int64_t i = 0; i < batch.size(); ++i) {
    const auto row = [&](const Tensor& x) {
      return x.dim() > 0 && x.size(0) == batch.size() ? slice(x, 0, i, i + 1) : x;
    };
    const Outputs own = are_of_whole_batch ? model(batch.map(row)) : outputs.map(row);
    losses.push_back(total_loss(model.named_losses(own, batch.map(row))));
  }
  return stack(losses);
}

Tensor Model::loss_weight(const Batch& batch) const {
  const Tensor& labels = batch.targets;
  if (!labels.defined() || (labels.dtype() != DType::int64 && labels.dtype() != DType::int32))
    return {};
  return sum(labels != CrossEntropyOptions().ignore_index);
}

Tensor MultiLossModel::loss(const Tensor& outputs, const Batch& batch) {
  return total_loss(losses(outputs, batch));
}

Tensor total_loss(const Losses& parts) {
  require(!parts.empty(), "the model gave no losses");
  for (const auto& [name, part] : parts)
    require(part.defined(), "the loss {} is an undefined tensor", in_quotes(name));
  if (parts.contains("total")) return mean(parts.at("total"));
  Tensor total;
  for (const auto& [name, part] : parts) total = total.defined() ? total + mean(part) : mean(part);
  return total;
}

Tensor loss_to_train(const Losses& parts) {
  return parts.size() == 1 && parts.contains("total") ? parts.at("total") : total_loss(parts);
}

Tensor soft_cross_entropy(const Tensor& logits, const Tensor& targets) {
  if (!is_floating(targets.dtype())) return cross_entropy(logits, targets);
  const Tensor mass = sum(targets);
  return cross_entropy(logits, targets, {.reduction = Reduction::sum}) / where(mass == 0, 1, mass);
}

Tensor one_vs_all_cross_entropy(const Tensor& logits, const Tensor& targets) {
  const Tensor scored = is_floating(targets.dtype())
                            ? ones({logits.size(0)}, {DType::boolean, logits.device()})
                            : targets >= 0;
  return mean_one_vs_all(logits, dense_for(logits, targets), scored);
}

std::vector<std::string> enum_names(ClassifierLoss /*any*/) {
  return {"soft_cross_entropy", "binary_cross_entropy_with_logits"};
}

ModelPtr classifier(ModulePtr network, ClassifierLoss loss) {
  return std::make_shared<Classifier>(std::move(network), loss);
}

}  // namespace stretto::nn
