#pragma once

#include <functional>
#include <string>
#include <vector>

#include "checkpoint/loading.h"

// What a checkpoint has of the ranks after the first. Under ZeRO each has a part of the optimizer's
// state. Every rank must make the first two calls.
namespace stretto {

/// In a part: which checkpoint it belongs to.
inline constexpr const char* part_key = "file/part";

struct PartPlaces {
  std::string folder{};
  std::string filename{};  ///< With placeholders.
  int64_t serial = 0;      ///< Of the checkpoint.
};

/// Adds the others to the first rank's `checkpoint`; only its arguments count. If `places` give
/// each part a name of its own, the ranks write them, and it returns those names once they have.
/// Parts that the first rank cannot see there are gathered after all.
std::vector<std::string> add_other_ranks(Run& run, Checkpoint& checkpoint, PartPlaces places = {});

/// Gives every rank what the first has found.
void broadcast_loaded_file(Communicator& ranks, std::optional<LoadedFile>& file);

/// Makes `checkpoint` whole. `read` takes a name in its folder. A part that is missing, damaged or
/// of another checkpoint is an Error.
void merge_parts(Checkpoint& checkpoint, const std::string& name,
                 const std::function<Checkpoint(const std::string&)>& read);

}  // namespace stretto
