#pragma once

#include <functional>
#include <span>
#include <string>

#include "core/check.h"
#include "io/scratch_file.h"
#include "stretto/io/object_store.h"
#include "stretto/tasks/model_folder.h"
#include "tasks/checkpoint_file.h"

// Reads weights and checkpoints from the disk, a store or memory. The trainer and Predictor share
// it.
namespace stretto::tasks {

/// A store has no links. As in Composer, a file with this suffix holds the name of its target.
inline constexpr const char* link_suffix = ".symlink";

struct SavedFile {
  std::string name{};  ///< For messages.
  Checkpoint checkpoint{};
};

struct ReadOptions {
  /// Its tensors then take no memory until they are read, and are read-only.
  bool maps_file = false;
  int64_t piece_bytes = 1 << 20;  ///< Of a download.
  /// `size` is negative if the store does not say.
  std::function<void(int64_t received, int64_t size, bool is_last)> on_progress{};
};

/// Downloads about `most` bytes, and leaves a hole for the rest. Returns whether it got all. A
/// failure is a StoreError or a UsageError, which says nothing about the file's content.
bool download(const data::ObjectStore& store, const std::string& name, const ScratchFile& scratch,
              int64_t most = INT64_MAX, const ReadOptions& options = {});
/// The metadata alone of a checkpoint in a store. `label` is for messages.
Checkpoint read_remote_header(const data::ObjectStore& store, const std::string& name,
                              const std::string& label);

// `file` is a path or a URI.
SavedFile read_saved_file(const std::string& file, const ReadOptions& options = {});
nn::Metadata read_metadata(const std::string& file);

/// All the shards of a folder's weights. If Stretto did not save them, config.json must fit
/// `model`, and the classes in it join the metadata.
SavedFile read_own_weights(const ModelFolder& folder, const nn::Module& model,
                           const ReadOptions& options = {});
/// The same, with what they leave to their base.
SavedFile read_weights(const ModelFolder& folder, const nn::Module& model,
                       const ReadOptions& options = {});
SavedFile read_weights(std::span<const std::byte> buffer);

/// As nn::checked_state, with warnings for what is missing or unused. An error starts with
/// `source`, and one about a mismatch ends with `advice`.
StateDict checked_tensors(const nn::Module& model, const StateDict& weights, bool strict,
                          const std::string& source, const std::string& advice);
inline constexpr const char* mismatch_advice =
    "\nThe model, its sizes and its num_classes must be those of the weights; a run's config.yaml "
    "has them";

/// Puts `source` before the message of any Error that `action` throws.
template <class Action>
void naming_source(const std::string& source, const Action& action) {
  try {
    action();
  } catch (const UsageError& error) {
    fail<UsageError>("{}: {}", source, error.what());
  } catch (const Error& error) {
    fail("{}: {}", source, error.what());
  }
}

}  // namespace stretto::tasks
