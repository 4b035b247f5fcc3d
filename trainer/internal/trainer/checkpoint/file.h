#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/safetensors_io.h"

// docs/checkpoints.md gives the format.
namespace stretto {

/// A tree of tensors and texts, by their paths: "model/fc.weight", "timestamp/batch". Each step of
/// a path is percent-encoded, as StateArchive does it.
using Checkpoint = Safetensors;

/// Atomic, and flushed to the disk. The name's suffix may ask for compression.
void write_checkpoint(const std::filesystem::path& path, const Checkpoint& checkpoint);
void write_checkpoint(const std::filesystem::path& name, const Checkpoint& checkpoint,
                      const ByteSink& sink);

/// Also reads plain weights, as a checkpoint with only a model. A damaged file is an Error; one
/// that cannot be opened, or is of a later format, is a UsageError. Both start with `name`.
Checkpoint read_checkpoint(const std::filesystem::path& path, const std::string& name,
                           SafetensorsPart part = SafetensorsPart::all);
Checkpoint read_checkpoint(const ByteSource& source, const std::string& name,
                           SafetensorsPart part = SafetensorsPart::all);

/// Whether a shell pattern matches `path` or a part that holds it. The pattern may start with
/// Composer's "state/", and need not start with "model/".
bool matches_key(const std::string& pattern, const std::string& path);

/// Returns the patterns that matched nothing. What makes it a checkpoint is never dropped.
std::vector<std::string> drop_keys(Checkpoint& checkpoint,
                                   const std::vector<std::string>& patterns);

}  // namespace stretto
