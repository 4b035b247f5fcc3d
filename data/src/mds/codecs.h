#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/safetensors_io.h"

namespace stretto::data {

/// The compression of a whole shard.
class ShardCodec {
 public:
  struct Method;

  /// Such as "zstd" or "gz:6". Any other is a UsageError.
  explicit ShardCodec(const std::string& name);

  std::string_view extension() const;
  std::string compress(std::string_view bytes) const;
  /// Stops, with an Error, as soon as the result proves to be of another size.
  void decompress(std::string_view packed, int64_t size, const ByteSink& sink) const;

 private:
  const Method* method_;
  int level_;
};

}  // namespace stretto::data
