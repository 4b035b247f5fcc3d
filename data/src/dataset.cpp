#include "stretto/data/dataset.h"

#include <utility>

#include "support/check.h"
#include "support/views.h"

namespace stretto::data {
namespace {

class TensorDataset : public Dataset {
 public:
  TensorDataset(Tensor inputs, Tensor targets)
      : inputs_(std::move(inputs)), targets_(std::move(targets)) {}

  int64_t size() const override { return inputs_.size(0); }

  Sample get(int64_t index, Generator& /*random*/) const override {
    require(index >= 0 && index < size(), "dataset: there is no sample {} among {}", index, size());
    return {.input = views::select(inputs_, 0, index),
            .target = targets_.defined() ? views::select(targets_, 0, index) : Tensor()};
  }

 private:
  Tensor inputs_;
  Tensor targets_;
};

class TransformedDataset : public Dataset {
 public:
  TransformedDataset(DatasetPtr source, std::vector<Transform> transforms)
      : source_(std::move(source)), transforms_(std::move(transforms)) {}

  int64_t size() const override { return source_->size(); }
  std::optional<int64_t> num_classes() const override { return source_->num_classes(); }

  Sample get(int64_t index, Generator& random) const override {
    Sample sample = source_->get(index, random);
    for (const Transform& transform : transforms_) sample.input = transform(sample.input, random);
    return sample;
  }

 private:
  DatasetPtr source_;
  std::vector<Transform> transforms_;
};

}  // namespace

DatasetPtr tensors(const Tensor& inputs, const Tensor& targets) {
  require<UsageError>(inputs.dim() > 0,
                      "tensors: the inputs are a scalar, with no dimension of samples");
  if (targets.defined()) {
    require<UsageError>(
        targets.dim() > 0 && targets.size(0) == inputs.size(0),
        "tensors: inputs of shape {} and targets of shape {} differ in their number of samples",
        inputs.shape(), targets.shape());
  }
  return std::make_shared<TensorDataset>(inputs, targets);
}

DatasetPtr transformed(DatasetPtr dataset, std::vector<Transform> transforms) {
  require<UsageError>(dataset != nullptr, "transformed: the dataset is null");
  return std::make_shared<TransformedDataset>(std::move(dataset), std::move(transforms));
}

}  // namespace stretto::data
