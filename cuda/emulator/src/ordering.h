#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "internals.h"

namespace stretto::emulator {

/// For each stream, how many of its operations are certain to have finished by some point.
class Clock {
 public:
  int64_t& operator[](cudaStream_t stream) { return finished_[stream]; }
  bool covers(cudaStream_t stream, int64_t count) const;
  void include(const Clock& other);

 private:
  std::map<cudaStream_t, int64_t> finished_;
};

/// The last use of each byte of device memory. Reads count as writes, which is too strict for
/// streams that only read one tensor at once.
class Uses {
 public:
  struct Use {
    cudaStream_t stream;
    int64_t number;  ///< In its stream, from 1.
    std::string name;
  };

  /// Returns an earlier use of the block that `before` does not cover, if there is one.
  std::optional<Use> add(const Block& block, const Use& use, const Clock& before);

 private:
  struct Span {
    const std::byte* end;
    Use use;
  };

  std::map<const std::byte*, Span> spans_;
};

}  // namespace stretto::emulator
