#pragma once

#include <array>
#include <cstdint>
#include <vector>

#pragma GCC visibility push(default)

namespace stretto {

/// Philox4x32-10: 128 random bits as a pure function of a key and a 128-bit counter, so that every
/// device and every division of the work gives the same numbers.
constexpr std::array<uint32_t, 4> philox(uint64_t key, uint64_t stream, uint64_t position) {
  const auto low = [](uint64_t value) { return static_cast<uint32_t>(value); };
  const auto high = [](uint64_t value) { return static_cast<uint32_t>(value >> 32U); };
  std::array<uint32_t, 4> words{low(position), high(position), low(stream), high(stream)};
  uint32_t key_low = low(key);
  uint32_t key_high = high(key);
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * words[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * words[2];
    words = {high(second) ^ words[1] ^ key_low, low(second), high(first) ^ words[3] ^ key_high,
             low(first)};
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
  return words;
}

/// A position in one of a seed's 2^64 independent sequences. These three numbers are all its state.
class Generator {
 public:
  explicit Generator(uint64_t seed, uint64_t stream = 0, uint64_t position = 0)
      : seed_(seed), stream_(stream), position_(position) {}

  uint64_t seed() const { return seed_; }
  uint64_t stream() const { return stream_; }
  uint64_t position() const { return position_; }

  /// An independent generator that depends only on this one's seed and stream, and on `label`.
  Generator fork(uint64_t label) const;
  /// Moves past `count` draws, which a kernel will make.
  void skip(uint64_t count) { position_ += count; }

  uint64_t bits();
  /// In [0, 1).
  double uniform();
  /// In [0, bound).
  int64_t below(int64_t bound);
  /// 0 to count - 1, shuffled.
  std::vector<int64_t> permutation(int64_t count);

 private:
  uint64_t seed_;
  uint64_t stream_;
  uint64_t position_;
};

/// Seeds initializers, dropout, algorithms, data order and augmentation on the calling thread, and
/// on threads that first draw a number later (each gets its own stream, in that order).
void seed_all(uint64_t seed);

/// The calling thread's generator. Before any `seed_all`, its seed is 0.
Generator& default_generator();

}  // namespace stretto

#pragma GCC visibility pop
