#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "stretto/core/batch.h"
#include "stretto/core/options.h"

#pragma GCC visibility push(default)

namespace stretto {

/// How a trainer handles a loader's batches. Each part is optional.
struct DataSpec {
  /// Runs on each batch once its tensors are on `device`, before anything else sees it. It is
  /// where a batch's `custom` part is moved there.
  std::function<Batch(Batch batch, Device device)> device_transforms{};
  /// Cuts a batch into pieces of at most `size` samples. By default its tensors are sliced, so a
  /// batch with a `custom` part needs this for microbatches.
  std::function<std::vector<Batch>(const Batch& batch, int64_t size)> split_batch{};
  /// By default `batch.size()`.
  std::function<int64_t(const Batch&)> count_samples{};
  /// By default those that the extra "attention_mask" marks as real. Times in "tok" need either.
  std::function<int64_t(const Batch&)> count_tokens{};
};

struct NormalizeOnDeviceOptions {
  std::vector<double> mean{0};
  std::vector<double> std{1};

  std::vector<Option> describe();
};

/// Makes inputs [N, C, ...] float32 (x - mean) / std, so that a loader can send bytes.
DataSpec normalize_on_device(const NormalizeOnDeviceOptions& options);

}  // namespace stretto

#pragma GCC visibility pop
