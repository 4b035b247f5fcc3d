#include "images/raw_pixels.h"

#include <algorithm>
#include <array>

#include "core/check.h"
#include "core/text.h"

namespace stretto::data {

struct RawPixels::Mode {
  std::string_view name;
  int64_t channels;
  int64_t bits;
  const char* type;
  bool has_colours;
};

namespace {

constexpr std::array<RawPixels::Mode, 15> modes{
    {{"L", 1, 8, "uint8", true},
     {"LA", 2, 8, "uint8", true},
     {"RGB", 3, 8, "uint8", true},
     {"RGBA", 4, 8, "uint8", true},
     {"RGBX", 4, 8, "uint8", true},
     {"CMYK", 4, 8, "uint8", true},
     {"1", 1, 1, "uint8", true},
     {"P", 1, 8, "uint8", false},  // Without its palette.
     {"PA", 2, 8, "uint8", false},
     {"YCbCr", 3, 8, "uint8", false},
     {"HSV", 3, 8, "uint8", false},
     {"LAB", 3, 8, "uint8", false},
     {"I;16", 1, 16, "uint16", false},
     {"I", 1, 32, "int32", false},
     {"F", 1, 32, "float32", false}}};

class RawDecoder : public Decoder {
 public:
  explicit RawDecoder(const RawPixels& pixels) : pixels_(pixels) {}

  Size2d size() const override { return pixels_.size(); }
  PixelBlock decode(const Window& /*wanted*/, int64_t /*reduction*/) override {
    return {reinterpret_cast<const uint8_t*>(pixels_.rgb(buffer_).data()), 3, {.size = size()}};
  }

 private:
  RawPixels pixels_;
  std::string buffer_;
};

}  // namespace

RawPixels::RawPixels(std::string_view mode, Size2d size, std::string_view bytes)
    : mode_(std::ranges::find(modes, mode, &Mode::name)), size_(size), bytes_(bytes) {
  require(mode_ != modes.end(), "PIL's mode {} is not read", in_quotes(mode));
  const int64_t row_bytes = ceil_div(size.width * mode_->channels * mode_->bits, 8);
  require(row_bytes > 0 && size.height > 0 && std::ssize(bytes) % row_bytes == 0 &&
              std::ssize(bytes) / row_bytes == size.height,
          "{} bytes are not {} by {} pixels of the mode {}", bytes.size(), size.width, size.height,
          mode);
}

int64_t RawPixels::channels() const { return mode_->channels; }
const char* RawPixels::type() const { return mode_->type; }

std::string RawPixels::unpacked() const {
  if (mode_->bits > 1) return std::string(bytes_);
  std::string pixels;
  for (int64_t y = 0; y < size_.height; ++y) {
    for (int64_t x = 0; x < size_.width; ++x) {
      const auto eight = static_cast<uint8_t>(bytes_[y * ceil_div(size_.width, 8) + x / 8]);
      pixels += (eight & (0x80U >> (x % 8))) != 0 ? '\xFF' : '\0';
    }
  }
  return pixels;
}

std::string_view RawPixels::rgb(std::string& buffer) const {
  require(mode_->has_colours, "PIL's mode {} has no colours to read; convert it to RGB",
          mode_->name);
  if (mode_->name == "RGB") return bytes_;
  const std::string source = unpacked();
  const int64_t step = mode_->channels;
  const bool is_ink = mode_->name == "CMYK";
  const bool has_alpha = mode_->name.ends_with('A');
  buffer.resize(3 * size_.height * size_.width);
  for (int64_t i = 0; i < std::ssize(buffer); ++i) {
    const auto* pixel = reinterpret_cast<const uint8_t*>(source.data()) + i / 3 * step;
    const int value = pixel[step > 2 ? i % 3 : 0];
    const int last = pixel[step - 1];
    buffer[i] = static_cast<char>(is_ink      ? ((255 - value) * (255 - last) + 127) / 255
                                  : has_alpha ? 255 - ((255 - value) * last + 127) / 255
                                              : value);
  }
  return buffer;
}

const char* mode_with_channels(int64_t channels) { return modes.at(channels - 1).name.data(); }

std::unique_ptr<Decoder> raw_decoder(const RawPixels& pixels) {
  return std::make_unique<RawDecoder>(pixels);
}

}  // namespace stretto::data
