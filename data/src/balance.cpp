#include <algorithm>
#include <map>

#include "core/check.h"
#include "data/dataset_view.h"
#include "stretto/runtime/factories.h"

namespace stretto::data {
namespace {

using ClassMembers = std::map<int64_t, std::vector<int64_t>>;

/// The classes take turns, and each goes through its samples in a new order before any repeats.
class BalancedOrder : public SampleOrder {
 public:
  BalancedOrder(ClassMembers members, int64_t size, const OrderOptions& options) {
    SampleRandom random(options.seed, options.epoch, size);
    const auto shuffle = [&](std::vector<int64_t>& items) {
      for (int64_t i = std::ssize(items) - 1; i > 0; --i)
        std::swap(items[i], items[random.below(i + 1)]);
    };
    for (auto& [label, own] : members) shuffle(own);
    for (int64_t turn = 0; std::ssize(order_) < size; ++turn) {
      for (const auto& [label, own] : members)
        order_.push_back(own[turn % own.size()] + turn / std::ssize(own) * size);
    }
    shuffle(order_);
  }

  std::vector<int64_t> samples(int64_t first, int64_t count) const override {
    return {order_.begin() + first, order_.begin() + first + count};
  }

 private:
  std::vector<int64_t> order_;
};

class BalancedDataset : public DatasetView {
 public:
  BalancedDataset(const DatasetPtr& dataset, Balance balance)
      : DatasetView(dataset), balance_(balance) {
    const std::vector<int64_t> labels = dataset->known_labels();
    require<UsageError>(!labels.empty() && dataset->num_classes(),
                        "balance needs one class for each sample, known before training, as in a "
                        "folder of images or a table");
    for (int64_t i = 0; i < std::ssize(labels); ++i) members_[labels[i]].push_back(i);
  }

  std::unique_ptr<SampleOrder> order(const OrderOptions& options) const override {
    if (balance_ != Balance::sampling || !options.shuffle) return source().order(options);
    return std::make_unique<BalancedOrder>(members_, size(), options);
  }

  Sample get(int64_t index, SampleRandom& random) const override {
    Sample sample = source().get(index, random);
    if (balance_ != Balance::weights) return sample;
    const int64_t label = sample.target.to_vector<int64_t>().at(0);
    std::vector<float> dense(num_classes().value_or(0));
    dense.at(label) = static_cast<float>(size()) /
                      static_cast<float>(members_.size() * members_.at(label).size());
    sample.target = tensor(dense);
    return sample;
  }

 private:
  DatasetPtr over(const DatasetPtr& other) const override { return balanced(other, balance_); }

  Balance balance_;
  ClassMembers members_;
};

}  // namespace

std::vector<std::string> enum_names(Balance /*any*/) { return {"none", "weights", "sampling"}; }

DatasetPtr balanced(DatasetPtr dataset, Balance balance) {
  if (balance == Balance::none) return dataset;
  return std::make_shared<BalancedDataset>(dataset, balance);
}

}  // namespace stretto::data
