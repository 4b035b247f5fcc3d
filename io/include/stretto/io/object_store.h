#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stretto/core/error.h"

#pragma GCC visibility push(default)

namespace stretto::data {

/// A store could not be reached, or kept failing. What it refuses is a UsageError instead.
class StoreError : public Error {
 public:
  using Error::Error;
};

struct StoreOptions {
  int64_t attempts = 10;  ///< For each request. One that gets further than the last is not counted.
  double stall_timeout = 60;      ///< Seconds in which an attempt must move a kibibyte.
  int64_t part_bytes = 1 << 24;   ///< A larger object goes to a bucket in parts.
  int64_t piece_bytes = 1 << 18;  ///< About the most to take from the network at a time.
};

struct StoredObject {
  std::string name{};
  int64_t bytes = 0;

  friend bool operator==(const StoredObject&, const StoredObject&) = default;
};

/// The objects below a local path, or a URI of the scheme file, http, https, s3, gs, azure or sftp.
/// Credentials come from the environment; see docs/object-stores.md. Any number of threads may use
/// one store.
///
/// A name is a relative path that does not lead outside. The empty one is the URI itself.
class ObjectStore {
 public:
  /// Takes each piece in turn, with the object's size or else -1. Returns whether it wants more.
  using Receiver = std::function<bool(std::string_view piece, int64_t size)>;

  /// Sends no request yet.
  explicit ObjectStore(const std::string& uri, const StoreOptions& options = {});

  /// Without any secret.
  std::string uri(const std::string& name = "") const;

  /// Nothing, if there is no such object, or no such bucket.
  std::optional<int64_t> size(const std::string& name) const;
  /// When it was last written, in nanoseconds since 1970. Nothing, if the store does not say.
  std::optional<int64_t> modified(const std::string& name) const;
  /// Those at any depth, sorted. With `most`, it may stop after that many.
  std::vector<StoredObject> list(int64_t most = INT64_MAX) const;

  /// A broken transfer goes on where it ended, so no byte comes twice.
  void read(const std::string& name, const Receiver& receive) const;
  /// A longer object is refused as soon as that shows.
  std::string read(const std::string& name, int64_t most_bytes) const;
  /// An object that the disk has no room for is refused as soon as that shows.
  void download(const std::string& name, const std::filesystem::path& file) const;

  /// The object appears whole or not at all, in place of any other.
  void write(const std::string& name, std::string_view bytes) const;
  void upload(const std::string& name, const std::filesystem::path& file) const;
  /// One that is not there is no error.
  void remove(const std::string& name) const;

  class [[gnu::visibility("hidden")]] Backend;

 private:
  std::shared_ptr<Backend> backend_;
};

}  // namespace stretto::data

#pragma GCC visibility pop
