#pragma once

#include <string>
#include <vector>

#include "stretto/data/streaming.h"

namespace stretto::recipes {

/// Where a recipe's shards are. Each list has one value for all the streams, or one for each.
struct StreamSettings {
  std::vector<std::string> remote{};
  std::vector<std::string> local{};
  std::vector<std::string> split{};
  std::vector<double> proportion{};
  std::vector<double> repeat{};
  std::vector<int64_t> choose{};
  std::string cache_limit{};
  std::string epoch_size{};
  data::StreamingOptions streaming{};

  std::vector<Option> describe();
  data::StreamingOptions source() const;
};

/// The recipe's `mds`.
struct MDSSettings {
  StreamSettings streams{};
  data::MDSImageOptions images{};

  std::vector<Option> describe();
};

}  // namespace stretto::recipes
