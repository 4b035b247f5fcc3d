#include "data/mds/index.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "io/uri.h"

namespace stretto::data {
namespace {

using nlohmann::json;

constexpr int format_version = 2;
constexpr int deepest_value = 16;

const json& member(const json& object, const char* key, json::value_t type) {
  const auto found = object.find(key);
  require(found != object.end() && found->type() == type, "'{}' is missing, or is not {}", key,
          type == json::value_t::number_unsigned
              ? "a count"
              : fmt::format("a JSON {}", json(type).type_name()));
  return *found;
}

int64_t count_in(const json& object, const char* key, uint64_t most) {
  const uint64_t count = member(object, key, json::value_t::number_unsigned);
  require(count <= most, "'{}' is {}, and may be at most {}", key, count, most);
  return static_cast<int64_t>(count);
}

std::string text_in(const json& object, const char* key) {
  return member(object, key, json::value_t::string);
}

bool has(const json& object, const char* key) {
  return object.contains(key) && !object[key].is_null();
}

ShardFile parse_file(const json& entry, const char* key, uint64_t most_bytes) {
  const json& object = member(entry, key, json::value_t::object);
  ShardFile file{text_in(object, "basename"), count_in(object, "bytes", most_bytes)};
  while (file.name.starts_with("./")) file.name.erase(0, 2);
  require(is_safe_name(file.name), "the name {} leads outside the dataset", in_quotes(file.name));
  require(file.name != index_name && !file.name.starts_with(".stretto") && !is_partial(file.name),
          "a shard cannot be named {}", in_quotes(file.name));
  if (!has(object, "hashes")) return file;
  const json& hashes = member(object, "hashes", json::value_t::object);
  for (const auto& item : hashes.items())
    file.hashes[item.key()] = lowercase(text_in(hashes, item.key().c_str()));
  return file;
}

Schema parse_columns(const json& names, const json& encodings, const json& sizes) {
  require(!names.empty() && names.size() == encodings.size() && names.size() == sizes.size(),
          "it has {} column names, {} encodings and {} sizes", names.size(), encodings.size(),
          sizes.size());
  Schema columns;
  for (size_t i = 0; i < names.size(); ++i) {
    require(names[i].is_string() && encodings[i].is_string(),
            "a column's name or encoding is no string");
    MDSColumn& column = columns.emplace_back(names[i], encodings[i]);
    if (column.kind == MDSColumn::Kind::opaque && sizes[i].is_number_unsigned())
      column.size = std::min<uint64_t>(sizes[i].get<uint64_t>(), largest_shard);
    require(column.size ? sizes[i] == *column.size : sizes[i].is_null(),
            "the size of the column {} does not go with its encoding, {}", in_quotes(column.name),
            in_quotes(column.encoding));
  }
  return columns;
}

/// Takes each entry as soon as it has been parsed, so that the whole tree is never in memory.
class ShardReader {
 public:
  void add(const json& entry) try {
    require(text_in(entry, "format") == "mds", "its format is {}, and only mds is read",
            in_quotes(text_in(entry, "format")));
    require(count_in(entry, "version", INT32_MAX) == format_version, "its version is not 2");
    ShardInfo shard{.columns = columns_of(entry),
                    .raw = parse_file(entry, "raw_data", largest_shard)};
    shard.samples = count_in(entry, "samples", std::max<int64_t>(shard.raw.bytes - 8, 0) / 4);
    if (has(entry, "zip_data")) {
      shard.zip = parse_file(entry, "zip_data", 2 * largest_shard);
      shard.compression = text_in(entry, "compression");
    }
    shards.push_back(std::move(shard));
  } catch (const Error& error) {
    fail("shard {}: {}", shards.size(), error.what());
  }

  std::vector<ShardInfo> shards;

 private:
  std::shared_ptr<const Schema> columns_of(const json& entry) {
    json described = json::array();
    for (const char* key : {"column_names", "column_encodings", "column_sizes"})
      described.push_back(member(entry, key, json::value_t::array));
    if (described == last_described_) return shards.back().columns;
    last_described_ = described;
    return std::make_shared<const Schema>(parse_columns(described[0], described[1], described[2]));
  }

  json last_described_;
};

Index parse_whole(std::string_view text) {
  ShardReader reader;
  bool is_in_shards = false;
  const json rest = json::parse(text, [&](int depth, json::parse_event_t event, const json& value) {
    require(depth <= deepest_value, "it is nested too deeply");
    if (depth == 1 && event == json::parse_event_t::key) is_in_shards = value == "shards";
    if (!is_in_shards || depth != 2 || event != json::parse_event_t::object_end) return true;
    reader.add(value);
    return false;
  });
  require(count_in(rest, "version", INT32_MAX) == format_version, "its version is not 2");
  require(member(rest, "shards", json::value_t::array).empty(), "a shard is not a JSON object");
  Index index{std::move(reader.shards)};
  if (rest.contains("stretto") && has(rest["stretto"], "class_names"))
    rest["stretto"]["class_names"].get_to(index.class_names);
  return index;
}

std::string python_text(const json& value) {
  if (!value.is_structured()) return value.dump(-1, ' ', true);
  std::vector<std::string> parts;
  for (const auto& item : value.items())
    parts.push_back((value.is_object() ? python_text(item.key()) + ": " : "") +
                    python_text(item.value()));
  return value.is_object() ? fmt::format("{{{}}}", join(parts)) : fmt::format("[{}]", join(parts));
}

json description_of(const Schema& columns, const MDSWriterOptions& options) {
  json entry{{"compression", options.compression.empty() ? json() : json(options.compression)},
             {"format", "mds"},
             {"hashes", std::set(options.hashes.begin(), options.hashes.end())},
             {"size_limit", options.size_limit == 0 ? json() : json(options.size_limit)},
             {"version", format_version}};
  for (const MDSColumn& column : columns) {
    entry["column_names"].push_back(column.name);
    entry["column_encodings"].push_back(column.encoding);
    entry["column_sizes"].push_back(column.size ? json(*column.size) : json());
  }
  return entry;
}

json description_of(const ShardFile& file) {
  return {{"basename", file.name}, {"bytes", file.bytes}, {"hashes", file.hashes}};
}

std::string checked_text(const json& value) try {
  return python_text(value);
} catch (const json::exception&) {
  fail<UsageError>("the name of a column or a class is not UTF-8");
}

}  // namespace

Index parse_index(std::string_view text, const std::string& origin) try {
  return parse_whole(without_byte_order_mark(text, "it"));
} catch (const json::parse_error& error) {
  fail("{} is not JSON, from byte {} on; it may be truncated", origin, error.byte);
} catch (const std::exception& error) {
  fail("{} is no MDS index: {}", origin, on_one_line(error.what()));
}

std::string shard_description(const Schema& columns, const MDSWriterOptions& options) {
  return checked_text(description_of(columns, options));
}

std::string index_text(const std::vector<ShardInfo>& shards, const MDSWriterOptions& options) {
  json index{{"shards", json::array()}, {"version", format_version}};
  for (const ShardInfo& shard : shards) {
    json& entry = index["shards"].emplace_back(description_of(*shard.columns, options));
    entry["samples"] = shard.samples;
    entry["raw_data"] = description_of(shard.raw);
    entry["zip_data"] = shard.zip ? description_of(*shard.zip) : json();
  }
  if (!options.class_names.empty()) index["stretto"]["class_names"] = options.class_names;
  return checked_text(index);
}

}  // namespace stretto::data
