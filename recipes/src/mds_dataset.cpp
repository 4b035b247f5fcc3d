#include "mds_dataset.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "io/digests.h"
#include "io/uri.h"
#include "settings.h"

namespace stretto::recipes {
namespace {

/// Such as "50000" or "1.5m".
int64_t parse_sample_count(const std::string& text) {
  std::string number = lowercase(trimmed(text));
  const size_t unit =
      number.empty() ? std::string::npos : std::string_view("kmbt").find(number.back());
  if (unit != std::string::npos) number.pop_back();
  const double count =
      parse_number(number).value_or(0) * std::pow(1000, static_cast<double>(unit + 1));
  require<UsageError>(count >= 1 && count < 0x1p52,
                      "epoch_size: {} is not a count, such as 50000 or 1.5m", in_quotes(text));
  return std::llround(count);
}

template <class Value>
std::optional<Value> value_for(size_t stream, size_t streams, const char* key,
                               const std::vector<Value>& values) {
  require<UsageError>(values.size() <= 1 || values.size() == streams,
                      "{} has {} values, for {} streams", key, values.size(), streams);
  return values.empty() ? std::nullopt : std::optional(values[values.size() == 1 ? 0 : stream]);
}

}  // namespace

std::vector<Option> StreamSettings::describe() {
  const OptionRules weight{.range = Range::at_least(0)};
  const std::vector<Option> all{
      {"remote", remote, "The dataset's path or URI; a list for several streams"},
      {"local", local, "The cache, by default in TMPDIR; or without remote, the dataset itself"},
      {"split", split, "A folder within both remote and local"},
      {"proportion", proportion, "Each stream's part of an epoch", weight},
      {"repeat", repeat, "How often each of a stream's samples comes in an epoch", weight},
      {"choose", choose, "How many of a stream's samples come in an epoch", weight},
      {"cache_limit", cache_limit, "The most to keep on the disk, such as 100gb"},
      {"epoch_size", epoch_size, "Samples in an epoch, such as 1.5m; by default all"}};
  return joined(all, streaming.describe());
}

std::vector<Option> MDSSettings::describe() {
  return joined(streams.describe(), images.describe());
}

data::StreamingOptions StreamSettings::source() const {
  data::StreamingOptions options = streaming;
  if (!cache_limit.empty()) options.cache_limit = data::parse_bytes(cache_limit);
  if (!epoch_size.empty()) options.epoch_size = parse_sample_count(epoch_size);
  const size_t count = std::max({remote.size(), local.size(), split.size(), size_t{1}});
  for (size_t i = 0; i < count; ++i) {
    data::StreamSource& stream = options.streams.emplace_back(data::StreamSource{
        value_for(i, count, "remote", remote).value_or(""),
        value_for(i, count, "local", local).value_or(""),
        value_for(i, count, "split", split).value_or(""),
        value_for(i, count, "proportion", proportion), value_for(i, count, "repeat", repeat),
        value_for(i, count, "choose", choose)});
    if (remote.size() > 1 && local.size() == 1 && !stream.local.empty()) {
      // A password or a token may be renewed.
      const std::string place = data::without_secrets(stream.remote);
      stream.local = data::uri_below(stream.local, data::hex_digest("xxh32", place));
    }
  }
  return options;
}

}  // namespace stretto::recipes
