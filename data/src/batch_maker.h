#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "data/byte_images.h"
#include "stretto/data/loader.h"

namespace stretto::data {

/// Makes batches for one device in two halves: the host's, on any thread, and then the device's.
class BatchMaker {
 public:
  /// Copies the dataset to the device, if that is wanted and possible.
  BatchMaker(const Dataset& dataset, const LoaderOptions& options, Device device);

  Device device() const { return device_; }

  Batch prepare(const std::vector<int64_t>& samples, uint64_t seed, int64_t epoch) const;
  /// Queues the work that turns what `prepare` gave into the batch on the device.
  Batch deliver(const Batch& prepared) const;

 private:
  Batch collate(const std::vector<int64_t>& samples, uint64_t seed, int64_t epoch) const;
  Tensor new_host_tensor(const Shape& shape, DType dtype) const;
  void place_row(std::string_view part, int64_t sample, const Tensor& value, int64_t row,
                 int64_t rows, bool is_first, Tensor& stacked) const;
  Tensor send(const Tensor& x) const;

  const Dataset& dataset_;
  Device device_;
  bool pins_;
  std::function<Batch(std::vector<Sample>)> collate_;
  std::optional<ByteImages::Resident> resident_;
};

}  // namespace stretto::data
