#include "mds/field.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "core/memory/views.h"
#include "core/text.h"
#include "data/mds/column.h"
#include "images/raw_pixels.h"
#include "stretto/data/image_folder.h"

namespace stretto::data {
namespace {

using Kind = MDSColumn::Kind;

/// Adds the column to what `decode` throws.
template <class Decode>
auto about(const MDSField& field, const Decode& decode) try {
  return decode();
} catch (const OutOfMemory&) {
  throw;
} catch (const Error& error) {
  fail("the column {} ({}): {}", in_quotes(field.name()), on_one_line(field.encoding()),
       error.what());
}

/// Nothing in a shard is aligned.
struct StoredArray {
  const Scalar* scalar;
  std::vector<int64_t> shape;
  std::string_view elements;

  int64_t count() const { return std::ssize(elements) / scalar->bytes(); }

  int64_t integer_at(int64_t i) const {
    const uint64_t bits =
        ByteReader(elements.substr(i * scalar->bytes())).take_unsigned(scalar->bytes());
    require(scalar->is_signed() || bits <= INT64_MAX, "{} does not fit in an int64", bits);
    const int64_t spare = scalar->is_signed() ? 64 - 8 * scalar->bytes() : 0;
    return static_cast<int64_t>(bits << spare) >> spare;
  }

  Tensor to_tensor() const {
    require(std::ssize(shape) <= Shape::max_rank, "it has {} dimensions, and a tensor at most {}",
            shape.size(), Shape::max_rank);
    Tensor result = Tensor::on_host(Shape(std::span(shape)), scalar->holder);
    auto* bytes = static_cast<char*>(result.mutable_raw_data());
    const int64_t width = size_of(scalar->holder);
    if (width == scalar->bytes() && scalar != scalar_named("uint64")) {
      std::ranges::copy(elements, bytes);
      return result;
    }
    for (int64_t i = 0; i < count(); ++i) {
      const int64_t value = integer_at(i);
      std::memcpy(bytes + i * width, &value, width);
    }
    return result;
  }
};

StoredArray array_in(const MDSField& field) {
  const MDSColumn& column = MDSColumn::of(field);
  require(column.kind == Kind::scalar || column.kind == Kind::ndarray, "it holds no numbers{}",
          column.encoding == "pkl" ? ", but a Python pickle, which is never read" : "");
  ByteReader reader(field.bytes());
  StoredArray array{column.scalar, column.shape, {}};
  if (array.scalar == nullptr) array.scalar = scalar_coded(reader.take_unsigned(1));
  if (array.scalar == nullptr) fail("its type is unknown");
  if (column.kind == Kind::ndarray && column.shape.empty()) {
    const uint64_t header = reader.take_unsigned(1);
    for (uint64_t dim = 0; dim < header / 4; ++dim)
      array.shape.push_back(static_cast<int64_t>(reader.take_unsigned(1 << (header % 4))));
  }
  array.elements = reader.take(checked_bytes(array.shape, array.scalar->bytes()));
  reader.expect_end();
  return array;
}

StoredArray single_number_in(const MDSField& field) {
  StoredArray array = array_in(field);
  require(array.count() == 1, "it holds {} numbers, and not one", array.count());
  return array;
}

template <class Number>
Number number_in_text(std::string_view text) {
  std::string_view digits = trimmed(text);
  if (digits.starts_with('+')) digits.remove_prefix(1);
  Number value{};
  const char* begin = std::to_address(digits.begin());
  const char* end = std::to_address(digits.end());
  const std::from_chars_result result = std::from_chars(begin, end, value);
  require(result.ec == std::errc() && result.ptr == end, "{} is not a{} that fits in 64 bits",
          in_quotes(text), std::is_integral_v<Number> ? "n integer" : " number");
  return value;
}

RawPixels pil_image_in(const MDSField& field) {
  ByteReader reader(field.bytes());
  const auto width = static_cast<int64_t>(reader.take_unsigned());
  const auto height = static_cast<int64_t>(reader.take_unsigned());
  const std::string_view mode = reader.take(reader.take_unsigned());
  return {mode, {height, width}, reader.rest};
}

RawPixels pixels_in(const MDSField& field) {
  if (MDSColumn::of(field).kind == Kind::pil) return pil_image_in(field);
  const StoredArray array = array_in(field);
  const std::vector<int64_t>& shape = array.shape;
  require(array.scalar->holder == DType::uint8 &&
              (shape.size() == 2 || (shape.size() == 3 && shape[2] <= 4)),
          "an image must be uint8 [H, W] or [H, W, C], not {} [{}]", array.scalar->name,
          fmt::to_string(fmt::join(shape, ", ")));
  return {
      mode_with_channels(shape.size() == 2 ? 1 : shape[2]), {shape[0], shape[1]}, array.elements};
}

void check_text(std::string_view text) try {
  nlohmann::json(text).dump();
} catch (const nlohmann::json::exception&) {
  fail("it is not UTF-8");
}

/// Python writes NaN and Infinity, which are no JSON. Within a string, replacing them does no harm.
bool is_python_json(std::string_view bytes) {
  std::string text(bytes);
  for (const std::string_view word : {"NaN", "Infinity"}) {
    for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at))
      text.replace(at, word.size(), word.size(), '1');
  }
  return nlohmann::json::accept(text);
}

}  // namespace

