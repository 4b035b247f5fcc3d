#include "streaming/catalog.h"

#include <cmath>

#include "core/files.h"
#include "core/text.h"
#include "io/digests.h"
#include "mds/codecs.h"

namespace stretto::data {
namespace {

constexpr double largest_epoch = 0x1p52;
constexpr int64_t shards_for_each_narrow_lane = 24;
constexpr int64_t fewest_lanes = 4;
constexpr int64_t most_narrow_lanes = 64;
constexpr int64_t most_lanes = 1024;
// Free space differs between hosts and days, so the order must not depend on it.
constexpr int64_t room_without_limit = int64_t{32} << 30;

void check_weights(const StreamingOptions& options) {
  const bool is_relative = options.streams.front().proportion.has_value();
  for (const StreamSource& stream : options.streams) {
    const int given =
        (stream.proportion ? 1 : 0) + (stream.repeat ? 1 : 0) + (stream.choose ? 1 : 0);
    require<UsageError>(
        given <= 1 && stream.proportion.has_value() == is_relative,
        "give every stream a proportion, or give any of them one of repeat and choose");
    const double weight = stream.proportion.value_or(
        stream.repeat.value_or(static_cast<double>(stream.choose.value_or(0))));
    require<UsageError>(weight >= 0 && weight < largest_epoch, "a stream cannot have the weight {}",
                        weight);
    require<UsageError>(!options.epoch_size || !(stream.repeat || stream.choose),
                        "epoch_size goes with proportion, and not with repeat or choose");
  }
}

void choose_samples(Catalog& catalog) {
  const StreamingOptions& options = catalog.options;
  std::vector<double> weights;
  for (size_t i = 0; i < options.streams.size(); ++i) {
    const StreamSource& stream = options.streams[i];
    const auto samples = static_cast<double>(catalog.shares[i].samples);
    weights.push_back(stream.choose ? static_cast<double>(*stream.choose)
                                    : stream.proportion.value_or(
                                          std::floor(stream.repeat.value_or(1) * samples)));
  }
  double total = 0;
  for (const double weight : weights) total += weight;
  require<UsageError>(total > 0 && total < largest_epoch,
                      "the streams' weights make an epoch of {} samples", total);
  catalog.epoch_size = options.epoch_size.value_or(
      options.streams.front().proportion ? catalog.samples : static_cast<int64_t>(total));
  // Rounding the running sum keeps the whole exact.
  double so_far = 0;
  int64_t dealt = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    so_far += weights[i];
    const int64_t end = std::llround(so_far / total * static_cast<double>(catalog.epoch_size));
    catalog.shares[i].chosen = end - std::exchange(dealt, end);
  }
}

/// It counts every shard, cached or not, so that the order is the same from any store.
int64_t lanes_that_fit(const Catalog& catalog) {
  int64_t room = catalog.options.cache_limit > 0 ? catalog.options.cache_limit : room_without_limit;
  for (const Source& source : catalog.sources) room -= source.index_bytes;
  int64_t all = 0;
  int64_t largest = 1;
  for (const Catalog::Entry& entry : catalog.shards) {
    all += entry.info->raw.bytes;
    largest = std::max(largest, entry.info->raw.bytes);
  }
  if (all <= room) return most_lanes;
  // The other half is for reading ahead. Each stream's lanes are rounded up, and one shard more
  // must fit.
  const int64_t shards = room / largest;
  return std::min({shards / 2, shards - std::ssize(catalog.shares) - 1, most_lanes});
}

void choose_lanes(Catalog& catalog) {
  const int64_t narrow = std::clamp(std::ssize(catalog.shards) / shards_for_each_narrow_lane,
                                    fewest_lanes, most_narrow_lanes);
  const int64_t usual =
      catalog.options.mixing == Mixing::wide ? std::max(narrow, lanes_that_fit(catalog)) : narrow;
  const std::optional<int64_t> block = catalog.options.shuffle_block_size;
  for (Catalog::Share& share : catalog.shares) {
    const auto shards = static_cast<double>(share.shards);
    const double alone =
        block ? static_cast<double>(*block) * shards / static_cast<double>(share.samples)
              : static_cast<double>(usual);
    const double part = static_cast<double>(share.chosen) / static_cast<double>(catalog.epoch_size);
    share.lanes = static_cast<int64_t>(std::min(std::ceil(alone * part), shards));
  }
}

void check_readable(const Source& source, const std::string& hash) {
  for (const ShardInfo& shard : source.index.shards) {
    if (shard.zip) ShardCodec(shard.compression).extension();
    require<UsageError>(hash.empty() || hash == "none" || shard.raw.hashes.contains(hash),
                        "validate_hash: {} has no {}", source.store.uri(shard.raw.name), hash);
  }
}

}  // namespace

