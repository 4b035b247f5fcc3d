#pragma once

#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <vector>

#include "stretto/core/batch.h"
#include "stretto/core/options.h"
#include "stretto/data/dataset.h"

#pragma GCC visibility push(default)

namespace stretto::data {

/// One of several loaders that divide each batch into consecutive parts, whatever their number.
struct RankShare {
  int64_t rank = 0;
  int64_t world_size = 1;
};

struct LoaderOptions {
  int64_t batch_size = 1;
  bool shuffle = false;
  bool drop_last = false;
  int64_t num_workers = 1;        ///< With 0, batches are made on the calling thread.
  int64_t prefetch_factor = 2;    ///< Batches that each worker may have ready.
  std::optional<int64_t> seed{};  ///< By default, that of the thread which asks for a batch.
  bool pin_memory = true;
  bool keep_on_device = true;
  bool persistent_workers = true;
  double timeout = 0;
  /// Makes a batch in place of stacking, on the workers. Its tensors are then sent to the device,
  /// and its `custom` is left as it is.
  std::function<Batch(std::vector<Sample>)> collate{};
  /// `batch_size` is then this rank's. Its part of a short last batch may have no tensors.
  std::optional<RankShare> share{};

  std::vector<Option> describe();
};

/// Stacks samples into batches, which depend only on the seed, the epoch and their index.
///
/// The workers start with the first request. They prepare the batches that follow the one last
/// asked for, into the next epoch if they are persistent. One thread at a time may use a loader.
class Loader : public std::enable_shared_from_this<Loader> {
 public:
  class Epoch;

  Loader(DatasetPtr dataset, const LoaderOptions& options);
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  ~Loader();

  /// Batches in an epoch.
  int64_t size() const;
  const DatasetPtr& dataset() const { return dataset_; }
  const LoaderOptions& options() const { return options_; }

  /// If epochs are being cut short, `epoch_length` tells the workers where the next one starts.
  /// An exception from the dataset is thrown here.
  Batch batch(int64_t epoch, int64_t index, std::optional<int64_t> epoch_length = std::nullopt,
              Device device = {});

  /// For hand-written loops: `for (const Batch& batch : loader->epoch(e, device))`.
  Epoch epoch(int64_t epoch, Device device = {});

 private:
  class Workers;

  DatasetPtr dataset_;
  LoaderOptions options_;
  std::vector<std::unique_ptr<Workers>> workers_;  // For each device that has been asked for.
};

class Loader::Epoch {
 public:
  Epoch(Loader& loader, int64_t epoch, Device device)
      : loader_(&loader), owner_(loader.weak_from_this().lock()), epoch_(epoch), device_(device) {}

  Epoch begin() const { return *this; }
  static std::default_sentinel_t end() { return {}; }
  bool operator==(std::default_sentinel_t /*end*/) const { return index_ == loader_->size(); }
  Batch operator*() const { return loader_->batch(epoch_, index_, std::nullopt, device_); }
  void operator++() { ++index_; }

 private:
  Loader* loader_;
  std::shared_ptr<Loader> owner_;  // A loop outlives the temporaries in its header.
  int64_t epoch_;
  Device device_;
  int64_t index_ = 0;
};

using LoaderPtr = std::shared_ptr<Loader>;

LoaderPtr loader(DatasetPtr dataset, const LoaderOptions& options);

}  // namespace stretto::data

#pragma GCC visibility pop
