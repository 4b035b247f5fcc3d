#include "labelled_images.h"

#include <utility>

#include "stretto/data/transforms.h"
#include "support/check.h"

namespace stretto::data {
namespace {

class ClassifiedSamples : public Dataset {
 public:
  ClassifiedSamples(DatasetPtr samples, int64_t classes)
      : samples_(std::move(samples)), classes_(classes) {}

  int64_t size() const override { return samples_->size(); }
  Sample get(int64_t index, Generator& random) const override {
    return samples_->get(index, random);
  }
  std::optional<int64_t> num_classes() const override { return classes_; }

 private:
  DatasetPtr samples_;
  int64_t classes_;
};

}  // namespace

std::vector<Option> ImageOptions::describe() {
  return {
      {"augment", augment,
       "Crop at random from the padded image, and flip it if that keeps its class"},
      {"mean",
       mean,
       "Subtracted from each channel, with pixels from 0 to 1",
       {.range = Range::between(0, 1)}},
      {"std",
       std,
       "Then divides each channel",
       {.range = {.low = 0, .high = 1, .includes_low = false}}},
      {"download", download, "Fetch the files if they are missing, and verify their checksums"},
      {"mirror", mirror, "The URL of a folder to download from, in place of the publisher's"},
  };
}

int64_t checked_label(char label, const ImageConventions& conventions, const std::string& origin,
                      int64_t record) {
  const int64_t value = static_cast<unsigned char>(label);
  require(value < conventions.classes,
          "{}: record {} has the label {}, but the classes are 0 to {}", origin, record, value,
          conventions.classes - 1);
  return value;
}

DatasetPtr labelled_images(const Tensor& pixels, const std::vector<int64_t>& labels,
                           const ImageConventions& conventions, const ImageOptions& options) {
  checked("dataset", options);
  std::vector<Transform> transforms;
  if (options.augment) {
    transforms.push_back(random_crop({pixels.size(2), pixels.size(3)}, conventions.crop_padding));
  }
  if (options.augment && conventions.flips) transforms.push_back(random_horizontal_flip());
  transforms.push_back(normalize(options.mean.empty() ? conventions.defaults.mean : options.mean,
                                 options.std.empty() ? conventions.defaults.std : options.std));
  DatasetPtr dataset = transformed(
      std::make_shared<ClassifiedSamples>(tensors(pixels, tensor(labels)), conventions.classes),
      transforms);
  Generator random(0);
  dataset->get(0, random);  // A mean that does not fit the images should fail now, not in a worker.
  return dataset;
}

}  // namespace stretto::data
