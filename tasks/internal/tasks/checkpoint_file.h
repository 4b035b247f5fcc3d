#pragma once

#include <filesystem>
#include <string>

#include "core/safetensors_io.h"

// The file format of checkpoints and weights, which docs/checkpoints.md describes.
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

/// The tensors below "model/", by their names in the model.
StateDict model_tensors(const Checkpoint& checkpoint);

}  // namespace stretto
