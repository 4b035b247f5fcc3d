#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/check.h"
#include "stretto/data/dataset.h"

namespace stretto::data {
namespace {

constexpr double most_synthetic_elements = 1 << 28;

class Synthetic : public Dataset {
 public:
  explicit Synthetic(const SyntheticOptions& options) : options_(checked("synthetic", options)) {
    const int64_t count =
        std::min(options.num_unique_samples_to_create, options.total_dataset_size);
    Shape shape;
    auto elements = static_cast<double>(count);
    for (const int64_t size : options.data_shape) {
      shape.push_back(size);
      elements *= static_cast<double>(size);
    }
    require<UsageError>(elements <= most_synthetic_elements,
                        "synthetic: {} samples of shape {} pass the limit of {} numbers", count,
                        shape, most_synthetic_elements);
    Generator random(0);
    for (int64_t i = 0; i < count; ++i) {
      const Tensor input = Tensor::on_host(shape, DType::float32);
      std::generate_n(input.mutable_data<float>(), input.numel(), [&] {
        const double radius = std::sqrt(-2 * std::log1p(-random.uniform()));
        return static_cast<float>(radius * std::cos(2 * std::numbers::pi * random.uniform()));
      });
      samples_.push_back({input, tensor({random.below(options.num_classes)}, {})});
    }
  }

  int64_t size() const override { return options_.total_dataset_size; }
  std::optional<int64_t> num_classes() const override { return options_.num_classes; }
  Sample get(int64_t index, SampleRandom& /*random*/) const override {
    return samples_[index % samples_.size()];
  }

 private:
  SyntheticOptions options_;
  std::vector<Sample> samples_;
};

}  // namespace

std::vector<Option> SyntheticOptions::describe() {
  const OptionRules count{.range = Range::between(1, 1e9)};
  return {
      {"total_dataset_size", total_dataset_size, "Samples in an epoch", count},
      {"data_shape", data_shape, "The shape of one input", count},
      {"num_classes", num_classes, "Labels are below this", count},
      {"num_unique_samples_to_create",
       num_unique_samples_to_create,
       "The samples repeat after this many",
       {.range = Range::between(1, 1e6)}},
  };
}

DatasetPtr synthetic(const SyntheticOptions& options) {
  return std::make_shared<Synthetic>(options);
}

}  // namespace stretto::data
