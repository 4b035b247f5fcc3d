#pragma once

#include <string>
#include <string_view>

#include "stretto/io/object_store.h"

namespace stretto::data {

/// Names have been checked.
class ObjectStore::Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  virtual std::string uri(const std::string& name) const = 0;
  virtual std::optional<int64_t> size(const std::string& name) = 0;
  virtual std::optional<int64_t> modified(const std::string& name) = 0;
  /// In any order, and perhaps with names that are not safe.
  virtual std::vector<StoredObject> list(int64_t most) = 0;
  virtual void read(const std::string& name, const Receiver& receive) = 0;
  virtual void write(const std::string& name, std::string_view bytes) = 0;
  virtual void remove(const std::string& name) = 0;
};

/// scheme://host/path, taken literally. The path has no slash at either end.
struct Location {
  std::string scheme{};
  std::string host{};
  std::string path{};

  /// The path of an object below it.
  std::string key(const std::string& name) const {
    return path + (path.empty() || name.empty() ? "" : "/") + name;
  }
  /// What the keys below it start with.
  std::string prefix() const { return path.empty() ? "" : path + "/"; }
  std::string uri(const std::string& name) const {
    return scheme + "://" + host + (key(name).empty() ? "" : "/") + key(name);
  }
};

using BackendPtr = std::shared_ptr<ObjectStore::Backend>;

BackendPtr local_store(const std::filesystem::path& directory);
BackendPtr http_store(const std::string& url, const StoreOptions& options);
/// For gs too.
BackendPtr s3_store(const Location& location, const StoreOptions& options);
BackendPtr azure_store(const Location& location, const StoreOptions& options);
BackendPtr sftp_store(const Location& location, const StoreOptions& options);

}  // namespace stretto::data
