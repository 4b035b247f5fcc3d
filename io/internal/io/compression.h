#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "core/safetensors_io.h"

namespace stretto::data {

/// The bytes of a file, unpacked if it is gzip, bzip2, xz or zstd.
ByteSource open_unpacked(const std::filesystem::path& path);

/// Whether a name ends in ".gz", ".bz2", ".xz", ".lzma" or ".zst".
bool names_compressed_file(const std::filesystem::path& path);

/// Passes on what `produce` gives its sink, compressed if the name says so.
void compress_by_name(const std::filesystem::path& name,
                      const std::function<void(const ByteSink&)>& produce, const ByteSink& sink);
/// The same into that file, atomically.
void write_compressed(const std::filesystem::path& path,
                      const std::function<void(const ByteSink&)>& produce);

}  // namespace stretto::data
