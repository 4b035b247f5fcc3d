#pragma once

#include <any>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stretto/core/options.h"
#include "stretto/core/random.h"
#include "stretto/core/tensor.h"

namespace stretto::data {

/// Host tensors, which a loader stacks into a Batch.
struct Sample {
  Tensor input{};
  Tensor target{};
  std::map<std::string, Tensor> extras{};
  std::any custom{};  ///< Anything else, for a loader's `collate`.
};

class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual int64_t size() const = 0;
  /// Called from several threads at once. `random` depends only on the seed, the epoch and `index`,
  /// so augmentation that draws from it alone is reproducible.
  virtual Sample get(int64_t index, Generator& random) const = 0;
  /// If the targets are labels.
  virtual std::optional<int64_t> num_classes() const { return std::nullopt; }
};

using DatasetPtr = std::shared_ptr<const Dataset>;

/// Makes a new input from a sample's. It must not change the one that it is given.
using Transform = std::function<Tensor(const Tensor& input, Generator& random)>;

/// Sample i is row i of each host tensor. `targets` is optional.
DatasetPtr tensors(const Tensor& inputs, const Tensor& targets = {});

struct SyntheticOptions {
  int64_t total_dataset_size = 4096;
  std::vector<int64_t> data_shape{3, 32, 32};
  int64_t num_classes = 10;
  int64_t num_unique_samples_to_create = 100;

  std::vector<Option> describe();
};

/// Normal noise with random labels, always the same: for trying and timing a run without data.
DatasetPtr synthetic(const SyntheticOptions& options = {});

/// Passes each input through the transforms, in order.
DatasetPtr transformed(DatasetPtr dataset, std::vector<Transform> transforms);

}  // namespace stretto::data
