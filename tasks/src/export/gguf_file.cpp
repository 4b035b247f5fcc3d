#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <fstream>

#include "core/check.h"
#include "core/files.h"
#include "core/safetensors_io.h"
#include "export/gguf.h"
#include "stretto/autograd/ops.h"

namespace stretto::tasks {
namespace {

constexpr std::string_view gguf_magic = "GGUF";
constexpr int64_t gguf_alignment = 32;
constexpr int64_t q8_block = 32;

static_assert(std::endian::native == std::endian::little);

template <class Number>
void put(std::string& bytes, Number value) {
  const auto parts = std::bit_cast<std::array<char, sizeof(Number)>>(value);
  bytes.append(parts.data(), parts.size());
}

void put_text(std::string& bytes, const std::string& text) {
  put<uint64_t>(bytes, text.size());
  bytes += text;
}

uint32_t code_of(GgufType type) {
  return std::array{0U, 1U, 30U, 8U}.at(static_cast<size_t>(type));
}

int64_t stored_size(const Shape& shape, GgufType type) {
  if (type == GgufType::q8_0)
    return shape.numel() / q8_block * (q8_block + size_of(DType::float16));
  return shape.numel() * size_of(type == GgufType::f32 ? DType::float32 : DType::float16);
}

/// Each block is its float16 scale, and then its levels.
std::string in_8_bit_blocks(const Tensor& x) {
  const std::vector<float> values = x.to_vector();
  std::string bytes;
  bytes.reserve(stored_size(x.shape(), GgufType::q8_0));
  for (auto block = values.begin(); block != values.end(); block += q8_block) {
    const auto [lowest, highest] = std::minmax_element(block, block + q8_block);
    const float scale = std::max(-*lowest, *highest) / 127;
    put(bytes, Float16(scale).bits);
    for (int64_t i = 0; i < q8_block; ++i)
      put(bytes, static_cast<int8_t>(scale > 0 ? std::lround(block[i] / scale) : 0));
  }
  return bytes;
}

std::string stored_bytes(const std::string& name, const Tensor& x, GgufType type) {
  constexpr double largest_float16 = 65504;
  require<UsageError>(type != GgufType::f16 || abs(x).max().item() <= largest_float16,
                      "{} has values that are too large for f16; export it as bf16 or f32", name);
  if (type == GgufType::q8_0) return in_8_bit_blocks(x);
  constexpr std::array types{DType::float32, DType::float16, DType::bfloat16};
  return std::string(bytes_of(packed_on_host(to(x, types.at(static_cast<size_t>(type))))));
}

}  // namespace

void GgufFile::begin_value(const std::string& key, Kind kind) {
  ++value_count_;
  put_text(values_, key);
  put(values_, static_cast<uint32_t>(kind));
}

void GgufFile::begin_list(const std::string& key, Kind kind, size_t count) {
  begin_value(key, Kind::array);
  put(values_, static_cast<uint32_t>(kind));
  put<uint64_t>(values_, count);
}

void GgufFile::add_flag(const std::string& key, bool value) {
  begin_value(key, Kind::boolean);
  put(values_, value);
}

void GgufFile::add_count(const std::string& key, int64_t value) {
  require<UsageError>(value >= 0 && value <= UINT32_MAX, "GGUF cannot hold {} as {}", value, key);
  begin_value(key, Kind::uint32);
  put(values_, static_cast<uint32_t>(value));
}

void GgufFile::add_number(const std::string& key, double value) {
  begin_value(key, Kind::float32);
  put(values_, static_cast<float>(value));
}

void GgufFile::add_text(const std::string& key, const std::string& value) {
  begin_value(key, Kind::string);
  put_text(values_, value);
}

void GgufFile::add_list(const std::string& key, const std::vector<std::string>& values) {
  begin_list(key, Kind::string, values.size());
  for (const std::string& value : values) put_text(values_, value);
}

void GgufFile::add_list(const std::string& key, const std::vector<int32_t>& values) {
  begin_list(key, Kind::int32, values.size());
  for (const int32_t value : values) put(values_, value);
}

void GgufFile::add_list(const std::string& key, const std::vector<float>& values) {
  begin_list(key, Kind::float32, values.size());
  for (const float value : values) put(values_, value);
}

void GgufFile::add_tensor(const std::string& name, const LazyTensor& values, GgufType type) {
  if (type == GgufType::q8_0 && values.shape[values.shape.size() - 1] % q8_block != 0)
    type = GgufType::f16;
  tensors_.push_back({name, values, type});
}

void GgufFile::write(const std::filesystem::path& path) const {
  std::string header(gguf_magic);
  put<uint32_t>(header, 3);
  put<uint64_t>(header, tensors_.size());
  put(header, value_count_);
  header += values_;
  int64_t offset = 0;
  for (const auto& [name, values, type] : tensors_) {
    put_text(header, name);
    put<uint32_t>(header, values.shape.size());
    for (int dim = values.shape.size() - 1; dim >= 0; --dim) put(header, values.shape[dim]);
    put(header, code_of(type));
    put(header, offset);
    offset += round_up(stored_size(values.shape, type), gguf_alignment);
  }
  AtomicFile file(path);
  const auto write_aligned = [&](std::string bytes) {
    bytes.resize(round_up(std::ssize(bytes), gguf_alignment));
    file.write(bytes);
  };
  write_aligned(header);
  for (const auto& [name, values, type] : tensors_)
    write_aligned(stored_bytes(name, values.compute(), type));
  file.commit();
}

bool is_gguf_file(const std::filesystem::path& path) {
  std::string start(gguf_magic.size(), '\0');
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored))
    std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start == gguf_magic;
}

}  // namespace stretto::tasks
