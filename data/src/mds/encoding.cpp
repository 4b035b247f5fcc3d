#include "mds/encoding.h"

#include <algorithm>
#include <cmath>

#include "core/safetensors_io.h"
#include "core/text.h"
#include "data/images/encoders.h"
#include "data/pixels.h"
#include "images/raw_pixels.h"
#include "mds/field.h"

namespace stretto::data {
namespace {

using Kind = MDSColumn::Kind;

Tensor converted(const Tensor& x, DType dtype) {
  Tensor result = Tensor::on_host(x.shape(), dtype);
  host_copy(fetch_to_host(x), result);
  return result;
}

template <class Integer>
void append_integer(std::string& bytes, Integer value, const Scalar& scalar) {
  const uint64_t largest = UINT64_MAX >> (64 - 8 * scalar.bytes() + (scalar.is_signed() ? 1 : 0));
  const int64_t smallest = scalar.is_signed() ? -static_cast<int64_t>(largest) - 1 : 0;
  require(std::cmp_greater_equal(value, smallest) && std::cmp_less_equal(value, largest),
          "{} does not fit in {}", value, scalar.name);
  append_unsigned(bytes, static_cast<uint64_t>(value), scalar.bytes());
}

std::string floats_of(const Tensor& x, const Scalar& scalar) {
  const Tensor stored = converted(x, scalar.holder);
  const std::vector<double> given = converted(x, DType::float64).to_vector<double>();
  const std::vector<double> kept = stored.to_vector<double>();
  for (size_t i = 0; i < given.size(); ++i)
    require(std::isinf(kept[i]) == std::isinf(given[i]), "{} does not fit in {}", given[i],
            scalar.name);
  return std::string(bytes_of(stored));
}

std::string elements_of(const Tensor& x, const Scalar& scalar) {
  if (to_string(x.dtype()) == scalar.name) return std::string(bytes_of(converted(x, x.dtype())));
  if (scalar.is_floating()) return floats_of(x, scalar);
  require(!is_floating(x.dtype()), "it takes integers, not {}", x.dtype());
  std::string bytes;
  for (const int64_t value : x.to_vector<int64_t>()) append_integer(bytes, value, scalar);
  return bytes;
}

std::string encode_array(const MDSColumn& column, const Tensor& x) {
  const std::vector<int64_t> shape(x.shape().begin(), x.shape().end());
  const Scalar* scalar =
      column.scalar != nullptr ? column.scalar : scalar_named(to_string(x.dtype()));
  if (scalar == nullptr) fail("MDS has no {}; name a type, as in ndarray:float32", x.dtype());
  std::string header;
  if (column.kind == Kind::scalar) {
    require(x.numel() == 1, "it takes one number, not shape {}", x.shape());
  } else if (!column.shape.empty()) {
    require(shape == column.shape, "it cannot take shape {}", x.shape());
  } else {
    require(x.dim() > 0 && x.numel() > 0, "it cannot take a scalar, or an empty array");
    if (column.scalar == nullptr) header += static_cast<char>(scalar->code);
    const int64_t largest = std::ranges::max(shape);
    const int width_log2 = largest <= UINT8_MAX ? 0 : largest <= UINT16_MAX ? 1 : 2;
    header += static_cast<char>(4 * x.dim() + width_log2);
    for (const int64_t size : shape) append_unsigned(header, size, 1 << width_log2);
  }
  return header + elements_of(x, *scalar);
}

std::string encode_image(const MDSColumn& column, const Tensor& x) {
  const Tensor host = fetch_to_host(x);
  const Tensor image = x.dim() == 2 ? views::expand(host, {1, x.size(0), x.size(1)}) : host;
  require(
      image.dtype() == DType::uint8 && image.dim() == 3 && image.numel() > 0 && image.size(0) <= 4,
      "an image is uint8 [C, H, W] with at most four channels, not {} {}", x.dtype(), x.shape());
  if (column.kind == Kind::jpeg) return jpeg_file_of(image);
  if (column.kind == Kind::png) return png_file_of(image);
  const std::string_view mode = mode_with_channels(image.size(0));
  std::string bytes;
  for (const int64_t number : {image.size(2), image.size(1), std::ssize(mode)})
    append_unsigned(bytes, number);
  return bytes.append(mode).append(bytes_of(views::permute(interleaved(image), {1, 2, 0})));
}

/// As Python prints a float.
std::string float_text(double value) {
  const std::string text = fmt::format("{}", value);
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

struct Encoder {
  const MDSColumn& column;

  std::string operator()(const std::string& bytes) const { return bytes; }

  template <std::integral Integer>
  std::string operator()(Integer value) const {
    if (column.kind == Kind::str_int || column.kind == Kind::json ||
        column.encoding == "str_decimal")
      return std::to_string(value);
    if (column.kind != Kind::scalar || column.scalar->is_floating())
      return (*this)(static_cast<double>(value));
    std::string bytes;
    append_integer(bytes, value, *column.scalar);
    return bytes;
  }

  std::string operator()(double value) const {
    if (column.kind == Kind::str_float || column.kind == Kind::json) return float_text(value);
    require(column.kind == Kind::scalar && column.scalar->is_floating(),
            "it cannot take the number {}", value);
    return elements_of(tensor({value}), *column.scalar);
  }

  std::string operator()(const Tensor& x) const {
    require(x.defined(), "the tensor is undefined");
    if (column.holds_one_image()) return encode_image(column, x);
    require(column.kind == Kind::scalar || column.kind == Kind::ndarray, "it cannot take a tensor");
    return encode_array(column, x);
  }

  std::string operator()(const std::vector<MDSValue>& images) const {
    require(column.item != nullptr, "it cannot take a list");
    std::string header;
    std::string items;
    if (column.kind == Kind::list) append_unsigned(header, 0);
    append_unsigned(header, images.size());
    for (const MDSValue& image : images) {
      const std::string item = std::visit(Encoder{*column.item}, image.content);
      append_unsigned(header, item.size());
      items += item;
    }
    return header + items;
  }
};

}  // namespace

std::string encode(const MDSColumn& column, const MDSValue& value) {
  std::string bytes;
  try {
    bytes = std::visit(Encoder{column}, value.content);
  } catch (const Error& error) {
    fail<UsageError>("the column {} ({}): {}", in_quotes(column.name), column.encoding,
                     error.what());
  }
  try {
    check_form(column.field(bytes, nullptr));
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  return bytes;
}

}  // namespace stretto::data
