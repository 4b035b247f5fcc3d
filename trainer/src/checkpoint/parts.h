#pragma once

#include <functional>
#include <string>
#include <vector>

#include "checkpoint/loading.h"
#include "io/spill_file.h"

// The other ranks' contributions to a checkpoint: their generators and, under ZeRO, their parts of
// the optimizer's state. Every rank must call the first two functions.
namespace stretto {

/// In a part: which checkpoint it belongs to.
inline constexpr const char* part_key = "file/part";

struct PartPlaces {
  std::string folder{};
  std::string filename{};  ///< With placeholders.
  int64_t serial = 0;      ///< Of the checkpoint.
};

/// Adds the other ranks' state to the first rank's `checkpoint`. Only the first rank's arguments
/// are used. If `places` gives each part its own file, the ranks write those and the names are
/// returned. If the first rank cannot see the files, it gathers the parts instead.
std::vector<std::string> add_other_ranks(Run& run, Checkpoint& checkpoint, PartPlaces places = {});

/// Whether it is the path of a tensor of the model or of the optimizer's state.
inline bool is_of_parameters(const std::string& path) {
  return path.starts_with("model/") || path.starts_with("optimizers/state/");
}

/// Sends the file that the first rank has loaded to every rank, but for those tensors.
void broadcast_loaded_file(Communicator& ranks, std::optional<LoadedFile>& file);

/// Makes `checkpoint` whole. `read` takes a name in its folder. A part that is missing, damaged or
/// of another checkpoint is an Error. With `spill`, the joined tensors lie there.

void merge_parts(Checkpoint& checkpoint, const std::string& name,
                 const std::function<Checkpoint(const std::string&)>& read, SpillFile* spill);

}  // namespace stretto
