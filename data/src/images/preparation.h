#pragma once

#include <functional>
#include <vector>

#include "images/image_file.h"
#include "stretto/data/image_folder.h"

namespace stretto::data {

/// The way from an image file to a model's input.
class Preparation {
 public:
  using Decode = std::function<Tensor(const DecodingOptions&, const std::function<View(Size2d)>&)>;

  explicit Preparation(const ImageFolderOptions& options);

  /// Adds a step just before normalization.
  void add(const Transform& transform) { steps_.insert(steps_.end() - 1, transform); }
  /// The two halves of the work. Only the first can fail because of the file.
  Tensor read(const Decode& decode, SampleRandom& random) const;
  Tensor finish(Tensor image, SampleRandom& random) const;

 private:
  View view_of(Size2d image, SampleRandom& random) const;
  RandomResizedCropOptions random_crop_options() const;
  bool crops_at_random() const { return options_.augment && options_.crop_size > 0; }

  ImageFolderOptions options_;
  std::vector<Transform> steps_;
};

}  // namespace stretto::data
