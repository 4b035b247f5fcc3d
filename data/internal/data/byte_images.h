#pragma once

#include <cstdint>
#include <optional>

#include "stretto/core/batch.h"
#include "stretto/data/vision.h"

namespace stretto::data {

/// Labelled images, held as bytes, whose augmentation one kernel can do for a whole batch.
class ByteImages : public Dataset {
 public:
  /// A copy of the dataset on a device.
  struct Resident {
    Tensor pixels;
    Tensor labels;
    Tensor levels;
    bool reflect;

    /// From rows that `pick` wrote.
    Batch assemble(const Tensor& picks) const;
  };

  ByteImages(const Tensor& pixels, const Tensor& labels, const ByteImageOptions& options);

  int64_t size() const override { return samples_->size(); }
  std::optional<int64_t> num_classes() const override { return options_.num_classes; }
  Sample get(int64_t index, SampleRandom& random) const override {
    return samples_->get(index, random);
  }

  DatasetPtr with_byte_transform(const Transform& transform) const override {
    return samples_->with_byte_transform(transform);
  }

  const Tensor& pixels() const { return pixels_; }
  const Tensor& labels() const { return labels_; }

  /// Makes the draws that `get` would, and writes them as a row of AssembleImages' `picks`.
  void pick(int64_t index, SampleRandom& random, int64_t* row) const;
  /// Nothing, if it would take more than a quarter of the memory that is free there.
  std::optional<Resident> copy_to(Device device) const;

 private:
  Tensor pixels_;
  Tensor labels_;
  ByteImageOptions options_;
  DatasetPtr samples_;
  Tensor levels_;
};

}  // namespace stretto::data
