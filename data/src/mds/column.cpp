#include "data/mds/column.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>

#include "core/text.h"

namespace stretto::data {
namespace {

constexpr std::array<Scalar, 11> scalars{{{"uint8", 8, DType::uint8},
                                          {"int8", 9, DType::int32},
                                          {"uint16", 16, DType::int32},
                                          {"int16", 17, DType::int32},
                                          {"float16", 18, DType::float16},
                                          {"uint32", 32, DType::int64},
                                          {"int32", 33, DType::int32},
                                          {"float32", 34, DType::float32},
                                          {"uint64", 64, DType::int64},
                                          {"int64", 65, DType::int64},
                                          {"float64", 66, DType::float64}}};

void parse_ndarray(const std::vector<std::string>& parts, MDSColumn& column) {
  column.kind = MDSColumn::Kind::ndarray;
  if (parts.size() == 1) return;
  column.scalar = scalar_named(parts[1]);
  require(column.scalar != nullptr && parts.size() <= 3,
          "{} is not ndarray, ndarray:DTYPE or ndarray:DTYPE:D0,D1,...",
          in_quotes(column.encoding));
  if (parts.size() == 2) return;
  for (const std::string& size : split(parts[2], ',')) {
    const double value = parse_number(trimmed(size)).value_or(0);
    require(
        value >= 1 && value < 0x1p32 && value == static_cast<double>(static_cast<int64_t>(value)),
        "the sizes in {} must be positive whole numbers", in_quotes(column.encoding));
    column.shape.push_back(static_cast<int64_t>(value));
  }
  column.size = checked_bytes(column.shape, column.scalar->bytes());
}

}  // namespace

const Scalar* scalar_named(std::string_view name) {
  const auto* found = std::ranges::find(scalars, name, &Scalar::name);
  return found != scalars.end() ? found : nullptr;
}

const Scalar* scalar_coded(uint8_t code) {
  const auto* found = std::ranges::find(scalars, code, &Scalar::code);
  return found != scalars.end() ? found : nullptr;
}

int64_t checked_bytes(const std::vector<int64_t>& shape, int64_t item_bytes) {
  int64_t bytes = item_bytes;
  for (const int64_t size : shape) {
    require(size > 0 && size <= UINT32_MAX / bytes,
            "an array of shape [{}] is empty, or past 4 GiB",
            fmt::to_string(fmt::join(shape, ", ")));
    bytes *= size;
  }
  return bytes;
}

MDSColumn::MDSColumn(std::string name, std::string encoding)
    : name(std::move(name)), encoding(std::move(encoding)) {
  static const std::map<std::string, Kind> plain{{"bytes", Kind::bytes},
                                                 {"str", Kind::str},
                                                 {"json", Kind::json},
                                                 {"str_int", Kind::str_int},
                                                 {"str_float", Kind::str_float},
                                                 {"str_decimal", Kind::str_float},
                                                 {"pil", Kind::pil},
                                                 {"jpeg", Kind::jpeg},
                                                 {"png", Kind::png},
                                                 {"list[pil]", Kind::list},
                                                 {"list[jpeg]", Kind::list},
                                                 {"list[png]", Kind::list},
                                                 {"jpeg_array", Kind::jpeg_array},
                                                 {"jpegarray", Kind::jpeg_array}};
  const std::string& text = this->encoding;
  scalar = scalar_named(text == "int" ? "int64" : text);
  if (scalar != nullptr) {
    kind = Kind::scalar;
    size = scalar->bytes();
  } else if (plain.contains(text)) {
    kind = plain.at(text);
  } else if (text == "ndarray" || text.starts_with("ndarray:")) {
    parse_ndarray(split(text, ':'), *this);
  }
  if (kind == Kind::list || kind == Kind::jpeg_array)
    item = std::make_shared<MDSColumn>(
        this->name, kind == Kind::list ? text.substr(5, text.size() - 6) : "jpeg");
}

}  // namespace stretto::data
