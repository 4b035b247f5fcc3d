#include <algorithm>

#include "core/files.h"
#include "core/text.h"
#include "io/scratch_file.h"
#include "stretto/io/object_store.h"
#include "tasks/loading.h"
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
      if (!is_hidden && !is_partial(name) && !name.ends_with(tasks::link_suffix) &&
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
    if (has(name) || !has(name.string() + tasks::link_suffix)) return name;
    return path() / trimmed(store_.read(name_of(name) + tasks::link_suffix, 4096));
  }

  Checkpoint read(const Path& file, SafetensorsPart part) override {
    if (part == SafetensorsPart::metadata)
      return tasks::read_remote_header(store_, name_of(file), file.string());
    const ScratchFile scratch;
    tasks::download(store_, name_of(file), scratch);
    return read_checkpoint(scratch.path(), file.string(), part);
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
    tasks::download(store_, name_of(original), scratch);
    store_.upload(name_of(copy), scratch.path());
  }

  void link(const Path& target, const Path& link) override try {
    store_.write(name_of(link) + tasks::link_suffix, name_of(target));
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

  data::ObjectStore store_;
};

}  // namespace

std::unique_ptr<CheckpointStore> remote_checkpoint_store(const std::string& uri) {
  return std::make_unique<RemoteCheckpointStore>(uri);
}

}  // namespace stretto
