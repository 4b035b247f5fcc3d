#include "classes/relabelled.h"

#include "core/check.h"

namespace stretto::tasks {
namespace {

class RelabelledDataset : public data::Dataset {
 public:
  RelabelledDataset(data::DatasetPtr source, std::vector<std::string> classes,
                    std::vector<int64_t> places)
      : source_(std::move(source)), classes_(std::move(classes)), places_(std::move(places)) {}

  int64_t size() const override { return source_->size(); }
  int64_t epoch_size() const override { return source_->epoch_size(); }
  std::unique_ptr<data::SampleOrder> order(const data::OrderOptions& options) const override {
    return source_->order(options);
  }
  std::optional<int64_t> num_classes() const override { return std::ssize(classes_); }
  std::vector<std::string> class_names() const override { return classes_; }
  std::vector<int64_t> known_labels() const override { return moved(source_->known_labels()); }
  std::string name_of(int64_t index) const override { return source_->name_of(index); }

  data::DatasetPtr with_byte_transform(const data::Transform& transform) const override {
    const data::DatasetPtr source = source_->with_byte_transform(transform);
    return source ? std::make_shared<RelabelledDataset>(source, classes_, places_) : nullptr;
  }

  data::Sample get(int64_t index, data::SampleRandom& random) const override {
    data::Sample sample = source_->get(index, random);
    if (!sample.target.defined()) return sample;
    require<UsageError>(!is_floating(sample.target.dtype()),
                        "the dataset's classes are in another order than the model's, and its "
                        "targets are not labels that could follow; give it the model's order");
    sample.target = tensor(moved(sample.target.to_vector<int64_t>()), sample.target.shape());
    return sample;
  }

 private:
  std::vector<int64_t> moved(std::vector<int64_t> labels) const {
    for (int64_t& label : labels) {
      require(label < std::ssize(places_), "the label {} is beyond the dataset's {} classes", label,
              places_.size());
      if (label >= 0) label = places_[label];
    }
    return labels;
  }

  data::DatasetPtr source_;
  std::vector<std::string> classes_;
  std::vector<int64_t> places_;
};

}  // namespace

data::LoaderPtr relabelled(const data::LoaderPtr& loader, std::vector<std::string> classes,
                           std::vector<int64_t> places) {
  return data::loader(
      std::make_shared<RelabelledDataset>(loader->dataset(), std::move(classes), std::move(places)),
      loader->options());
}

}  // namespace stretto::tasks
