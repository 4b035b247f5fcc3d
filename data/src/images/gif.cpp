#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "core/check.h"
#include "images/decoder.h"

namespace stretto::data {
namespace {

/// Of the first frame.
class GifDecoder : public Decoder {
 public:
  explicit GifDecoder(std::string_view bytes) : unread_(bytes) {
    int error = 0;
    file_.reset(DGifOpen(this, feed, &error));
    if (file_ == nullptr) refuse(error);
    for (GifRecordType type = UNDEFINED_RECORD_TYPE; type != IMAGE_DESC_RECORD_TYPE;) {
      check(DGifGetRecordType(file_.get(), &type));
      require(type != TERMINATE_RECORD_TYPE, "the GIF has no image");
      if (type == EXTENSION_RECORD_TYPE) read_extension();
    }
    check(DGifGetImageDesc(file_.get()));
  }

  /// A frame that reaches over the edge widens the image, as in Pillow.
  Size2d size() const override {
    const GifImageDesc& frame = file_->Image;
    return {std::max(file_->SHeight, frame.Top + frame.Height),
            std::max(file_->SWidth, frame.Left + frame.Width)};
  }

  PixelBlock decode(const Window& /*wanted*/, int64_t /*reduction*/) override {
    const GifImageDesc& frame = file_->Image;
    const ColorMapObject* palette = frame.ColorMap != nullptr ? frame.ColorMap : file_->SColorMap;
    require(palette != nullptr && frame.Width > 0, "the GIF has no colours or no pixels");
    const auto paint = [&](int64_t pixel, int index) {
      GifColorType colour{};
      if (index < palette->ColorCount) colour = palette->Colors[index];
      if (index == transparent_) colour = {255, 255, 255};
      std::ranges::copy(std::array{colour.Red, colour.Green, colour.Blue}, &pixels_[3 * pixel]);
    };
    const auto [height, width] = size();
    pixels_.resize(3 * height * width);
    for (int64_t pixel = 0; pixel < height * width; ++pixel)
      paint(pixel, std::max(transparent_, 0));

    using Passes = std::vector<std::pair<int, int>>;  // The first row, and the step.
    std::vector<GifPixelType> row(frame.Width);
    for (const auto& [first, step] :
         frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
      for (int y = first; y < frame.Height; y += step) {
        check(DGifGetLine(file_.get(), row.data(), frame.Width));
        for (int x = 0; x < frame.Width; ++x)
          paint((frame.Top + y) * width + frame.Left + x, row[x]);
      }
    }
    return {pixels_.data(), 3, {.size = size()}};
  }

 private:
  struct Closer {
    void operator()(GifFileType* file) const { DGifCloseFile(file, nullptr); }
  };

  static int feed(GifFileType* file, GifByteType* destination, int count) {
    std::string_view& unread = static_cast<GifDecoder*>(file->UserData)->unread_;
    const size_t given = unread.copy(reinterpret_cast<char*>(destination), count);
    unread.remove_prefix(given);
    return static_cast<int>(given);
  }

  [[noreturn]] void refuse(int error) const {
    const char* reason = unread_.empty() ? "it is truncated" : GifErrorString(error);
    fail("the GIF cannot be decoded: {}", reason != nullptr ? reason : "it is damaged");
  }

  void check(int status) const {
    if (status != GIF_OK) refuse(file_->Error);
  }

  void read_extension() {
    int code = 0;
    GifByteType* block = nullptr;
    check(DGifGetExtension(file_.get(), &code, &block));
    GraphicsControlBlock control{};
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
        DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK)
      transparent_ = control.TransparentColor;
    while (block != nullptr) check(DGifGetExtensionNext(file_.get(), &block));
  }

  std::string_view unread_;
  std::unique_ptr<GifFileType, Closer> file_;
  int transparent_ = NO_TRANSPARENT_COLOR;
  std::vector<uint8_t> pixels_;
};

}  // namespace

std::unique_ptr<Decoder> gif_decoder(std::string_view bytes) {
  return std::make_unique<GifDecoder>(bytes);
}

}  // namespace stretto::data
