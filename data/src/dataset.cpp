#include "stretto/data/dataset.h"

#include <utility>

#include "core/check.h"
#include "core/memory/views.h"
#include "data/dataset_view.h"

namespace stretto::data {
namespace {

// The labels of two families of random streams. The loader's order has the label 1.
constexpr uint64_t sample_stream = 2;
constexpr uint64_t lasting_stream = 3;

bool holds_bytes(const Tensor& input) { return input.defined() && input.dtype() == DType::uint8; }

class TensorDataset : public Dataset {
 public:
  TensorDataset(Tensor inputs, Tensor targets)
      : inputs_(std::move(inputs)), targets_(std::move(targets)) {}

  int64_t size() const override { return inputs_.size(0); }

  std::vector<int64_t> known_labels() const override {
    const bool are_labels =
        targets_.defined() && targets_.dim() == 1 && !is_floating(targets_.dtype());
    return are_labels ? targets_.to_vector<int64_t>() : std::vector<int64_t>();
  }

  Sample get(int64_t index, SampleRandom& /*random*/) const override {
    require(index >= 0 && index < size(), "dataset: there is no sample {} among {}", index, size());
    return {.input = views::select(inputs_, 0, index),
            .target = targets_.defined() ? views::select(targets_, 0, index) : Tensor()};
  }

 private:
  Tensor inputs_;
  Tensor targets_;
};

class TransformedDataset : public DatasetView {
 public:
  TransformedDataset(DatasetPtr source, std::vector<Transform> transforms)
      : DatasetView(source), source_(std::move(source)), transforms_(std::move(transforms)) {}

  DatasetPtr with_byte_transform(const Transform& transform) const override {
    SampleRandom random(0);
    Tensor input = source_->get(0, random).input;
    for (int64_t place = 0; place < std::ssize(transforms_); ++place) {
      const bool had_bytes = holds_bytes(input);
      input = transforms_[place](input, random);
      if (!had_bytes || holds_bytes(input)) continue;
      std::vector<Transform> longer = transforms_;
      longer.insert(longer.begin() + place, transform);
      return transformed(source_, longer);
    }
    return holds_bytes(input) ? nullptr : DatasetView::with_byte_transform(transform);
  }

  Sample get(int64_t index, SampleRandom& random) const override {
    Sample sample = source_->get(index, random);
    for (const Transform& transform : transforms_) sample.input = transform(sample.input, random);
    return sample;
  }

 private:
  DatasetPtr over(const DatasetPtr& other) const override {
    return transformed(other, transforms_);
  }

  DatasetPtr source_;
  std::vector<Transform> transforms_;
};

}  // namespace

SampleRandom::SampleRandom(uint64_t seed, int64_t epoch, int64_t index)
    : Generator(Generator(seed).fork(sample_stream).fork(epoch).fork(index)),
      epoch_(epoch),
      index_(index) {}

Generator SampleRandom::lasting() const {
  return Generator(seed()).fork(lasting_stream).fork(index_);
}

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

DatasetPtr transformed_as_bytes(const DatasetPtr& dataset, const Transform& transform) {
  require<UsageError>(dataset != nullptr && dataset->size() > 0,
                      "transformed_as_bytes: the dataset is null or empty");
  if (DatasetPtr own = dataset->with_byte_transform(transform)) return own;
  SampleRandom random(0);
  return holds_bytes(dataset->get(0, random).input) ? transformed(dataset, {transform}) : nullptr;
}

}  // namespace stretto::data