Catalog::Catalog(const StreamingOptions& given) : options(checked("mds", given)) {
  require<UsageError>(
      options.streams.empty() || (options.remote + options.local + options.split).empty(),
      "give streams, or remote, local and split, but not both");
  require<UsageError>(options.cache_limit >= 0 && options.epoch_size.value_or(1) > 0 &&
                          static_cast<double>(options.epoch_size.value_or(1)) < largest_epoch,
                      "cache_limit cannot be negative, and epoch_size must be from 1 to 2^52");
  const std::string& hash = options.validate_hash;
  if (!hash.empty() && hash != "none") hex_digest(hash, "");
  if (options.streams.empty()) options.streams = {{options.remote, options.local, options.split}};
  check_weights(options);

  sources.reserve(options.streams.size());
  for (const StreamSource& stream : options.streams) {
    const Source& source = sources.emplace_back(open_source(
        stream, {.attempts = options.download_retry, .stall_timeout = options.download_timeout}));
    require<UsageError>(
        source.cache.empty() || std::ranges::count(sources, source.cache, &Source::cache) == 1,
        "two streams have the cache {}; to repeat one, give it a weight", source.cache.string());
    check_readable(source, hash);
    if (!source.cache.empty()) index_bytes += source.index_bytes;
    Share& share = shares.emplace_back(Share{.first_shard = std::ssize(shards)});
    for (const ShardInfo& shard : source.index.shards) {
      if (shard.samples == 0) continue;
      shards.push_back({&source, &shard, samples + share.samples});
      ++share.shards;
      share.samples += shard.samples;
      if (source.caches(shard)) largest_cached = std::max(largest_cached, shard.raw.bytes);
    }
    require<UsageError>(share.samples > 0, "{} has no samples", source.store.uri());
    samples += share.samples;
  }
  choose_samples(*this);
  choose_lanes(*this);
  check_cache_limit(false);
}

void Catalog::check_cache_limit(bool shuffles) const {
  int64_t all = 0;
  int64_t open = 0;
  int64_t lanes = 0;
  for (const Share& share : shares) {
    int64_t largest = 0;
    for (int64_t i = share.first_shard; i < share.first_shard + share.shards; ++i) {
      const int64_t bytes =
          shards[i].source->caches(*shards[i].info) ? shards[i].info->raw.bytes : 0;
      all += bytes;
      largest = std::max(largest, bytes);
    }
    open += share.lanes * largest;
    lanes += share.lanes;
  }
  const int64_t in_sequence = index_bytes + std::min(all, 2 * largest_cached);
  const int64_t shuffled = index_bytes + std::min(all, open + largest_cached);
  require<UsageError>(
      options.cache_limit == 0 || options.cache_limit >= (shuffles ? shuffled : in_sequence),
      "cache_limit is {} bytes, and needs to be {} ({}kb) to shuffle {} shards together, or less "
      "with a lower shuffle_block_size; and {} ({}kb) to read in sequence",
      options.cache_limit, shuffled, ceil_div(shuffled, 1 << 10), lanes, in_sequence,
      ceil_div(in_sequence, 1 << 10));
}

void Catalog::check_disks(const MeasureDisk& measure) const {
  for (size_t i = 0; i < sources.size(); ++i) {
    const Source& source = sources[i];
    if (source.cache.empty()) continue;
    int64_t all = 0;
    for (const ShardInfo& shard : source.index.shards)
      all += source.caches(shard) ? shard.raw.bytes : 0;
    const int64_t needed = std::min(all, shares[i].lanes * ceil_div(all, shares[i].shards));
    int64_t room = measure(source.cache).available;
    if (room >= needed) continue;
    for (const ShardInfo& shard : source.index.shards) {
      const std::string file = source.cache / shard.raw.name;
      std::error_code ignored;
      if (std::filesystem::exists(file + partial_suffix, ignored) ||
          std::filesystem::exists(file, ignored))
        room += shard.raw.bytes;
    }
    require<UsageError>(room >= needed,
                        "to shuffle {} shards together takes {} bytes in {}, and its disk has room "
                        "for {}; {}, or name another local",
                        shares[i].lanes, needed, source.cache.string(), room,
                        options.shuffle_block_size
                            ? "lower shuffle_block_size"
                            : fmt::format("set cache_limit to {}kb or less", room / 1024));
  }
}

}  // namespace stretto::data
