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

enum class SafetensorsPart : uint8_t { metadata, all };

/// Errors start with `name`. If the bytes are a PyTorch pickle, they say how to convert it.
Safetensors read_safetensors(const ByteSource& source, const std::string& name,
                             SafetensorsPart part = SafetensorsPart::all);
void write_safetensors(const Safetensors& content, const ByteSink& sink);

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
