#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "stretto/core/safetensors.h"

namespace stretto {

struct ByteSource {
  /// Returns how many bytes there were, which is fewer than asked only at the end.
  std::function<int64_t(void* destination, int64_t bytes)> read_some{};
  std::optional<int64_t> size{};
};

/// `buffer` must outlast the result.
ByteSource source_of(std::span<const std::byte> buffer);
/// What messages call one.
inline constexpr const char* buffer_name = "the buffer";

using ByteSink = std::function<void(std::string_view)>;

enum class SafetensorsPart : uint8_t {
  metadata,
  all,
  mapped,  ///< All, as read-only views of a file, if the reader has one.
};

/// Errors start with `name`. If the bytes are a PyTorch pickle, they say how to convert it.
Safetensors read_safetensors(const ByteSource& source, const std::string& name,
                             SafetensorsPart part = SafetensorsPart::all);
/// All of it, with `keep(tensor)` in place of each tensor.
Safetensors read_safetensors(const ByteSource& source, const std::string& name,
                             const std::function<Tensor(const Tensor&)>& keep);
/// As the public one, with a name for messages.
Safetensors map_safetensors(const std::filesystem::path& path, const std::string& name);
/// Of any file. `offset` is a multiple of the size of a page.
Tensor map_tensor(const std::filesystem::path& path, int64_t offset, const Shape& shape,
                  DType dtype);
void write_safetensors(const Safetensors& content, const ByteSink& sink);

/// A tensor that is computed only as it is written, so that a file's are never all in memory.
struct LazyTensor {
  Shape shape;
  DType dtype;
  std::function<Tensor()> compute;

  static LazyTensor of(const Tensor& x) {
    return {x.shape(), x.dtype(), [x] { return x; }};
  }
};
using LazyTensors = std::map<std::string, LazyTensor>;

void save_lazy_safetensors(const std::filesystem::path& path, const LazyTensors& tensors,
                           const std::map<std::string, std::string>& metadata);

/// If `x` is a contiguous view of a tensor from `map_safetensors`, its pages stop counting toward
/// the process's memory until they are read again. Any other tensor is left alone.
void release_mapped_pages(const Tensor& x);

/// Of a contiguous host tensor.
std::string_view bytes_of(const Tensor& x);
/// `x` if it is contiguous and on the host, else such a copy.
Tensor packed_on_host(const Tensor& x);
/// Such as "F32".
std::string_view safetensors_code(DType dtype);

}  // namespace stretto
