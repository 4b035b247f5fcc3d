#include <cmath>
#include <future>
#include <ranges>

#include "core/text.h"
#include "data/mds/index.h"
#include "io/cancellation.h"
#include "io/digests.h"
#include "mds/codecs.h"
#include "mds/encoding.h"

namespace stretto::data {
namespace {

Schema schema_of(const MDSWriterOptions& options) {
  require<UsageError>(!options.columns.empty(), "there are no columns");
  Schema columns;
  for (const auto& [name, encoding] : options.columns) {
    require<UsageError>(
        columns.emplace_back(name, encoding).kind != MDSColumn::Kind::opaque,
        "the column {} cannot be written as {}; the encodings are bytes, str, json, int, NumPy's "
        "types such as uint8 and float32, str_int, str_float, str_decimal, "
        "ndarray[:DTYPE[:SHAPE]], "
        "pil, jpeg, png, list[pil], list[jpeg], list[png] and jpeg_array",
        in_quotes(name), in_quotes(encoding));
  }
  return columns;
}

void check_unused(const ObjectStore& store) {
  for (const StoredObject& object : store.list(4)) {
    require<UsageError>(
        object.name == ".DS_Store" || object.name == "Thumbs.db" || object.name == "desktop.ini",
        "{} already holds {}; nothing is deleted, so name a new folder", store.uri(),
        in_quotes(object.name));
  }
}

}  // namespace

int64_t parse_bytes(std::string_view text) {
  std::string number = lowercase(trimmed(text));
  if (number.ends_with("ib")) number.erase(number.size() - 2, 1);
  if (number.ends_with('b')) number.pop_back();
  const size_t unit =
      number.empty() ? std::string::npos : std::string_view("kmgtp").find(number.back());
  if (unit != std::string::npos) number.pop_back();
  const double bytes =
      std::ldexp(parse_number(trimmed(number)).value_or(-1), 10 * static_cast<int>(unit + 1));
  require<UsageError>(bytes >= 0 && bytes < 0x1p62,
                      "{} is not a size, such as 4096, 100kb or 1.5gb", in_quotes(text));
  return static_cast<int64_t>(bytes);
}

struct MDSWriter::Impl {
  explicit Impl(const MDSWriterOptions& given)
      : options(given),
        columns(std::make_shared<const Schema>(schema_of(given))),
        description(shard_description(*columns, given)),
        store(given.out, given.store) {
    require<UsageError>(options.size_limit >= 0 && options.size_limit <= largest_shard,
                        "size_limit must be below 4 GiB, not {}", options.size_limit);
    if (!options.compression.empty()) codec.emplace(options.compression);
    for (const std::string& hash : options.hashes) hex_digest(hash, "");
    index_text({}, options);  // Finds any fault in the names now.
    check_unused(store);
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  ~Impl() {
    if (storing.valid()) storing.wait();
    if (is_finished) return;
    // A thread that has been told to stop still clears up, if the store answers at once.
    const std::stop_token stop = std::exchange(worker_stop, {});
    try {
      const ObjectStore target = stop.stop_requested()
                                     ? ObjectStore(options.out, {.attempts = 1, .stall_timeout = 1})
                                     : store;
      for (const std::string& name : std::views::reverse(sent)) target.remove(name);
    } catch (const std::exception& error) {
      warn("the shards of an unfinished dataset are left: {}", error.what());
    }
    worker_stop = stop;
  }

  void send(const std::string& name, std::string_view bytes) {
    sent.push_back(name);  // It may arrive, though this fails.
    store.write(name, bytes);
  }

  /// With one more sample.
  int64_t size_with(int64_t sample_bytes) const {
    return 12 + 4 * std::ssize(ends) + std::ssize(description) + std::ssize(samples) + sample_bytes;
  }

  void add(const std::string& sample) {
    const int64_t limit = options.size_limit > 0 ? options.size_limit : largest_shard;
    if (size_with(std::ssize(sample)) > limit) end_shard();
    require<UsageError>(size_with(std::ssize(sample)) <= largest_shard,
                        "MDSWriter: a sample of {} bytes is past the format's 4 GiB",
                        sample.size());
    samples += sample;
    ends.push_back(samples.size());
  }

  void end_shard() {
    wait();
    if (ends.empty()) return;
    std::string head;
    const size_t start = 8 + 4 * ends.size() + description.size();
    append_unsigned(head, ends.size());
    append_unsigned(head, start);
    for (const size_t end : ends) append_unsigned(head, start + end);
    samples.insert(0, head + description);
    storing = std::async(std::launch::async, &Impl::store_shard, this, std::exchange(samples, {}),
                         std::ssize(ends), worker_stop);
    ends.clear();
  }

  ShardFile describe(std::string name, std::string_view bytes) const {
    ShardFile file{std::move(name), std::ssize(bytes)};
    for (const std::string& hash : options.hashes) file.hashes[hash] = hex_digest(hash, bytes);
    return file;
  }

  void store_shard(std::string bytes, int64_t count, const std::stop_token& stop) {
    worker_stop = stop;
    ShardInfo shard{columns, count, options.compression,
                    describe(fmt::format("shard.{:05}.mds", shards.size()), bytes)};
    if (codec) {
      bytes = codec->compress(bytes);
      shard.zip = describe(fmt::format("{}.{}", shard.raw.name, codec->extension()), bytes);
    }
    if (shards.empty()) check_unused(store);  // Another writer may have come since the start.
    send(shard.stored().name, bytes);
    shards.push_back(std::move(shard));
  }

  void wait() {
    if (!storing.valid()) return;
    has_failed = true;
    storing.get();
    has_failed = false;
  }

  void check_open() const {
    require<UsageError>(!is_finished, "MDSWriter: it has finished");
    require(!has_failed, "MDSWriter: a shard could not be stored, so the dataset cannot be whole");
  }

  MDSWriterOptions options;
  std::shared_ptr<const Schema> columns;
  std::string description;
  ObjectStore store;
  std::optional<ShardCodec> codec;
  std::string samples;
  std::vector<size_t> ends;
  std::vector<ShardInfo> shards;  ///< Belongs to `storing` while that runs.
  std::vector<std::string> sent;  ///< And so does this.
  std::future<void> storing;
  bool has_failed = false;
  bool is_finished = false;
};

MDSWriter::MDSWriter(const MDSWriterOptions& options) try : impl_(std::make_unique<Impl>(options)) {
} catch (const StoreError&) {
  throw;
} catch (const Error& error) {
  throw UsageError(error.what());
}

MDSWriter::MDSWriter(MDSWriter&& other) noexcept = default;
MDSWriter& MDSWriter::operator=(MDSWriter&& other) noexcept = default;
MDSWriter::~MDSWriter() = default;

void MDSWriter::write(const std::map<std::string, MDSValue>& sample) {
  impl_->check_open();
  for (const auto& [name, value] : sample)
    require<UsageError>(impl_->options.columns.contains(name), "there is no column {}",
                        in_quotes(name));
  std::string sizes;
  std::string values;
  for (const MDSColumn& column : *impl_->columns) {
    require<UsageError>(sample.contains(column.name), "the sample lacks the column {}",
                        in_quotes(column.name));
    const std::string bytes = encode(column, sample.at(column.name));
    if (!column.size) append_unsigned(sizes, bytes.size());
    values += bytes;
  }
  impl_->add(sizes + values);
}

void MDSWriter::finish() {
  impl_->check_open();
  impl_->end_shard();
  impl_->wait();
  if (impl_->shards.empty()) check_unused(impl_->store);
  impl_->send(index_name, index_text(impl_->shards, impl_->options));
  impl_->is_finished = true;
}

}  // namespace stretto::data
