#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <memory>
#include <vector>

#include "images/decoder.h"
#include "io/shared_library.h"

namespace stretto::data {
namespace {

constexpr tmsize_t largest_tiff_buffer = tmsize_t{1} << 30;

struct TiffLibrary {
  TiffLibrary() {
    const SharedLibrary library(STRETTO_TIFF_NAME, STRETTO_TIFF_DIR, "libtiff6");
    library.find(new_options, "TIFFOpenOptionsAlloc");
    library.find(free_options, "TIFFOpenOptionsFree");
    library.find(on_error, "TIFFOpenOptionsSetErrorHandlerExtR");
    library.find(on_warning, "TIFFOpenOptionsSetWarningHandlerExtR");
    library.find(limit_memory, "TIFFOpenOptionsSetMaxSingleMemAlloc");
    library.find(open, "TIFFClientOpenExt");
    library.find(close, "TIFFClose");
    library.find(field, "TIFFGetField");
    library.find(read, "TIFFReadRGBAImageOriented");
  }

  decltype(&TIFFOpenOptionsAlloc) new_options{};
  decltype(&TIFFOpenOptionsFree) free_options{};
  decltype(&TIFFOpenOptionsSetErrorHandlerExtR) on_error{};
  decltype(&TIFFOpenOptionsSetWarningHandlerExtR) on_warning{};
  decltype(&TIFFOpenOptionsSetMaxSingleMemAlloc) limit_memory{};
  decltype(&TIFFClientOpenExt) open{};
  decltype(&TIFFClose) close{};
  decltype(&TIFFGetField) field{};
  decltype(&TIFFReadRGBAImageOriented) read{};
};

const TiffLibrary& libtiff() {
  static const TiffLibrary library;
  return library;
}

class TiffDecoder : public Decoder {
 public:
  explicit TiffDecoder(std::string_view bytes) : bytes_(bytes) {
    const TiffLibrary& tiff = libtiff();
    const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(
        tiff.new_options(), tiff.free_options);
    require<OutOfMemory>(options != nullptr, "there is no memory to decode a TIFF");
    tiff.on_error(options.get(), note_error, this);
    tiff.on_warning(
        options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    tiff.limit_memory(options.get(), largest_tiff_buffer);
    file_.reset(tiff.open(
        "", "r", this, feed, feed, seek, [](thandle_t) { return 0; },
        [](thandle_t self) -> toff_t { return static_cast<TiffDecoder*>(self)->bytes_.size(); },
        nullptr, nullptr, options.get()));
    check(file_ != nullptr);
    tiff.field(file_.get(), TIFFTAG_IMAGELENGTH, &height_);
    tiff.field(file_.get(), TIFFTAG_IMAGEWIDTH, &width_);
    tiff.field(file_.get(), TIFFTAG_ORIENTATION, &orientation_);
  }

  Size2d size() const override { return {height_, width_}; }
  int orientation() const override { return orientation_; }

  PixelBlock decode(const Window& /*wanted*/, int64_t /*reduction*/) override {
    std::vector<uint32_t> packed(size_t{height_} * width_);
    // Asking for the file's own orientation leaves the pixels as they are stored.
    check(libtiff().read(file_.get(), width_, height_, packed.data(), orientation_, 1) != 0);
    pixels_.reserve(3 * packed.size());
    // The colours come multiplied by their alpha.
    for (const uint32_t pixel : packed) {
      for (const uint32_t level : {TIFFGetR(pixel), TIFFGetG(pixel), TIFFGetB(pixel)})
        pixels_.push_back(std::min(level + 255 - TIFFGetA(pixel), 255U));
    }
    return {pixels_.data(), 3, {.size = size()}};
  }

 private:
  static int note_error(TIFF* /*file*/, void* decoder, const char* /*module*/, const char* format,
                        va_list arguments) {
    auto& reason = static_cast<TiffDecoder*>(decoder)->reason_;
    std::vsnprintf(reason.data(), reason.size(), format, arguments);
    return 1;
  }

  static tmsize_t feed(thandle_t decoder, void* destination, tmsize_t count) {
    auto& self = *static_cast<TiffDecoder*>(decoder);
    if (self.position_ >= self.bytes_.size()) return 0;
    const size_t given = self.bytes_.copy(static_cast<char*>(destination), count, self.position_);
    self.position_ += given;
    return static_cast<tmsize_t>(given);
  }

  static toff_t seek(thandle_t decoder, toff_t offset, int origin) {
    auto& self = *static_cast<TiffDecoder*>(decoder);
    if (origin == SEEK_CUR) offset += self.position_;
    if (origin == SEEK_END) offset += self.bytes_.size();
    return self.position_ = offset;
  }

  void check(bool succeeded) const {
    require(succeeded, "the TIFF cannot be decoded: {}", reason_.data());
  }

  std::string_view bytes_;
  toff_t position_ = 0;
  std::array<char, 256> reason_{};
  std::unique_ptr<TIFF, decltype(&TIFFClose)> file_{nullptr, libtiff().close};
  uint32_t height_ = 0;
  uint32_t width_ = 0;
  uint16_t orientation_ = 1;
  std::vector<uint8_t> pixels_;
};

}  // namespace

std::unique_ptr<Decoder> tiff_decoder(std::string_view bytes) {
  return std::make_unique<TiffDecoder>(bytes);
}

}  // namespace stretto::data
