#include <atomic>
#include <unordered_set>

#include "core/text.h"
#include "streaming/epoch_plan.h"
#include "streaming/open_shards.h"

namespace stretto::data {
namespace {

/// The samples of two shards, or of a quarter of the lanes.
int64_t usual_predownload(const Catalog& catalog) {
  int64_t lanes = 0;
  for (const Catalog::Share& share : catalog.shares) lanes += share.lanes;
  return std::max<int64_t>(2, lanes / 4) *
         ceil_div(std::min(catalog.epoch_size, catalog.samples), std::ssize(catalog.shards));
}

class StreamOrder : public SampleOrder {
 public:
  StreamOrder(std::shared_ptr<const Catalog> catalog, OpenShards& shards,
              const OrderOptions& options)
      : catalog_(std::move(catalog)),
        shards_(shards),
        shuffles_(options.shuffle),
        plan_(*catalog_, options),
        next_plan_(*catalog_, {options.seed, options.epoch + 1, options.shuffle}) {}

  std::vector<int64_t> samples(int64_t first, int64_t count) const override {
    require(first >= 0 && count >= 0 && count <= catalog_->epoch_size - first,
            "an epoch of {} samples has no {} places from {} on", catalog_->epoch_size, count,
            first);
    return plan_.samples(first, count);
  }

  void read_ahead(int64_t first, int64_t count) const override {
    const int64_t length = catalog_->epoch_size;
    first = std::clamp<int64_t>(first, 0, length);
    const int64_t end =
        first + count + catalog_->options.predownload.value_or(usual_predownload(*catalog_));
    std::vector<int64_t> wanted = plan_.shards(first, std::min(end, length) - first);
    // An epoch that is not shuffled is usually an evaluation, and the next is far off.
    if (shuffles_ && end > length) {
      const std::unordered_set<int64_t> present(wanted.begin(), wanted.end());
      for (const int64_t shard : next_plan_.shards(0, std::min(end - length, length))) {
        if (!present.contains(shard)) wanted.push_back(shard);
      }
    }
    shards_.want(std::move(wanted));
  }

 private:
  std::shared_ptr<const Catalog> catalog_;  // It keeps the next alive too.
  OpenShards& shards_;
  bool shuffles_;
  EpochPlan plan_;
  EpochPlan next_plan_;
};

}  // namespace

std::vector<std::string> enum_names(SamplingMethod /*method*/) { return {"balanced", "fixed"}; }
std::vector<std::string> enum_names(Mixing /*mixing*/) { return {"wide", "narrow"}; }

std::vector<Option> StreamingOptions::describe() {
  return {
      {"sampling_method", sampling_method,
       "Where an epoch takes only some of the samples: others each time, or the same"},
      {"mixing", mixing,
       "Shuffle as many shards together as the cache allows; or a 24th of them, from 4 to 64, "
       "which starts sooner and suits only shards that are shuffled already"},
      {"shuffle_block_size",
       shuffle_block_size,
       "Samples that are shuffled together, in place of what mixing chooses",
       {.range = Range::between(1, 1e15)}},
      {"predownload",
       predownload,
       "Samples to fetch ahead of the loader; by default two shards' worth, or a quarter of a "
       "block",
       {.range = Range::between(0, 1e15)}},
      {"validate_hash", validate_hash,
       "The hash to check shards with, or none; by default the fastest that the index has"},
      {"download_retry",
       download_retry,
       "Attempts at each request",
       {.range = Range::between(1, 1000)}},
      {"download_timeout",
       download_timeout,
       "Seconds after which a transfer that has stalled is given up",
       {.range = {.low = 0, .high = 1e6, .includes_low = false}}},
  };
}

struct StreamingDataset::Impl {
  explicit Impl(const StreamingOptions& options) : catalog(options), shards(catalog) {}

  /// With the sample's place in it.
  std::pair<ShardPtr, int64_t> shard_with(int64_t index) {
    require(index >= 0 && index < catalog.samples, "dataset: there is no sample {} among {}", index,
            catalog.samples);
    const int64_t shard = catalog.shard_of(index);
    return {shards.get(shard), index - catalog.shards[shard].first_sample};
  }

  Catalog catalog;
  OpenShards shards;
  std::atomic<bool> has_checked_disks = false;
};

StreamingDataset::StreamingDataset(const StreamingOptions& options, Decode decode)
    : impl_(std::make_shared<Impl>(options)), decode_(std::move(decode)) {}

MDSSample StreamingDataset::record(int64_t index) const {
  const auto [shard, place] = impl_->shard_with(index);
  return shard->sample(place);
}

std::shared_ptr<const StreamingDataset> StreamingDataset::decoded_by(Decode decode) const {
  auto copy = std::make_shared<StreamingDataset>(*this);
  copy->decode_ = std::move(decode);
  return copy;
}

int64_t StreamingDataset::size() const { return impl_->catalog.samples; }
int64_t StreamingDataset::epoch_size() const { return impl_->catalog.epoch_size; }

Sample StreamingDataset::get(int64_t index, SampleRandom& random) const {
  const auto [shard, place] = impl_->shard_with(index);
  // The samples that wait for `collate` could hold more shards than a limit has room for.
  if (!decode_)
    return {.custom = impl_->catalog.options.cache_limit > 0 ? shard->copy_of_sample(place)
                                                             : shard->sample(place)};
  const MDSSample found = shard->sample(place);
  try {
    return decode_(found, random);
  } catch (const Error& error) {
    if (typeid(error) != typeid(Error)) throw;
    fail("{}: {}", name_of(index), error.what());
  }
}

std::unique_ptr<SampleOrder> StreamingDataset::order(const OrderOptions& options) const {
  impl_->catalog.check_cache_limit(options.shuffle);
  // Only once, so that a disk that is short for a while does not end a run.
  if (options.shuffle && !impl_->has_checked_disks) {
    impl_->catalog.check_disks();
    impl_->has_checked_disks = true;
  }
  return std::make_unique<StreamOrder>(std::shared_ptr<const Catalog>(impl_, &impl_->catalog),
                                       impl_->shards, options);
}

std::optional<int64_t> StreamingDataset::num_classes() const {
  const int64_t count = std::ssize(class_names());
  return count > 0 ? std::optional(count) : std::nullopt;
}

std::vector<std::string> StreamingDataset::class_names() const {
  const Source* named = nullptr;
  bool are_all_named = true;
  for (const Source& source : impl_->catalog.sources) {
    are_all_named = are_all_named && !source.index.class_names.empty();
    if (source.index.class_names.empty()) continue;
    if (named == nullptr) named = &source;
    require<UsageError>(source.index.class_names == named->index.class_names,
                        "{} and {} have different classes, so their labels cannot be mixed",
                        named->store.uri(), source.store.uri());
  }
  return are_all_named ? named->index.class_names : std::vector<std::string>();
}

std::string StreamingDataset::name_of(int64_t index) const {
  if (index < 0 || index >= size()) return Dataset::name_of(index);
  const auto& [source, info, first_sample] = impl_->catalog.shards[impl_->catalog.shard_of(index)];
  return fmt::format("sample {} of {}", index - first_sample,
                     source->store.uri(info->stored().name));
}

std::shared_ptr<const StreamingDataset> streaming_dataset(const StreamingOptions& options,
                                                          StreamingDataset::Decode decode) {
  return std::make_shared<StreamingDataset>(options, std::move(decode));
}

}  // namespace stretto::data
