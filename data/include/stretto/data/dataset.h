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

#pragma GCC visibility push(default)

namespace stretto {

enum class Split : uint8_t { train, test };

}  // namespace stretto

namespace stretto::data {

/// Host tensors, which a loader stacks into a Batch.
struct Sample {
  Tensor input{};
  Tensor target{};
  std::map<std::string, Tensor> extras{};
  std::any custom{};  ///< Anything else, for a loader's `collate`.
};

/// The random numbers for one sample, which depend only on the seed, the epoch and its index.
class SampleRandom : public Generator {
 public:
  explicit SampleRandom(uint64_t seed, int64_t epoch = 0, int64_t index = 0);

  int64_t epoch() const { return epoch_; }
  /// Other numbers, which this sample gets in every epoch.
  Generator lasting() const;

 private:
  int64_t epoch_;
  int64_t index_;
};

/// Makes a new input from a sample's. It must not change the one that it is given.
using Transform = std::function<Tensor(const Tensor& input, SampleRandom& random)>;

struct OrderOptions {
  uint64_t seed = 0;
  int64_t epoch = 0;
  bool shuffle = false;
};

/// Which sample has each place in one epoch. It is used from several threads at once.
class SampleOrder {
 public:
  virtual ~SampleOrder() = default;

  /// Their indices. One that has come before in the epoch adds a multiple of the dataset's size, so
  /// that it gets other random numbers.
  virtual std::vector<int64_t> samples(int64_t first, int64_t count) const = 0;
  /// The loader is about to read these places, and is done with those before them.
  virtual void read_ahead(int64_t /*first*/, int64_t /*count*/) const {}
};

class Dataset;
using DatasetPtr = std::shared_ptr<const Dataset>;

class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual int64_t size() const = 0;
  /// Called from several threads at once. Augmentation that draws from `random` alone is
  /// reproducible.
  virtual Sample get(int64_t index, SampleRandom& random) const = 0;
  /// For a dataset that knows better than the loader in which order to be read. The result need not
  /// outlast it.
  virtual std::unique_ptr<SampleOrder> order(const OrderOptions& /*options*/) const {
    return nullptr;
  }
  /// The places in that order.
  virtual int64_t epoch_size() const { return size(); }
  /// If the targets are labels.
  virtual std::optional<int64_t> num_classes() const { return std::nullopt; }
  /// By label, if the labels depend on what the files hold. A trainer saves them with the weights,
  /// and matches other datasets' classes to them by name.
  virtual std::vector<std::string> class_names() const { return {}; }
  /// Each sample's, if they are known without reading it. A run resumes only on the same ones.
  virtual std::vector<int64_t> known_labels() const { return {}; }
  /// For messages.
  virtual std::string name_of(int64_t index) const {
    return std::string("sample ").append(std::to_string(index));
  }
  /// The text or the image's path that a sample is made of, if there is one, to show to people.
  virtual std::string input_of(int64_t /*index*/) const { return {}; }
  /// A dataset that normalizes 8-bit images returns a copy which applies `transform` just before.
  virtual DatasetPtr with_byte_transform(const Transform& /*transform*/) const { return nullptr; }
};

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

/// How rare classes come to count as much as common ones.
enum class Balance : uint8_t { none, weights, sampling };
std::vector<std::string> enum_names(Balance);

/// With `weights`, each target is dense, and its sum is its class's weight in the loss. With
/// `sampling`, a shuffled epoch has each class equally often. The dataset needs `known_labels`.
DatasetPtr balanced(DatasetPtr dataset, Balance balance);

/// Passes each input through the transforms, in order.
DatasetPtr transformed(DatasetPtr dataset, std::vector<Transform> transforms);
/// Applies `transform` at the last point where the inputs are uint8. Null if they never are.
DatasetPtr transformed_as_bytes(const DatasetPtr& dataset, const Transform& transform);

}  // namespace stretto::data

#pragma GCC visibility pop
