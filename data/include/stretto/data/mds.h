#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "stretto/core/tensor.h"
#include "stretto/io/object_store.h"

#pragma GCC visibility push(default)

// The shard format of mosaicml-streaming. docs/streaming.md lists the encodings.
namespace stretto::data {

struct MDSColumn;

/// One column of one sample, still in its shard, which stays mapped and cached while this lives.
/// Decoding it as what it is not is an Error.
class MDSField {
 public:
  const std::string& name() const;
  const std::string& encoding() const;
  /// As they are stored, which for `str` and `json` is the text.
  std::string_view bytes() const { return bytes_; }

  int64_t integer() const;
  double number() const;
  /// A copy of a number or an array, in the smallest type that holds its own. `pil` is
  /// [C, H, W] with its own channels, while `jpeg` and `png` are as `image` gives them.
  Tensor tensor() const;
  /// RGB bytes [3, H, W]: of an image, the bytes of an image file, or a uint8 array [H, W] or
  /// [H, W, C].
  Tensor image() const;
  /// The images of a list.
  std::vector<MDSField> items() const;

 private:
  friend struct MDSColumn;

  MDSField(const MDSColumn& column, std::string_view bytes, std::shared_ptr<const void> owner)
      : column_(&column), bytes_(bytes), owner_(std::move(owner)) {}

  const MDSColumn* column_;
  std::string_view bytes_;
  std::shared_ptr<const void> owner_;
};

struct MDSSample {
  std::vector<MDSField> fields{};  ///< Sorted by name.

  /// Null if there is no such column.
  const MDSField* find(std::string_view name) const;
  const MDSField& operator[](std::string_view name) const&;
  MDSField operator[](std::string_view name) const&& { return (*this)[name]; }
};

/// What a writer takes for one column. Text is stored as it is in any encoding, once it has proved
/// well-formed. A tensor is an array or an image [C, H, W].
struct MDSValue {
  template <std::signed_integral Integer>
  MDSValue(Integer number) : content(int64_t{number}) {}
  template <std::unsigned_integral Integer>
  MDSValue(Integer number) : content(uint64_t{number}) {}
  MDSValue(double number) : content(number) {}
  MDSValue(std::string text) : content(std::move(text)) {}
  MDSValue(std::string_view text) : content(std::string(text)) {}
  MDSValue(const char* text) : content(std::string(text)) {}
  MDSValue(Tensor tensor) : content(std::move(tensor)) {}
  MDSValue(std::vector<MDSValue> images) : content(std::move(images)) {}

  std::variant<int64_t, uint64_t, double, std::string, Tensor, std::vector<MDSValue>> content;
};

/// Such as "4096", "100kb" or "1.5 GiB". Every unit is a power of 1024.
int64_t parse_bytes(std::string_view text);

struct MDSWriterOptions {
  std::string out{};                             ///< A path or a URI, with nothing below it yet.
  std::map<std::string, std::string> columns{};  ///< The encoding of each.
  std::string compression{};                     ///< Such as "zstd" or "gz:6".
  std::vector<std::string> hashes{"xxh64"};      ///< Without one, a changed byte goes unseen.
  /// For a shard before compression. With 0 it is the format's 4 GiB.
  int64_t size_limit = 1 << 26;
  std::vector<std::string> class_names{};  ///< By label. The Python library passes over them.
  StoreOptions store{};
};

/// One shard is compressed and stored while the next fills, so two are in memory.
class MDSWriter {
 public:
  explicit MDSWriter(const MDSWriterOptions& options);
  MDSWriter(MDSWriter&& other) noexcept;
  MDSWriter& operator=(MDSWriter&& other) noexcept;
  /// Without `finish`, deletes the shards that it wrote.
  ~MDSWriter();

  /// A value for each column. A sample that is refused changes nothing.
  void write(const std::map<std::string, MDSValue>& sample);
  /// Writes the last shard and then the index, without which there is no dataset.
  void finish();

 private:
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace stretto::data

#pragma GCC visibility pop
