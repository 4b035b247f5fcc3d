#include "data/mds/shard.h"

#include "io/digests.h"
#include "mds/codecs.h"

namespace stretto::data {
namespace {

void read_declared(const ObjectStore& store, const ShardFile& file, const ByteSink& sink) {
  int64_t received = 0;
  store.read(file.name, [&](std::string_view piece, int64_t size) {
    received += std::ssize(piece);
    require<DamagedShard>(size < 0 || size == file.bytes, "it has {} bytes, and the index says {}",
                          size, file.bytes);
    require<DamagedShard>(received <= file.bytes, "it has more than the index's {} bytes",
                          file.bytes);
    sink(piece);
    return true;
  });
  require<DamagedShard>(received == file.bytes, "it has {} bytes, and the index says {}", received,
                        file.bytes);
}

}  // namespace

template <class Visit>
void Shard::split_sample(int64_t index, const Visit& visit) const try {
  const std::string_view file = file_.bytes;
  ByteReader offsets(file);
  offsets.take(4 + 4 * index);
  const uint64_t begin = offsets.take_unsigned();
  const uint64_t end = offsets.take_unsigned();
  require(std::cmp_greater_equal(begin, 8 + 4 * samples_) && begin <= end && end <= file.size() &&
              (index + 1 < samples_ || end == file.size()),
          "its offsets, {} and {}, do not fit a file of {} bytes", begin, end, file.size());
  ByteReader values(file.substr(begin, end - begin));
  const auto varies = [](const MDSColumn& column) { return !column.size; };
  ByteReader sizes(values.take(4 * std::ranges::count_if(*columns_, varies)));
  for (const MDSColumn& column : *columns_)
    visit(column, values.take(column.size ? *column.size : sizes.take_unsigned()));
  values.expect_end();
} catch (const Error& error) {
  fail<DamagedShard>("sample {}: {}", index, error.what());
}

MDSSample Shard::sample(int64_t index) const {
  MDSSample sample;
  sample.fields.reserve(columns_->size());
  split_sample(index, [&](const MDSColumn& column, std::string_view bytes) {
    sample.fields.push_back(column.field(bytes, shared_from_this()));
  });
  return sample;
}

MDSSample Shard::copy_of_sample(int64_t index) const {
  MDSSample sample;
  split_sample(index, [&](const MDSColumn& column, std::string_view bytes) {
    const auto copy =
        std::make_shared<std::pair<std::string, std::shared_ptr<const Schema>>>(bytes, columns_);
    sample.fields.push_back(column.field(copy->first, copy));
  });
  return sample;
}

void Shard::check_layout() const {
  require<DamagedShard>(
      file_.bytes.size() >= 8 && std::cmp_equal(ByteReader(file_.bytes).take_unsigned(), samples_),
      "it does not start with the index's count of {} samples", samples_);
  for (int64_t index = 0; index < samples_; ++index)
    split_sample(index, [](const MDSColumn&, std::string_view) {});
}

void check_file(std::string_view bytes, const ShardFile& file, const std::string& hash) {
  require<DamagedShard>(std::ssize(bytes) == file.bytes, "it has {} bytes, and the index says {}",
                        bytes.size(), file.bytes);
  for (const std::string& name : hash_names()) {
    if (!file.hashes.contains(name) || !(hash.empty() || hash == "all" || hash == name)) continue;
    require<DamagedShard>(hex_digest(name, bytes) == file.hashes.at(name),
                          "its {} is not the one in the index", name);
    if (hash != "all") return;
  }
}

void fetch_shard(const ObjectStore& store, const ShardInfo& shard, const std::string& hash,
                 const ByteSink& sink) {
  if (!shard.zip) return read_declared(store, shard.raw, sink);
  const ShardCodec codec(shard.compression);
  std::string packed;
  read_declared(store, *shard.zip, [&](std::string_view piece) {
    packed += piece;
    sink({});  // A sign of life.
  });
  check_file(packed, *shard.zip, hash);
  bool is_in_sink = false;
  try {
    codec.decompress(packed, shard.raw.bytes, [&](std::string_view piece) {
      is_in_sink = true;
      sink(piece);
      is_in_sink = false;
    });
  } catch (const Error& error) {
    if (is_in_sink) throw;  // A full disk is no fault of the shard's.
    throw DamagedShard(error.what());
  }
}

}  // namespace stretto::data
