#pragma once

#include <memory>
#include <string>

#include "core/safetensors_io.h"
#include "data/mds/index.h"
#include "io/descriptor.h"

namespace stretto::data {

/// What is wrong with a shard's bytes, which another copy may not have.
class DamagedShard : public Error {
 public:
  using Error::Error;
};

/// An uncompressed shard. Whatever its bytes are, nothing outside them is read.
class Shard : public std::enable_shared_from_this<Shard> {
 public:
  Shard(SharedBytes file, const ShardInfo& info)
      : file_(std::move(file)), columns_(info.columns), samples_(info.samples) {}

  /// It must be in a shared_ptr.
  MDSSample sample(int64_t index) const;
  /// The same with its own bytes, so that it does not keep the file.
  MDSSample copy_of_sample(int64_t index) const;
  /// Of every offset and length.
  void check_layout() const;

 private:
  /// Calls `visit(column, bytes)`.
  template <class Visit>
  void split_sample(int64_t index, const Visit& visit) const;

  SharedBytes file_;
  std::shared_ptr<const Schema> columns_;
  int64_t samples_;
};

/// Checks the size, and one of the hashes that the index has: `hash`, or if that is empty the
/// fastest. "none" and "all" do as they say.
void check_file(std::string_view bytes, const ShardFile& file, const std::string& hash);

/// Passes on the uncompressed bytes, no more than the index declares. A compressed file is checked
/// first.
void fetch_shard(const ObjectStore& store, const ShardInfo& shard, const std::string& hash,
                 const ByteSink& sink);

}  // namespace stretto::data
