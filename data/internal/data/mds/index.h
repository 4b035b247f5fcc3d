#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/mds/column.h"

namespace stretto::data {

inline constexpr const char* index_name = "index.json";
inline constexpr int64_t largest_index = int64_t{1} << 30;
inline constexpr int64_t largest_shard = UINT32_MAX;

struct ShardFile {
  std::string name{};
  int64_t bytes = 0;
  std::map<std::string, std::string> hashes{};
};

struct ShardInfo {
  std::shared_ptr<const Schema> columns{};
  int64_t samples = 0;
  std::string compression{};
  ShardFile raw{};
  std::optional<ShardFile> zip{};

  /// The one that a store has.
  const ShardFile& stored() const { return zip ? *zip : raw; }
};

struct Index {
  std::vector<ShardInfo> shards{};
  std::vector<std::string> class_names{};
};

/// Every name in the result stays below the index's directory. Errors start with `origin`.
Index parse_index(std::string_view text, const std::string& origin);

// These two are spelled as Python spells them, so that the files' hashes are the same.

/// What a shard says of itself.
std::string shard_description(const Schema& columns, const MDSWriterOptions& options);
std::string index_text(const std::vector<ShardInfo>& shards, const MDSWriterOptions& options);

}  // namespace stretto::data
