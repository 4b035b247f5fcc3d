#include <map>
#include <set>

#include "commands/data.h"
#include "commands/json_line.h"
#include "core/text.h"
#include "data/mds/shard.h"

namespace stretto::recipes::commands {
namespace {

data::Index index_in(const data::ObjectStore& store) {
  return data::parse_index(store.read(data::index_name, data::largest_index),
                           store.uri(data::index_name));
}

void check_samples(const data::Shard& shard, int64_t samples, bool decodes_images) {
  for (int64_t index = 0; index < samples; ++index) {
    try {
      for (const data::MDSField& field : shard.sample(index).fields) {
        data::check_form(field);
        const bool is_list = data::MDSColumn::of(field).item != nullptr;
        for (const data::MDSField& item : is_list ? field.items() : std::vector{field}) {
          if (decodes_images && data::MDSColumn::of(item).holds_one_image()) item.tensor();
        }
      }
    } catch (const Error& error) {
      fail("sample {}: {}", index, error.what());
    }
  }
}

void verify_shard(const data::ObjectStore& store, data::ShardInfo info, bool decodes_images) {
  // A cache has only the uncompressed file.
  if (info.zip && !store.size(info.zip->name) && store.size(info.raw.name)) info.zip.reset();
  std::string bytes;
  data::fetch_shard(store, info, "all", [&](std::string_view piece) { bytes += piece; });
  data::check_file(bytes, info.raw, "all");
  const auto shard = std::make_shared<const data::Shard>(data::SharedBytes{bytes}, info);
  shard->check_layout();
  check_samples(*shard, info.samples, decodes_images);
}

}  // namespace

std::string inspect_data(const std::string& uri) {
  const data::ObjectStore store(uri);
  const data::Index index = index_in(store);
  int64_t samples = 0;
  int64_t bytes = 0;
  int64_t stored_bytes = 0;
  int64_t largest = 0;
  std::set<std::string> compressions;
  std::set<std::string> hashes;
  std::map<std::string, std::string> columns;
  for (const data::ShardInfo& shard : index.shards) {
    samples += shard.samples;
    bytes += shard.raw.bytes;
    stored_bytes += shard.stored().bytes;
    largest = std::max(largest, shard.raw.bytes);
    if (shard.zip) compressions.insert(shard.compression);
    for (const auto& [name, digest] : shard.raw.hashes) hashes.insert(name);
    for (const data::MDSColumn& column : *shard.columns) columns[column.name] = column.encoding;
  }
  Json result{
      {"uri", store.uri()}, {"samples", samples},           {"shards", index.shards.size()},
      {"bytes", bytes},     {"stored_bytes", stored_bytes}, {"largest_shard_bytes", largest},
      {"columns", columns}, {"compressions", compressions}, {"hashes", hashes}};
  if (!index.class_names.empty()) result["classes"] = index.class_names.size();
  return json_line(result);
}

std::string verify_data(const std::string& uri, bool decodes_images) {
  const data::ObjectStore store(uri);
  const data::Index index = index_in(store);
  Tally tally("verifying", "shards", std::ssize(index.shards));
  int64_t samples = 0;
  int64_t faulty = 0;
  int64_t unhashed = 0;
  std::set<std::string> unread;
  for (const data::ShardInfo& shard : index.shards) {
    try {
      verify_shard(store, shard, decodes_images);
    } catch (const data::StoreError&) {
      throw;
    } catch (const Error& error) {
      tally.interrupt();
      warn("{}: {}", store.uri(shard.stored().name), error.what());
      ++faulty;
    }
    samples += shard.samples;
    unhashed += shard.raw.hashes.empty() ? 1 : 0;
    for (const data::MDSColumn& column : *shard.columns) {
      if (column.kind == data::MDSColumn::Kind::opaque)
        unread.insert(fmt::format("{} ({})", in_quotes(column.name), on_one_line(column.encoding)));
    }
    tally.advance();
  }
  for (const std::string& column : unread)
    warn("the column {} has an encoding that Stretto cannot read", column);
  require(faulty == 0, "{} of the {} shards of {} are missing or damaged", faulty,
          index.shards.size(), store.uri());
  if (unhashed > 0) warn("{} shards have no hash, so only their form was checked", unhashed);
  return json_line({{"uri", store.uri()},
                    {"samples", samples},
                    {"shards", index.shards.size()},
                    {"sound", true}});
}

}  // namespace stretto::recipes::commands
