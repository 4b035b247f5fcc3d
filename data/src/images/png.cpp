#include <png.h>

#include <algorithm>
#include <string>
#include <vector>

#include "core/check.h"
#include "images/decoder.h"
#include "images/orientation.h"

namespace stretto::data {
namespace {

class PngDecoder : public Decoder {
 public:
  PngDecoder(std::string_view bytes, bool keeps_numbers)
      : bytes_(bytes), unread_(bytes), keeps_numbers_(keeps_numbers) {
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, give_up,
                                  [](png_structp, png_const_charp) {});
    info_ = png_create_info_struct(png_);
  }
  ~PngDecoder() override { png_destroy_read_struct(&png_, &info_, nullptr); }

  void read_header() {
    require<OutOfMemory>(info_ != nullptr, "there is no memory to decode a PNG");
    call([&] {
      png_set_read_fn(png_, this, feed);
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);  // Texts can be huge.
      png_read_info(png_, info_);
    });
  }

  Size2d size() const override {
    return {png_get_image_height(png_, info_), png_get_image_width(png_, info_)};
  }

  int orientation() const override { return orientation_of_png(bytes_); }

  std::vector<Colour> palette() const override {
    png_colorp entries = nullptr;
    int count = 0;
    if (png_get_color_type(png_, info_) == PNG_COLOR_TYPE_PALETTE)
      png_get_PLTE(png_, info_, &entries, &count);
    std::vector<Colour> colours(count);
    for (int i = 0; i < count; ++i)
      colours[i] = {entries[i].red, entries[i].green, entries[i].blue};
    return colours;
  }

  PixelBlock decode(const Window& /*wanted*/, int64_t /*reduction*/) override {
    int passes = 1;
    call([&] {
      if (keeps_numbers_) {
        png_set_packing(png_);
        png_set_strip_alpha(png_);
      } else {
        png_set_expand(png_);
        png_set_scale_16(png_);
        png_set_gray_to_rgb(png_);
      }
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    const int64_t height = size().height;
    const size_t row_bytes = png_get_rowbytes(png_, info_);
    pixels_.resize(row_bytes * height);
    call([&] {
      for (int64_t row = 0; row < passes * height; ++row)
        png_read_row(png_, &pixels_[row % height * row_bytes], nullptr);
    });
    if (png_get_channels(png_, info_) == 4) lay_on_white(pixels_);
    if (png_get_bit_depth(png_, info_) == 16) narrow_numbers();
    return {pixels_.data(), keeps_numbers_ ? png_get_channels(png_, info_) : 3, {.size = size()}};
  }

 private:
  /// 65535 becomes 255, as both stand for none.
  void narrow_numbers() {
    for (size_t i = 0; i < pixels_.size() / 2; ++i) {
      const int number = 256 * pixels_[2 * i] + pixels_[2 * i + 1];
      require(number < 256 || number == UINT16_MAX,
              "it has the value {}, and a mask's are at most 255", number);
      pixels_[i] = pixels_[2 * i + 1];
    }
  }

  [[noreturn]] static void give_up(png_structp png, png_const_charp reason) {
    auto* decoder = static_cast<PngDecoder*>(png_get_error_ptr(png));
    decoder->reason_ = reason;
    std::longjmp(decoder->exit_, 1);
  }

  static void feed(png_structp png, png_bytep destination, size_t count) {
    std::string_view& unread = static_cast<PngDecoder*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "it is truncated");
    std::copy_n(unread.begin(), count, destination);
    unread.remove_prefix(count);
  }

  template <class Calls>
  void call(const Calls& calls) {
    if (!ends_without_jump(exit_, calls)) fail("the PNG cannot be decoded: {}", reason_);
  }

  std::string_view bytes_;
  std::string_view unread_;
  bool keeps_numbers_;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  std::jmp_buf exit_{};
  std::string reason_;
  std::vector<uint8_t> pixels_;
};

}  // namespace

std::unique_ptr<Decoder> png_decoder(std::string_view bytes) {
  auto decoder = std::make_unique<PngDecoder>(bytes, false);
  decoder->read_header();
  return decoder;
}

std::unique_ptr<Decoder> png_mask_decoder(std::string_view bytes) {
  auto decoder = std::make_unique<PngDecoder>(bytes, true);
  decoder->read_header();
  return decoder;
}

}  // namespace stretto::data
