#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <span>
#include <string>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto {

using StateDict = std::map<std::string, Tensor>;

struct Safetensors {
  StateDict tensors{};
  std::map<std::string, std::string> metadata{};
};

/// Reads a file into host tensors. Its header, of at most 100 MB and two million values, is checked
/// against its length before any tensor is allocated.
Safetensors load_safetensors(const std::filesystem::path& path);
/// The same from the bytes of such a file, which are copied.
Safetensors load_safetensors(std::span<const std::byte> buffer);

/// The same without reading the data: the tensors are read-only views of the file, which the system
/// pages in as they are used. The file must not be overwritten in place while they exist.
Safetensors map_safetensors(const std::filesystem::path& path);

/// Writes tensors of any layout and device in row-major order. The file appears whole or not at
/// all.
void save_safetensors(const std::filesystem::path& path, const StateDict& tensors,
                      const std::map<std::string, std::string>& metadata = {});

}  // namespace stretto

#pragma GCC visibility pop
