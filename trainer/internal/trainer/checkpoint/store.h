#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "trainer/checkpoint/file.h"

namespace stretto {

/// Where a `save_folder` keeps its files: a directory, or an object store. A file is named by a
/// path below `path()`, which for a store is its URI. A failure is an Error.
class CheckpointStore {
 public:
  using Path = std::filesystem::path;

  CheckpointStore() = default;
  CheckpointStore(const CheckpointStore&) = delete;
  CheckpointStore& operator=(const CheckpointStore&) = delete;
  virtual ~CheckpointStore() = default;

  virtual Path path() const = 0;
  /// At most `depth` folders down, and without links and hidden files.
  virtual std::vector<Path> files(int64_t depth) = 0;
  /// Deletes what a run was writing when it was killed. Only the folder's owner may call it.
  virtual void remove_partial_files() = 0;
  virtual bool has(const Path& file) = 0;
  /// What a link of that name points to; or else the name itself.
  virtual Path follow(const Path& name) { return name; }
  virtual Checkpoint read(const Path& file, SafetensorsPart part) = 0;

  // Each of these is atomic.
  virtual void write(const Path& file, const Checkpoint& checkpoint) = 0;
  /// The copy outlasts the original.
  virtual void copy(const Path& original, const Path& copy) = 0;
  virtual void link(const Path& target, const Path& link) = 0;

  virtual void rename(const Path& file, const Path& name) = 0;
  virtual void remove(const Path& file) = 0;
};

/// A directory's or a URI's.
std::unique_ptr<CheckpointStore> open_checkpoint_store(const std::string& place);
std::unique_ptr<CheckpointStore> remote_checkpoint_store(const std::string& uri);

}  // namespace stretto
