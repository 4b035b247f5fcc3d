#include "classes/relabelled.h"

#include "core/check.h"
#include "data/dataset_view.h"

namespace stretto::tasks {
namespace {

class RelabelledDataset : public data::DatasetView {
 public:
  RelabelledDataset(data::DatasetPtr source, std::vector<std::string> classes,
                    std::vector<int64_t> places)
      : DatasetView(std::move(source)), classes_(std::move(classes)), places_(std::move(places)) {}

  std::optional<int64_t> num_classes() const override { return std::ssize(classes_); }
  std::vector<std::string> class_names() const override { return classes_; }
  std::vector<int64_t> known_labels() const override { return moved(source().known_labels()); }

  data::Sample get(int64_t index, data::SampleRandom& random) const override {
    data::Sample sample = source().get(index, random);
    const Tensor& target = sample.target;
    if (!target.defined()) return sample;
    sample.target = is_floating(target.dtype())
                        ? reordered(target)
                        : tensor(moved(target.to_vector<int64_t>()), target.shape());
    return sample;
  }

 private:
  data::DatasetPtr over(const data::DatasetPtr& other) const override {
    return std::make_shared<RelabelledDataset>(other, classes_, places_);
  }

  Tensor reordered(const Tensor& dense) const {
    require<UsageError>(dense.shape() == Shape{std::ssize(places_)},
                        "the dataset's classes are in another order than the model's, and its "
                        "targets are not labels that could follow; give it the model's order");
    const std::vector<float> given = dense.to_vector<float>();
    std::vector<float> values(classes_.size());
    for (size_t i = 0; i < given.size(); ++i) values.at(places_[i]) = given[i];
    return tensor(values);
  }

  std::vector<int64_t> moved(std::vector<int64_t> labels) const {
    for (int64_t& label : labels) {
      require(label < std::ssize(places_), "the label {} is beyond the dataset's {} classes", label,
              places_.size());
      if (label >= 0) label = places_[label];
    }
    return labels;
  }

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
