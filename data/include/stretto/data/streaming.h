#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stretto/data/dataset.h"
#include "stretto/data/image_folder.h"
#include "stretto/data/mds.h"

#pragma GCC visibility push(default)

namespace stretto::data {

/// One MDS dataset among several. It may have one of the three weights.
struct StreamSource {
  std::string remote{};
  std::string local{};
  std::string split{};
  /// Of an epoch, relative to the others', which all need one.
  std::optional<double> proportion{};
  std::optional<double> repeat{};   ///< How often each sample comes in an epoch.
  std::optional<int64_t> choose{};  ///< How many samples come in an epoch.
};

enum class SamplingMethod : uint8_t { balanced, fixed };
std::vector<std::string> enum_names(SamplingMethod);

enum class Mixing : uint8_t { wide, narrow };
std::vector<std::string> enum_names(Mixing);

struct StreamingOptions {
  std::string remote{};  ///< A path or a URI.
  std::string local{};   ///< The cache; or without `remote` the dataset, which is only read.
  std::string split{};   ///< A folder in both.
  std::vector<StreamSource> streams{};  ///< In place of those three.
  int64_t cache_limit = 0;              ///< Bytes on disk, for all the streams; 0 for what is free.
  std::optional<int64_t> epoch_size{};
  // `describe` says what these mean.
  SamplingMethod sampling_method = SamplingMethod::balanced;
  Mixing mixing = Mixing::wide;
  std::optional<int64_t> shuffle_block_size{};
  std::optional<int64_t> predownload{};
  std::string validate_hash{};
  int64_t download_retry = StoreOptions().attempts;
  double download_timeout = StoreOptions().stall_timeout;

  std::vector<Option> describe();
};

/// Reads MDS shards, and fetches each when a loader is about to need it. Samples are numbered
/// through the streams, in the order of their indexes.
class StreamingDataset : public Dataset {
 public:
  /// Called from several threads at once.
  using Decode = std::function<Sample(const MDSSample& record, SampleRandom& random)>;

  /// Fetches only the indexes. Without `decode`, a sample's `custom` is its MDSSample, for a
  /// loader's `collate`.
  explicit StreamingDataset(const StreamingOptions& options, Decode decode = {});

  MDSSample record(int64_t index) const;
  /// The same shards and cache, decoded in another way.
  std::shared_ptr<const StreamingDataset> decoded_by(Decode decode) const;

  int64_t size() const override;
  int64_t epoch_size() const override;
  Sample get(int64_t index, SampleRandom& random) const override;
  std::unique_ptr<SampleOrder> order(const OrderOptions& options) const override;
  std::optional<int64_t> num_classes() const override;
  std::vector<std::string> class_names() const override;
  std::string name_of(int64_t index) const override;

 private:
  struct Impl;

  std::shared_ptr<Impl> impl_;
  Decode decode_;
};

std::shared_ptr<const StreamingDataset> streaming_dataset(const StreamingOptions& options,
                                                          StreamingDataset::Decode decode = {});

struct MDSImageOptions {
  std::string image_column{};
  std::string label_column{};
  int64_t crop_padding = 0;
  ImageFolderOptions images{};  ///< But for `skip_corrupt` and `index_cache`.

  std::vector<Option> describe();
};

/// Normalized float32 images [C, H, W], prepared as `image_folder` prepares them, and their labels.
DatasetPtr mds_images(const StreamingOptions& source, const MDSImageOptions& options = {});

}  // namespace stretto::data

#pragma GCC visibility pop
