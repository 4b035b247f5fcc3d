#pragma once

#include <utility>

#include "stretto/data/dataset.h"

namespace stretto::data {

/// Passes on all that its subclass does not override.
class DatasetView : public Dataset {
 public:
  explicit DatasetView(DatasetPtr source) : source_(std::move(source)) {}

  int64_t size() const override { return source_->size(); }
  Sample get(int64_t index, SampleRandom& random) const override {
    return source_->get(index, random);
  }
  int64_t epoch_size() const override { return source_->epoch_size(); }
  std::unique_ptr<SampleOrder> order(const OrderOptions& options) const override {
    return source_->order(options);
  }
  std::optional<int64_t> num_classes() const override { return source_->num_classes(); }
  std::vector<std::string> class_names() const override { return source_->class_names(); }
  std::vector<int64_t> known_labels() const override { return source_->known_labels(); }
  std::string name_of(int64_t index) const override { return source_->name_of(index); }
  std::string input_of(int64_t index) const override { return source_->input_of(index); }
  DatasetPtr with_byte_transform(const Transform& transform) const override {
    const DatasetPtr changed = source_->with_byte_transform(transform);
    return changed ? over(changed) : nullptr;
  }

 protected:
  const Dataset& source() const { return *source_; }
  /// The same view of another dataset.
  virtual DatasetPtr over(const DatasetPtr& other) const = 0;

 private:
  DatasetPtr source_;
};

}  // namespace stretto::data
