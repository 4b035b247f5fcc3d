#pragma once

#include <filesystem>
#include <optional>

#include "core/files.h"
#include "io/scratch_file.h"
#include "stretto/core/tensor.h"

namespace stretto {

/// Keeps tensors on the disk, for state that is too large for memory. They are read-only mappings,
/// as those of `map_safetensors` are, and may outlast it.
class SpillFile {
 public:
  /// By default the file is among the temporary ones. It is made when it is first needed.
  explicit SpillFile(std::filesystem::path folder = {}) : folder_(std::move(folder)) {}

  /// The rows of `pieces`, one after another. A small result stays in memory.
  Tensor joined(const Tensors& pieces);
  Tensor copy_of(const Tensor& x) { return joined({x}); }

 private:
  std::filesystem::path folder_;
  std::optional<ScratchFile> scratch_;
  std::optional<File> file_;
  int64_t size_ = 0;
};

}  // namespace stretto
