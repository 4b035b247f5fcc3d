#include "core/check.h"
#include "core/files.h"
#include "io/directory_lock.h"
#include "io/uri.h"
#include "trainer/checkpoint/store.h"

namespace stretto {
namespace fs = std::filesystem;
namespace {

class LocalCheckpointStore : public CheckpointStore {
 public:
  explicit LocalCheckpointStore(Path directory) : directory_(std::move(directory)) {}

  Path path() const override { return directory_; }

  std::vector<Path> files(int64_t depth) override {
    std::vector<Path> found;
    scan(directory_, depth, found);
    return found;
  }

  void remove_partial_files() override {
    std::error_code ignored;
    for (fs::recursive_directory_iterator item(directory_, ignored), end; item != end;
         item.increment(ignored)) {
      // A folder with a lock of its own is another run's.
      if (fs::exists(item->path() / DirectoryLock::file_name, ignored))
        item.disable_recursion_pending();
      if (is_partial(item->path())) fs::remove(item->path(), ignored);
    }
  }

  bool has(const Path& file) override {
    std::error_code error;
    const bool is_there = fs::exists(file, error);
    require<IoError>(!error, "cannot look for {}: {}", file.string(), error.message());
    return is_there;
  }

  Checkpoint read(const Path& file, SafetensorsPart part) override {
    return read_checkpoint(file, file.string(), part);
  }

  void write(const Path& file, const Checkpoint& checkpoint) override {
    write_checkpoint(file, checkpoint);
  }

  void copy(const Path& original, const Path& copy) override {
    replace_atomically(copy, [&](const Path& partial) {
      std::error_code error;
      fs::create_hard_link(original, partial, error);
      if (error) fs::copy_file(original, partial);
      sync_path(partial);
    });
    sync_path(directory_);
  }

  void link(const Path& target, const Path& link) override {
    replace_atomically(link, [&](const Path& partial) {
      fs::create_symlink(target.lexically_relative(directory_), partial);
    });
  }

  void rename(const Path& file, const Path& name) override {
    std::error_code error;
    fs::rename(file, name, error);
    require(!error, "cannot rename {}: {}", file.string(), error.message());
  }

  void remove(const Path& file) override {
    std::error_code error;
    fs::remove(file, error);
    require(!error, "cannot delete {}: {}", file.string(), error.message());
  }

 private:
  /// A listing that fails must not pass for an empty one, from which a run would start again.
  static void scan(const Path& directory, int64_t depth, std::vector<Path>& found) try {
    if (!fs::exists(directory)) return;
    for (const fs::directory_entry& item : fs::directory_iterator(directory)) {
      const Path& file = item.path();
      if (is_partial(file) || file.filename().string().starts_with('.') || item.is_symlink())
        continue;
      if (depth > 0 && item.is_directory()) scan(file, depth - 1, found);
      if (item.is_regular_file()) found.push_back(file);
    }
  } catch (const fs::filesystem_error& error) {
    fail<IoError>("cannot list {}: {}", directory.string(), error.code().message());
  }

  Path directory_;
};

}  // namespace

std::unique_ptr<CheckpointStore> open_checkpoint_store(const std::string& place) {
  return data::is_uri(place) ? remote_checkpoint_store(place)
                             : std::make_unique<LocalCheckpointStore>(place);
}

}  // namespace stretto
