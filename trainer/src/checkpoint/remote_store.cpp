#include <algorithm>

#include "checkpoint/scratch_file.h"
#include "core/files.h"
#include "core/text.h"
#include "io/free_space.h"
#include "stretto/io/object_store.h"
#include "trainer/checkpoint/store.h"

namespace stretto {
namespace {

// An outage of five minutes does not end a run, which trains on while the upload waits.
constexpr int64_t patient_attempts = 30;

class RemoteCheckpointStore : public CheckpointStore {
 public:
  explicit RemoteCheckpointStore(const std::string& uri)
      : store_(uri, {.attempts = patient_attempts}) {}

  Path path() const override { return store_.uri(); }

  std::vector<Path> files(int64_t depth) override {
    std::vector<Path> found;
    for (const auto& [name, bytes] : store_.list()) {
      const bool is_hidden = name.starts_with('.') || name.find("/.") != std::string::npos;
      if (!is_hidden && !is_partial(name) && !name.ends_with(link_suffix) &&
          std::ranges::count(name, '/') <= depth)
        found.push_back(path() / name);
    }
    return found;
  }

  void remove_partial_files() override {
    for (const auto& [name, bytes] : store_.list()) {
      if (is_partial(name)) store_.remove(name);
    }
  }

  bool has(const Path& file) override { return store_.size(name_of(file)).has_value(); }

  Path follow(const Path& name) override {
    if (has(name) || !has(name.string() + link_suffix)) return name;
    return path() / trimmed(store_.read(name_of(name) + link_suffix, 4096));
  }

  Checkpoint read(const Path& file, SafetensorsPart part) override {
    const ScratchFile scratch;
    if (part == SafetensorsPart::all) {
      fetch(file, scratch, INT64_MAX);
      return read_checkpoint(scratch.path(), file.string());
    }
    // Nearly every header lies within the first, and even a huge model's within the second.
    for (const int64_t bytes : {1 << 18, 1 << 24}) {
      const bool is_whole = fetch(file, scratch, bytes);
      try {
        return read_checkpoint(scratch.path(), file.string(), part);
      } catch (const Error&) {
        if (is_whole || bytes == 1 << 24) throw;
      }
    }
    return {};
  }

  void write(const Path& file, const Checkpoint& checkpoint) override {
    const ScratchFile scratch;
    File staged(scratch.path(), "wb");
    write_checkpoint(file, checkpoint, [&](std::string_view bytes) { staged.write(bytes); });
    staged.flush();
    store_.upload(name_of(file), scratch.path());
  }

  void copy(const Path& original, const Path& copy) override {
    const ScratchFile scratch;
    fetch(original, scratch, INT64_MAX);
    store_.upload(name_of(copy), scratch.path());
  }

  void link(const Path& target, const Path& link) override try {
    store_.write(name_of(link) + link_suffix, name_of(target));
  } catch (const Error& error) {
    throw data::StoreError(error.what());  // No store lacks links, as a file system may.
  }

  void rename(const Path& file, const Path& name) override {
    copy(file, name);
    remove(file);
  }

  void remove(const Path& file) override { store_.remove(name_of(file)); }

 private:
  std::string name_of(const Path& file) const { return file.lexically_relative(path()).string(); }

  /// Takes about `most` bytes, and leaves a hole for the rest. Returns whether there was no rest.
  bool fetch(const Path& file, const ScratchFile& scratch, int64_t most) const try {
    File copy(scratch.path(), "wb");
    data::DownloadRoom room("download " + file.string(), scratch.path());
    int64_t received = 0;
    int64_t whole = 0;
    store_.read(name_of(file), [&](std::string_view piece, int64_t size) {
      room.admit(std::ssize(piece), most < size ? -1 : size);
      copy.write(piece);
      received += std::ssize(piece);
      whole = std::max(size, received);
      return received < most || size < 0;
    });
    copy.flush();
    std::filesystem::resize_file(scratch.path(), whole);
    return received == whole;
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    throw data::StoreError(error.what());  // It says nothing of whether the checkpoint is sound.
  }

  data::ObjectStore store_;
};

}  // namespace

std::unique_ptr<CheckpointStore> remote_checkpoint_store(const std::string& uri) {
  return std::make_unique<RemoteCheckpointStore>(uri);
}

}  // namespace stretto