const std::string& MDSField::name() const { return column_->name; }
const std::string& MDSField::encoding() const { return column_->encoding; }

int64_t MDSField::integer() const {
  return about(*this, [&] {
    if (column_->kind == Kind::str_int) return number_in_text<int64_t>(bytes_);
    const StoredArray array = single_number_in(*this);
    require(!array.scalar->is_floating(), "it holds no integer");
    return array.integer_at(0);
  });
}

double MDSField::number() const {
  return about(*this, [&] {
    if (column_->kind == Kind::str_int || column_->kind == Kind::str_float)
      return number_in_text<double>(bytes_);
    const StoredArray array = single_number_in(*this);
    if (array.scalar->is_floating() || array.scalar->is_signed()) return array.to_tensor().item();
    return static_cast<double>(ByteReader(array.elements).take_unsigned(array.scalar->bytes()));
  });
}

Tensor MDSField::tensor() const {
  if (column_->kind == Kind::jpeg || column_->kind == Kind::png) return image();
  if (column_->kind == Kind::str_int) return stretto::tensor<int64_t>({integer()}, {});
  if (column_->kind == Kind::str_float) return stretto::tensor<double>({number()}, {});
  return about(*this, [&] {
    if (column_->kind != Kind::pil) return array_in(*this).to_tensor();
    const RawPixels pixels = pil_image_in(*this);
    const std::string unpacked = pixels.unpacked();
    const StoredArray array{scalar_named(pixels.type()),
                            {pixels.size().height, pixels.size().width, pixels.channels()},
                            unpacked};
    return views::permute(array.to_tensor(), {2, 0, 1});
  });
}

Tensor MDSField::image() const {
  return decode_view(*this, {default_max_pixels},
                     [](Size2d size) { return crop_then_resize({.size = size}, size); });
}

std::vector<MDSField> MDSField::items() const {
  return about(*this, [&] {
    require(column_->item != nullptr, "it is not a list");
    ByteReader reader(bytes_);
    if (column_->kind == Kind::list) reader.take_unsigned();
    ByteReader sizes(reader.take(4 * reader.take_unsigned()));
    std::vector<MDSField> fields;
    while (!sizes.rest.empty())
      fields.push_back(column_->item->field(reader.take(sizes.take_unsigned()), owner_));
    reader.expect_end();
    return fields;
  });
}

const MDSField* MDSSample::find(std::string_view name) const {
  const auto field = std::ranges::find(fields, name, &MDSField::name);
  return field != fields.end() ? &*field : nullptr;
}

const MDSField& MDSSample::operator[](std::string_view name) const& {
  if (const MDSField* field = find(name)) return *field;
  std::vector<std::string> names;
  names.reserve(fields.size());
  for (const MDSField& field : fields) names.push_back(on_one_line(field.name()));
  fail<UsageError>("there is no column {}; they are {}", in_quotes(name), join(names));
}

Tensor decode_view(const MDSField& field, const DecodingOptions& options,
                   const std::function<View(Size2d)>& choose) {
  return about(field, [&] {
    const Kind kind = MDSColumn::of(field).kind;
    if (kind == Kind::pil || kind == Kind::ndarray)
      return decode_view(*raw_decoder(pixels_in(field)), options, choose);
    require(kind == Kind::jpeg || kind == Kind::png || kind == Kind::bytes, "it holds no image");
    return decode_view(*decoder_for(field.bytes()), options, choose);
  });
}

void check_form(const MDSField& field) {
  const MDSColumn& column = MDSColumn::of(field);
  const std::string_view bytes = field.bytes();
  if (column.item != nullptr) {
    const std::vector<MDSField> items = field.items();
    require(column.kind == Kind::list || !items.empty(), "the column {} has an empty jpeg_array",
            in_quotes(column.name));
    for (const MDSField& item : items) check_form(item);
  }
  about(field, [&] {
    if (column.kind == Kind::str) check_text(bytes);
    if (column.kind == Kind::scalar || column.kind == Kind::ndarray) array_in(field);
    if (column.kind == Kind::pil) pil_image_in(field);
    if (column.kind == Kind::jpeg || column.kind == Kind::png) check_image_signature(bytes);
    if (column.kind == Kind::str_float) number_in_text<double>(bytes);
    require(column.kind != Kind::json || is_python_json(bytes), "it is not JSON");
    const std::string_view digits = bytes.substr(bytes.starts_with('-') ? 1 : 0);
    require(
        column.kind != Kind::str_int ||
            (!digits.empty() && digits.find_first_not_of("0123456789") == std::string_view::npos),
        "{} is not an integer", in_quotes(bytes));
  });
}

}  // namespace stretto::data
