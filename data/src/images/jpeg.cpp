// jpeglib.h needs the declarations in <cstdio>.
#include <cstdio>
// And jerror.h those in jpeglib.h.
#include <jpeglib.h>

#include <algorithm>
#include <array>
#include <vector>

#include "core/check.h"
#include "images/decoder.h"
#include "images/orientation.h"
#include "jerror.h"

namespace stretto::data {
namespace {

constexpr int most_scans = 500;  // Real files have about ten, and each costs a pass over the image.

class JpegDecoder : public Decoder {
 public:
  explicit JpegDecoder(std::string_view bytes) {
    jpeg_decompress_struct& info = session_.info;
    info.err = jpeg_std_error(&errors_);
    errors_.error_exit = give_up;
    errors_.emit_message = judge_warning;
    progress_.progress_monitor = limit_scans;
    info.client_data = this;
    call([&] {
      jpeg_create_decompress(&info);
      info.progress = &progress_;
      jpeg_mem_src(&info, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
      jpeg_save_markers(&info, JPEG_APP0 + 1, 0xFFFF);
      jpeg_read_header(&info, TRUE);
    });
    has_end_marker_ = bytes.substr(bytes.size() - info.src->bytes_in_buffer).rfind("\xFF\xD9") !=
                      std::string_view::npos;
  }

  Size2d size() const override { return {session_.info.image_height, session_.info.image_width}; }
  int64_t largest_reduction() const override { return 8; }

  int orientation() const override {
    return orientation_in(metadata("Exif"), metadata("http://ns.adobe.com/xap/1.0/"));
  }

  PixelBlock decode(const Window& wanted, int64_t reduction) override {
    jpeg_decompress_struct& info = session_.info;
    const bool has_inks = info.jpeg_color_space == JCS_CMYK || info.jpeg_color_space == JCS_YCCK;
    info.out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
    info.scale_num = 1;
    info.scale_denom = reduction;
    call([&] { jpeg_start_decompress(&info); });

    // Colour is interpolated from neighbours, which the pixels at the edge of a crop would lack.
    constexpr int64_t margin = 4;
    JDIMENSION left = 0;
    JDIMENSION width = info.output_width;
    // Version 2.1 of the library crops a reduced image with 4x2 sampling to the wrong colours.
    if (std::max(info.max_h_samp_factor, info.max_v_samp_factor) <= 2) {
      left = std::max<int64_t>(wanted.left - margin, 0);
      width = std::min<int64_t>(wanted.left + wanted.size.width + margin, width) - left;
      call([&] { jpeg_crop_scanline(&info, &left, &width); });
    }
    const int64_t row_bytes = int64_t{width} * info.output_components;
    pixels_.resize(row_bytes * wanted.size.height);
    call([&] {
      if (wanted.top > 0) jpeg_skip_scanlines(&info, wanted.top);
      for (int64_t y = 0; y < wanted.size.height; ++y) {
        JSAMPROW row = &pixels_[y * row_bytes];
        jpeg_read_scanlines(&info, &row, 1);
      }
    });
    // It may be cut short below the window, or only have padding in the marker's place.
    if (!has_end_marker_) {
      std::vector<uint8_t> spare(row_bytes);
      JSAMPROW row = spare.data();
      call([&] {
        while (info.output_scanline < info.output_height) jpeg_read_scanlines(&info, &row, 1);
      });
    }
    if (has_inks) print_inks();
    return {pixels_.data(), 3, {wanted.top, left, {wanted.size.height, width}}};
  }

 private:
  /// Cleans up even if the constructor fails.
  struct Session {
    ~Session() { jpeg_destroy_decompress(&info); }
    jpeg_decompress_struct info{};
  };

  /// The first APP1 segment with this name.
  std::string_view metadata(std::string_view name) const {
    for (const jpeg_marker_struct* marker = session_.info.marker_list; marker != nullptr;
         marker = marker->next) {
      const std::string_view content(reinterpret_cast<const char*>(marker->data),
                                     marker->data_length);
      if (content.starts_with(name)) return content;
    }
    return {};
  }

  [[noreturn]] static void give_up(j_common_ptr info) {
    std::longjmp(static_cast<JpegDecoder*>(info->client_data)->exit_, 1);
  }

  /// The library would go on after any warning, and fill in grey for what is lost.
  static void judge_warning(j_common_ptr info, int level) {
    constexpr std::array harmless{JWRN_EXTRANEOUS_DATA, JWRN_JFIF_MAJOR, JWRN_ADOBE_XFORM,
                                  JWRN_NOT_SEQUENTIAL};
    if (level < 0 && std::ranges::count(harmless, info->err->msg_code) == 0) give_up(info);
  }

  static void limit_scans(j_common_ptr info) {
    if (static_cast<JpegDecoder*>(info->client_data)->session_.info.input_scan_number > most_scans)
      give_up(info);
  }

  template <class Calls>
  void call(const Calls& calls) {
    if (ends_without_jump(exit_, calls)) return;
    require(session_.info.input_scan_number <= most_scans,
            "the JPEG has more than the limit of {} scans", most_scans);
    require(errors_.msg_code != JWRN_JPEG_EOF, "the JPEG is truncated");
    std::array<char, JMSG_LENGTH_MAX> reason{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&session_.info), reason.data());
    fail("the JPEG cannot be decoded: {}", reason.data());
  }

  /// CMYK to RGB, in place. Since Photoshop, files store what each ink lets through.
  void print_inks() {
    for (size_t pixel = 0; pixel < pixels_.size() / 4; ++pixel) {
      const int key = pixels_[4 * pixel + 3];
      for (size_t c = 0; c < 3; ++c)
        pixels_[3 * pixel + c] = (pixels_[4 * pixel + c] * key + 127) / 255;
    }
  }

  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf exit_{};
  Session session_;
  bool has_end_marker_ = false;
  std::vector<uint8_t> pixels_;
};

}  // namespace

std::unique_ptr<Decoder> jpeg_decoder(std::string_view bytes) {
  return std::make_unique<JpegDecoder>(bytes);
}

}  // namespace stretto::data
