#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/check.h"
#include "stretto/data/mds.h"

namespace stretto::data {

static_assert(std::endian::native == std::endian::little, "MDS files are in the host's byte order");

/// One of NumPy's types.
struct Scalar {
  const char* name;
  uint8_t code;  ///< In an ndarray: the bits, plus 1 if it is signed or 2 if it is floating.
  DType holder;

  int64_t bytes() const { return code / 8; }
  bool is_signed() const { return code % 8 == 1; }
  bool is_floating() const { return code % 8 == 2; }
};

/// Null if there is none.
const Scalar* scalar_named(std::string_view name);
const Scalar* scalar_coded(uint8_t code);

struct MDSColumn {
  enum class Kind : uint8_t {
    bytes,
    str,
    json,
    scalar,
    str_int,
    str_float,  ///< And str_decimal.
    ndarray,
    pil,
    jpeg,
    png,
    list,
    jpeg_array,
    opaque,  ///< A pickle, or an encoding from the future.
  };

  /// A malformed ndarray is an Error.
  [[gnu::visibility("hidden")]] MDSColumn(std::string name, std::string encoding);

  static const MDSColumn& of(const MDSField& field) { return *field.column_; }
  /// `owner` keeps both the bytes and this column alive.
  MDSField field(std::string_view bytes, std::shared_ptr<const void> owner) const {
    return {*this, bytes, std::move(owner)};
  }

  bool holds_one_image() const {
    return kind == Kind::pil || kind == Kind::jpeg || kind == Kind::png;
  }

  std::string name;
  std::string encoding;
  Kind kind = Kind::opaque;
  const Scalar* scalar = nullptr;  ///< Null for an ndarray that names its own.
  std::vector<int64_t> shape;      ///< Empty unless it is fixed.
  std::optional<int64_t> size;     ///< If it is fixed.
  std::shared_ptr<const MDSColumn> item;
};

using Schema = std::vector<MDSColumn>;

/// The product, which must be below 2^32 and above 0.
int64_t checked_bytes(const std::vector<int64_t>& shape, int64_t item_bytes);

/// Takes bytes from the front, and never more than there are.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest(bytes) {}

  std::string_view take(uint64_t count) {
    require(count <= rest.size(), "it ends too soon: {} more bytes are needed, and {} are left",
            count, rest.size());
    const std::string_view taken = rest.substr(0, count);
    rest.remove_prefix(count);
    return taken;
  }
  uint64_t take_unsigned(int64_t bytes = 4) {
    uint64_t value = 0;
    std::memcpy(&value, take(bytes).data(), bytes);
    return value;
  }
  void expect_end() const { require(rest.empty(), "it has {} bytes too many", rest.size()); }

  std::string_view rest;
};

inline void append_unsigned(std::string& bytes, uint64_t value, int64_t width = 4) {
  bytes.append(reinterpret_cast<const char*>(&value), width);
}

/// Throws unless the bytes are well-formed for the encoding. Of an image file it checks only the
/// signature.
void check_form(const MDSField& field);

}  // namespace stretto::data
