// Of this library, only the reader of BMP is compiled, and it is seen by this file alone.
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_ASSERT(condition)  // It would abort on some damaged files.
#include <stb/stb_image.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <vector>

#include "core/check.h"
#include "images/decoder.h"

namespace stretto::data {
namespace {

class BmpDecoder : public Decoder {
 public:
  explicit BmpDecoder(std::string_view bytes) : bytes_(bytes) {
    require(bytes.size() > compression_offset, "the BMP is truncated");
    const char compression = bytes[14] == 12 ? '\0' : bytes[compression_offset];
    require(compression != 1 && compression != 2,
            "the BMP is run-length encoded, which is not supported; save it as a PNG");
    has_masks_ = compression != 0;
    int channels = 0;
    require(
        stbi_info_from_memory(reinterpret_cast<const stbi_uc*>(bytes.data()),
                              static_cast<int>(bytes.size()), &width_, &height_, &channels) != 0,
        "the BMP's header is damaged, or of an unknown kind");
  }

  /// The height is negative if the top row comes first.
  Size2d size() const override { return {std::abs(int64_t{height_}), width_}; }

  PixelBlock decode(const Window& /*wanted*/, int64_t /*reduction*/) override {
    const stbi_io_callbacks source{feed, skip, [](void*) { return 0; }};
    // Without masks, a fourth byte is padding.
    const int channels = has_masks_ ? 4 : 3;
    int width = 0;
    int height = 0;
    const std::unique_ptr<stbi_uc, void (*)(void*)> decoded(
        stbi_load_from_callbacks(&source, this, &width, &height, nullptr, channels),
        stbi_image_free);
    require(!has_run_out_, "the BMP is truncated");
    require(decoded != nullptr && Size2d(height, width) == size(),
            "the BMP is damaged, or of a kind that is not supported; save it as a PNG");
    pixels_.assign(decoded.get(), decoded.get() + int64_t{channels} * height * width);
    if (has_masks_) lay_on_white(pixels_);
    return {pixels_.data(), 3, {.size = size()}};
  }

 private:
  static constexpr size_t compression_offset = 30;

  /// The library would go on with zeros.
  static int feed(void* decoder, char* destination, int count) {
    auto& self = *static_cast<BmpDecoder*>(decoder);
    const size_t given = self.bytes_.copy(destination, count);
    self.bytes_.remove_prefix(given);
    self.has_run_out_ |= given == 0;
    return static_cast<int>(given);
  }

  static void skip(void* decoder, int count) {
    std::string_view& bytes = static_cast<BmpDecoder*>(decoder)->bytes_;
    bytes.remove_prefix(std::min<size_t>(count, bytes.size()));
  }

  std::string_view bytes_;
  int width_ = 0;
  int height_ = 0;
  bool has_masks_ = false;
  bool has_run_out_ = false;
  std::vector<uint8_t> pixels_;
};

}  // namespace

std::unique_ptr<Decoder> bmp_decoder(std::string_view bytes) {
  return std::make_unique<BmpDecoder>(bytes);
}

}  // namespace stretto::data
