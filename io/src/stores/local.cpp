#include "core/check.h"
#include "core/files.h"
#include "io/cancellation.h"
#include "io/descriptor.h"
#include "stores/backend.h"

namespace stretto::data {
namespace fs = std::filesystem;
namespace {

class LocalStore : public ObjectStore::Backend {
 public:
  explicit LocalStore(const fs::path& directory) : root_(fs::absolute(directory)) {}

  std::string uri(const std::string& name) const override { return path_of(name).string(); }

  std::optional<int64_t> size(const std::string& name) override {
    std::error_code error;
    const uintmax_t bytes = fs::file_size(path_of(name), error);
    return error ? std::nullopt : std::optional<int64_t>(bytes);
  }

  std::optional<int64_t> modified(const std::string& name) override {
    struct stat status{};
    if (stat(path_of(name).c_str(), &status) != 0) return std::nullopt;
    return nanoseconds_of(status.st_mtim);
  }

  std::vector<StoredObject> list(int64_t most) override try {
    std::vector<StoredObject> objects;
    if (!fs::exists(root_)) return objects;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root_)) {
      if (std::ssize(objects) >= most) break;
      if (entry.is_directory()) continue;
      const std::string name = entry.path().lexically_relative(root_).string();
      objects.push_back({name, size(name).value_or(0)});
    }
    return objects;
  } catch (const fs::filesystem_error& error) {
    fail<UsageError>("cannot list {}: {}", root_.string(), error.code().message());
  }

  void read(const std::string& name, const ObjectStore::Receiver& receive) override {
    File file(path_of(name), "rb");
    const int64_t bytes = file.size();
    std::string piece(1 << 18, '\0');
    while (const int64_t count = file.read_some(piece.data(), std::ssize(piece))) {
      throw_if_cancelled();
      if (!receive(std::string_view(piece).substr(0, count), bytes)) break;
    }
  }

  void write(const std::string& name, std::string_view bytes) override {
    write_file(path_of(name), bytes);
  }

  void remove(const std::string& name) override {
    std::error_code error;
    fs::remove(path_of(name), error);
    require<UsageError>(!error, "cannot delete {}: {}", uri(name), error.message());
  }

 private:
  fs::path path_of(const std::string& name) const { return name.empty() ? root_ : root_ / name; }

  fs::path root_;
};

}  // namespace

BackendPtr local_store(const fs::path& directory) {
  require<UsageError>(!directory.empty(), "a file:// URI needs a path");
  return std::make_shared<LocalStore>(directory);
}

}  // namespace stretto::data
