#include "stretto/tasks/data_spec.h"

#include "core/check.h"
#include "stretto/autograd/ops.h"

namespace stretto {

std::vector<Option> NormalizeOnDeviceOptions::describe() {
  return {{"mean", mean, "One for each channel, or one for all"},
          {"std", std, "The same", {.range = Range::above(0)}}};
}

DataSpec normalize_on_device(const NormalizeOnDeviceOptions& options) {
  return {.device_transforms = [options = checked("normalize_on_device", options)](Batch batch,
                                                                                   Device device) {
    const auto by_channel = [&](const std::vector<double>& values) {
      const int64_t count = std::ssize(values);
      require<UsageError>(count == 1 || (batch.inputs.dim() > 1 && count == batch.inputs.size(1)),
                          "normalize_on_device: {} values do not fit inputs of shape {}", count,
                          batch.inputs.shape());
      Shape shape{count};
      while (shape.size() < batch.inputs.dim() - 1) shape.push_back(1);
      return to(to(tensor(values, shape), DType::float32), device);
    };
    batch.inputs =
        (to(batch.inputs, DType::float32) - by_channel(options.mean)) / by_channel(options.std);
    return batch;
  }};
}

}  // namespace stretto
