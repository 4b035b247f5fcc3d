#include "core/check.h"
#include "core/files.h"
#include "core/memory/views.h"
#include "data/images/encoders.h"
#include "images/image_file.h"
#include "images/mask_folders.h"
#include "stretto/data/masks.h"

namespace stretto::data {

ColouredMask read_coloured_mask(const std::filesystem::path& path) {
  Tensor mask;
  std::vector<Colour> palette;
  with_image_bytes(expand_home(path), [&](std::string_view bytes) {
    require(!bytes.starts_with("\xFF\xD8"),
            "it is a JPEG, which changes a mask's values; save it as a PNG");
    const auto decoder =
        bytes.starts_with("\x89PNG") ? png_mask_decoder(bytes) : decoder_for(bytes);
    const Size2d size = decoder->size();
    require(size.width > 0 && size.height <= default_max_pixels / size.width,
            "its {} by {} pixels are more than the limit of {}", size.width, size.height,
            default_max_pixels);
    require(decoder->orientation() == 1, "its metadata rotate it; save it upright");
    palette = decoder->palette();
    const PixelBlock block = decoder->decode({.size = size}, 1);
    mask = Tensor::on_host({size.height, size.width}, DType::uint8);
    auto* values = mask.mutable_data<uint8_t>();
    for (int64_t i = 0, count = mask.numel(); i < count; ++i) {
      const uint8_t* pixel = block.bytes + i * block.channels;
      if (block.channels > 1 && (pixel[0] != pixel[1] || pixel[0] != pixel[2])) {
        fail(
            "it has the colour ({}, {}, {}), and a mask needs the numbers of classes; save it in "
            "grey, or as a PNG with a palette",
            pixel[0], pixel[1], pixel[2]);
      }
      values[i] = pixel[0];
    }
  });
  return {mask, palette};
}

Tensor read_mask(const std::filesystem::path& path) { return read_coloured_mask(path).values; }

/// Pascal VOC's, which deals the bits of the label to the channels in turn.
std::array<uint8_t, 3> mask_colour(int64_t label) {
  std::array<uint8_t, 3> colour{};
  for (unsigned bit = 0; bit < 24; ++bit)
    colour.at(bit % 3) |= (static_cast<uint64_t>(label) >> bit & 1U) << (7 - bit / 3);
  return colour;
}

void write_mask(const std::filesystem::path& path, const Tensor& mask) {
  require<UsageError>(mask.dim() == 2 && mask.dtype() == DType::uint8 && mask.numel() > 0,
                      "write_mask: needs uint8 [H, W], not {} of shape {}", mask.dtype(),
                      mask.shape());
  std::array<std::array<uint8_t, 3>, 256> palette{};
  for (int64_t label = 0; label < std::ssize(palette); ++label)
    palette.at(label) = mask_colour(label);
  write_file(path, png_file_of(views::unsqueeze(mask, 0), palette));
}

}  // namespace stretto::data
