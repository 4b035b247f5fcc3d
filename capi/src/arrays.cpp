#include "arrays.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <set>
#include <span>

#include "core/text.h"
#include "status.h"
#include "stretto/autograd/conversion.h"
#include "stretto/runtime/interop.h"

namespace stretto::capi {
namespace {

/// From STRETTO_FLOAT32 on.
constexpr std::array element_types{DType::float32, DType::float64, DType::int32,
                                   DType::int64,   DType::uint8,   DType::boolean};

Shape checked_shape(const stretto_array& array, const std::string& name) {
  require<UsageError>(array.type >= STRETTO_FLOAT32 && array.type <= STRETTO_TEXT,
                      "the array {} has the unknown type {}", in_quotes(name), array.type);
  require<UsageError>(
      array.rank >= 1 && array.rank <= (array.type == STRETTO_TEXT ? 1 : STRETTO_MAX_RANK),
      "the array {} cannot have the rank {}", in_quotes(name), array.rank);
  const Shape shape(std::span<const int64_t>(array.shape, array.rank));
  size_t bytes = array.type == STRETTO_TEXT
                     ? sizeof(const char*)
                     : size_of(element_types.at(array.type - STRETTO_FLOAT32));
  for (const int64_t size : shape) {
    require<UsageError>(size > 0 && !__builtin_mul_overflow(bytes, size, &bytes),
                        "the array {} cannot have the shape {}", in_quotes(name), shape);
  }
  require<UsageError>(array.data != nullptr, "the data of the array {} is null", in_quotes(name));
  if (bytes > array.bytes)
    throw StatusError(STRETTO_BUFFER_TOO_SMALL,
                      fmt::format("the array {} has {} bytes, and its shape {} needs {}",
                                  in_quotes(name), array.bytes, shape, bytes));
  return shape;
}

}  // namespace

Arrays::Arrays(const stretto_array* arrays, size_t count) {
  std::set<std::string> names;
  for (const stretto_array& array : std::span(not_null(arrays, "list of arrays"), count)) {
    std::string name = not_null(array.name, "name of an array");
    if (name == "input_ids") name = "input";
    require<UsageError>(names.insert(name).second, "two arrays are named {}", in_quotes(name));
    const Shape shape = checked_shape(array, name);
    require<UsageError>(rows == 0 || rows == shape[0],
                        "the array {} has {} rows, and the one before it {}", in_quotes(name),
                        shape[0], rows);
    rows = shape[0];
    if (array.type == STRETTO_TEXT) {
      for (const char* text : std::span(static_cast<const char* const*>(array.data), rows))
        texts[name].emplace_back(not_null(text, "pointer to a text"));
      continue;
    }
    Tensor& place = name == "input"    ? numbers.inputs
                    : name == "target" ? numbers.targets
                                       : numbers.extras[name];
    place = from_memory(static_cast<const void*>(array.data),
                        element_types.at(array.type - STRETTO_FLOAT32), shape);
  }
  require<UsageError>(names.contains("input"), "no array is named 'input'");
}

void copy_out(const Tensor& value, stretto_array& output) {
  const Tensor dense = contiguous(size_of(value.dtype()) == 2 ? to(value, DType::float32) : value);
  output.type =
      STRETTO_FLOAT32 +
      static_cast<int32_t>(std::ranges::find(element_types, dense.dtype()) - element_types.begin());
  output.rank = dense.dim();
  std::ranges::copy(dense.shape(), output.shape);
  const auto bytes = static_cast<size_t>(dense.numel() * size_of(dense.dtype()));
  if (bytes > output.bytes)
    throw StatusError(STRETTO_BUFFER_TOO_SMALL,
                      fmt::format("the output has {} bytes, and its shape {} needs {}",
                                  output.bytes, dense.shape(), bytes));
  if (bytes > 0) std::memcpy(not_null(output.data, "output's data"), dense.raw_data(), bytes);
}

}  // namespace stretto::capi
